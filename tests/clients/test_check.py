"""holdfast check and --salvage on real folders, and what serve does with the same damage."""

import re
import shutil
import struct

import pika
import pytest

import api
from checking import (
    BLOCK,
    CLEAN,
    DAMAGED,
    MESSAGES,
    SEGMENT,
    UNFINISHED,
    USAGE,
    check,
    damage_message,
    flip,
    head,
    overwrite,
    run,
    snapshot,
    without,
)
from harness import eventually
from steps import (
    KIB,
    Inbox,
    await_all,
    await_get,
    bodies,
    bound_queue,
    dead_letters_to,
    declare_delayed_exchange,
    drain,
    get,
    get_all,
    mark_time,
    numbered,
    publish,
    rules,
)
from wire import PATIENCE_S

pytestmark = pytest.mark.holdfast_only
pytest_plugins = ["checking"]


def test_a_sound_folder_passes(either):
    report = check(either.data_dir, status=CLEAN)
    assert report == "sound: faults 0, queues 3, messages intact 38, lost 0\n"


def test_a_salvage_keeps_topology_order_and_properties(either, salvage):
    _, channel = salvage(either, CLEAN)
    channel.queue_declare("orders", durable=True, arguments={"owner": "orders"})
    publish(channel, "", b"new", exchange="fan")
    *saved, new = get_all(channel, "orders")
    assert bodies(saved) == without(0, 1)
    assert {(d.method.redelivered, d.method.exchange, d.properties.message_id) for d in saved} == {
        (True, "fan", "kept")
    }
    assert (new.body, new.method.redelivered) == (b"new", False)
    assert drain(channel, "audit") == [*MESSAGES, b"new"]


def test_a_salvage_stores_a_body_once_and_privately(stopped, tmp_path):
    copy = tmp_path / "deep" / "copy"
    check(stopped.data_dir, f"--salvage={copy}", status=CLEAN)
    assert sum(head(path).count(MESSAGES[5]) for path in copy.iterdir()) == 1
    assert not any(path.stat().st_mode & 0o077 for path in [copy, *copy.iterdir()])


def test_each_damaged_message_is_named_and_costs_only_itself(either, salvage):
    first, second = (damage_message(either.data_dir, number) for number in (1, 19))
    assert check(either.data_dir, status=DAMAGED).splitlines() == [
        f"fault: {SEGMENT} is damaged at byte {first}: bad record checksum",
        f'lost: queue "audit", offset 1, at {SEGMENT} byte {first}',
        f"fault: {SEGMENT} is damaged at byte {second}: bad record checksum",
        f'lost: queue "orders", offset 19, at {SEGMENT} byte {second}',
        f'lost: queue "audit", offset 19, at {SEGMENT} byte {second}',
        'total: queue "orders": 17 intact, 1 lost',
        'total: queue "audit": 18 intact, 2 lost',
        "damaged: faults 2, queues 3, messages intact 35, lost 3",
    ]
    _, channel = salvage(either, DAMAGED)
    assert drain(channel, "orders") == without(0, 1, 19)
    assert drain(channel, "audit") == without(1, 19)


def test_neighbouring_losses_are_told_apart(stopped):
    segment = stopped.data_dir / SEGMENT
    content = head(segment)
    blocks = [content.index(MESSAGES[number]) // BLOCK * BLOCK for number in (7, 8)]
    for block in blocks:
        overwrite(segment, block + 64, bytes(2 * KIB))
    report = check(stopped.data_dir, status=DAMAGED)
    for number, block in zip((7, 8), blocks, strict=True):
        assert f'"audit", offset {number}, at {SEGMENT} byte {block + 64}\n' in report


@pytest.mark.parametrize("position", [3, 36, BLOCK + 5], ids=["magic", "base", "entry"])
def test_a_damaged_header_loses_nothing(either, salvage, position):
    flip(either.data_dir / SEGMENT, position)
    where = f"{SEGMENT} is damaged at byte {position // BLOCK * BLOCK}: bad"
    assert where in check(either.data_dir, status=DAMAGED)
    _, channel = salvage(either, CLEAN)
    assert drain(channel, "orders") == without(0, 1)


@pytest.mark.parametrize("how", ["flipped", "missing", "empty"])
def test_a_damaged_index_loses_nothing(stopped, salvage, how):
    (index,) = stopped.data_dir.glob("*.idx")
    if how == "flipped":
        flip(index, 100)
    elif how == "empty":
        index.write_bytes(b"")
    else:
        index.unlink()
    report = check(stopped.data_dir, status=DAMAGED)
    assert index.name in report
    assert 'unindexed: queue "orders", offsets 2 to 19 (18 messages)' in report
    _, channel = salvage(stopped, CLEAN)
    assert drain(channel, "audit") == MESSAGES


def test_a_missing_segment_costs_only_its_messages(stopped, salvage):
    publish(stopped.start().channel(confirm=True), "audit", b"later")
    stopped.stop()
    (stopped.data_dir / SEGMENT).unlink()
    report, channel = salvage(stopped, DAMAGED)
    assert f"fault: {SEGMENT} is missing" in report
    assert 'lost: queue "audit", offsets 0 to 19 (20 messages)' in report
    assert "unknown" not in report
    assert drain(channel, "audit") == [b"later"]


def test_a_cut_segment_keeps_what_is_left(either, salvage):
    segment = either.data_dir / SEGMENT
    content = head(segment)
    segment.write_bytes(content[: content.index(MESSAGES[10]) // BLOCK * BLOCK])
    report, channel = salvage(either, DAMAGED)
    assert "the file ends early" in report
    assert drain(channel, "audit") == MESSAGES[:10]


@pytest.mark.parametrize("copy", [0, 1])
def test_one_checkpoint_copy_is_enough(stopped, salvage, copy):
    checkpoint = stopped.data_dir / "checkpoint"
    start = copy * checkpoint.stat().st_size // 2
    flip(checkpoint, start + 40)
    assert f"checkpoint is damaged at byte {start}" in check(stopped.data_dir, status=DAMAGED)
    _, channel = salvage(stopped, CLEAN)
    assert drain(channel, "audit") == MESSAGES


def test_without_a_checkpoint_messages_go_to_queues_named_after_their_logs(stopped, salvage):
    publish(stopped.start().channel(confirm=True), "audit", b"later")
    stopped.stop()
    for name in ("checkpoint", SEGMENT):
        (stopped.data_dir / name).unlink()
    report, channel = salvage(stopped, DAMAGED)
    assert "cannot be known" in report
    assert "acknowledged messages and deleted queues may return" in report
    (queue,) = re.findall(r'unnamed: queue "(salvaged\.\d+)"', report)
    assert drain(channel, queue) == [b"later"]


def test_a_lost_declaration_is_admitted_and_its_messages_are_kept(killed, salvage):
    segment = killed.data_dir / SEGMENT
    flip(segment, head(segment).index(b"\x06orders") + 1)
    report, channel = salvage(killed, DAMAGED)
    assert "how many cannot be known" in report
    (queue,) = re.findall(r'unnamed: queue "(.*?)"', report)
    assert drain(channel, queue) == without(0, 1)
    assert drain(channel, "audit") == MESSAGES


OFFSETS, TIMERS, LABELS, IDS = range(4)
HOUR_MS = 3_600_000
# Outlasts the filling of a folder, and is still worth waiting for.
SOON_MS = 2500


def indexes_of(folder, table):
    """The checkpoint has each index's number, followed by its table and its size in blocks."""
    checkpoint = head(folder / "checkpoint")
    return [
        path
        for path in folder.glob("*.idx")
        if struct.pack(">QBQ", int(path.stem), table, path.stat().st_size // BLOCK) in checkpoint
    ]


def declare(channel, queue, **named):
    channel.queue_declare(queue, durable=True, arguments=rules(**named))


def fill_with_timers(broker):
    channel = broker.start().channel(confirm=True)
    for queue in ("due", "dead"):
        declare(channel, queue)
    declare(channel, "mortal", **dead_letters_to("dead"))
    declare(channel, "retried", delayed_retry_min=HOUR_MS)
    channel.exchange_declare(
        "later", "x-delayed-message", durable=True, arguments=rules(delayed_type="fanout")
    )
    channel.queue_bind("due", "later")
    publish(channel, "", b"far", exchange="later", headers={"x-delay": HOUR_MS})
    publish(channel, "", b"near", exchange="later", headers={"x-delay": SOON_MS})
    publish(channel, "mortal", b"lasting")
    publish(channel, "mortal", b"expiring", expiration=str(SOON_MS))
    publish(channel, "retried", b"failed")
    channel.basic_nack(get(channel, "retried").tag)
    declare(channel, "last")
    return broker


@pytest.mark.parametrize("how", ["killed", "stopped", "flipped", "missing", "no checkpoint"])
def test_a_salvage_strands_no_timer(make_broker, salvage, how):
    broker = fill_with_timers(make_broker())
    (broker.kill if how == "killed" else broker.stop)()
    if how == "no checkpoint":
        (broker.data_dir / "checkpoint").unlink()
    elif how in ("flipped", "missing"):
        (index,) = indexes_of(broker.data_dir, TIMERS)
        flip(index, 30) if how == "flipped" else index.unlink()
        report = check(broker.data_dir, status=DAMAGED)
        assert index.name in report
        assert "\nstalled: " in report
    _, channel = salvage(broker, DAMAGED if how == "no checkpoint" else CLEAN)
    assert await_get(channel, "retried").headers["x-delivery-count"] == 1
    assert await_get(channel, "due").body == b"near"
    assert await_get(channel, "dead").deaths == [("mortal", "expired", 1)]
    assert (drain(channel, "due"), drain(channel, "mortal")) == ([], [b"lasting"])


ROWS_PER_BLOCK = 169


def test_a_damaged_block_of_timers_holds_up_no_others(own_broker):
    channel = own_broker.channel(confirm=True)
    exchange = declare_delayed_exchange(channel)
    queue = bound_queue(channel, exchange)
    sent = numbered(3 * ROWS_PER_BLOCK)
    sender = own_broker.channel()
    sender.tx_select()
    publish(sender, "", *sent, exchange=exchange, headers={"x-delay": SOON_MS})
    sender.tx_commit()
    own_broker.stop()
    (index,) = indexes_of(own_broker.data_dir, TIMERS)
    sound = index.read_bytes()
    flip(index, BLOCK + 30)

    channel = own_broker.start().channel(confirm=True)
    stalled = sent[ROWS_PER_BLOCK : 2 * ROWS_PER_BLOCK]
    others = [body for body in sent if body not in stalled]
    assert bodies(await_all(channel, queue, len(others))) == others
    publish(channel, "", b"new", exchange=exchange, headers={"x-delay": 1})
    assert bodies(await_all(channel, queue, 1)) == [b"new"]
    report = f"{index.name} is damaged at byte {BLOCK}"
    eventually(lambda: own_broker.stderr().count(report) > 1, "the damage to be logged again")
    assert api.delayed(own_broker, exchange)["count"] == len(stalled)

    index.write_bytes(sound)
    assert bodies(await_all(channel, queue, len(stalled))) == stalled


def test_a_lost_delayed_message_is_named_by_its_exchange(make_broker):
    broker = fill_with_timers(make_broker())
    due = api.delayed(broker, "later")["items"][0]["due_ms"]
    broker.stop()
    flip(broker.data_dir / SEGMENT, head(broker.data_dir / SEGMENT).index(b"near"))
    copy = make_broker()
    report = check(broker.data_dir, "--salvage", copy.data_dir, status=DAMAGED)
    assert 'lost: exchange "later", offset 1, at' in report
    (pending,) = api.delayed(copy.start(), "later")["items"]
    assert pending["due_ms"] == pytest.approx(due, abs=2)


def send_ids(channel, ids):
    for text in ids:
        publish(channel, "once", text, message_id=text.decode())


@pytest.mark.parametrize("damaged", [False, True])
def test_a_salvage_keeps_the_ids_that_it_can_read(own_broker, salvage, damaged):
    ids = numbered(200)
    channel = own_broker.channel(confirm=True)
    declare(channel, "once", message_deduplication=True)
    send_ids(channel, ids[:190])
    channel.queue_purge("once")
    own_broker.stop()
    channel = own_broker.start().channel(confirm=True)
    send_ids(channel, ids[190:])
    channel.queue_purge("once")
    own_broker.kill()
    (index,) = indexes_of(own_broker.data_dir, IDS)
    if damaged:
        flip(index, BLOCK + 30)
    report, channel = salvage(own_broker, DAMAGED if damaged else CLEAN)
    assert ("ids: deduplication ids may be lost" in report) == damaged
    send_ids(channel, ids)
    # The first leaf has 169 of the 190, and the journal has the last ten.
    assert len(drain(channel, "once")) == (21 if damaged else 0)


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_salvage_keeps_the_life_cycle_around_lost_messages(own_broker, make_broker, end):
    began = mark_time()
    api.put_policy(own_broker, "cap", "^capped$", {"max-length-bytes": 3 * len(MESSAGES[0])})
    channel = own_broker.channel(confirm=True)
    channel.exchange_declare("fan", "fanout", durable=True)
    queues = {
        "ranked": {"max_priority": 2},
        "stream": {"queue_type": "stream"},
        "keyed": {"ordering_key": "key"},
        "replayed": {"replay_window": HOUR_MS},
        "doomed": dead_letters_to("grave"),
    }
    for queue, named in queues.items():
        declare(channel, queue, **named)
        channel.queue_bind(queue, "fan")
    declare(channel, "capped")
    for number in range(5):
        publish(
            channel,
            "",
            MESSAGES[number],
            exchange="fan",
            priority=number % 3,
            headers={"key": number % 2},
        )
    publish(channel, "capped", *MESSAGES[10:13])
    channel.basic_ack(get_all(channel, "replayed")[-1].tag, multiple=True)
    channel.basic_nack(get_all(channel, "doomed")[-1].tag, multiple=True, requeue=False)
    declare(channel, "last")
    getattr(own_broker, end)()
    segment = own_broker.data_dir / SEGMENT
    for number in (1, 11):
        flip(segment, head(segment).index(MESSAGES[number]))

    copy = make_broker()
    report = check(own_broker.data_dir, "--salvage", copy.data_dir, status=DAMAGED)
    assert 'lost: queue "ranked", priority 1, offset 0, at' in report
    assert "damaged: faults 2, queues 7, messages intact 22, lost 6" in report
    check(copy.data_dir, status=CLEAN)
    channel = copy.start().channel(confirm=True)
    left = [MESSAGES[number] for number in (0, 2, 3, 4)]
    assert drain(channel, "ranked") == [MESSAGES[number] for number in (2, 4, 0, 3)]
    assert bodies(get_all(channel, "keyed")) == [MESSAGES[0], MESSAGES[3]]
    assert api.rewind(copy, "replayed", began) == 4
    assert drain(channel, "replayed") == left
    declare(channel, "grave")
    assert bodies(await_all(channel, "grave", 4)) == left
    publish(channel, "capped", *MESSAGES[13:15])
    assert drain(channel, "capped") == MESSAGES[12:15]
    reader = Inbox(channel, "stream", prefetch=10, arguments=rules(stream_offset="first"))
    assert [d.headers["x-stream-offset"] for d in reader.take(4)] == [0, 2, 3, 4]


def test_names_are_escaped(own_broker):
    channel = own_broker.channel(confirm=True)
    channel.queue_declare("a\x1b[2Jb", durable=True)
    publish(channel, "a\x1b[2Jb", MESSAGES[0])
    own_broker.stop()
    segment = own_broker.data_dir / SEGMENT
    flip(segment, head(segment).index(MESSAGES[0]))
    report = check(own_broker.data_dir, status=DAMAGED)
    assert r'"a\x1b[2Jb"' in report
    assert "\x1b" not in report


def test_a_torn_tail_is_harmless(killed):
    hint = (killed.data_dir / "synced").read_bytes()
    publish(killed.start().channel(confirm=True), "audit", b"torn" * KIB)
    killed.kill()
    # As if the power had gone during that write.
    (killed.data_dir / "synced").write_bytes(hint)
    segment = max(killed.data_dir.glob("*.seg"))
    overwrite(segment, head(segment).index(b"torn") + KIB, bytes(512))
    report = check(killed.data_dir, status=CLEAN)
    assert f"harmless: an unfinished write ends the journal at {segment.name} byte" in report
    assert drain(killed.start().channel(), "audit") == MESSAGES


def test_serve_refuses_a_damaged_journal_by_file_and_position(killed):
    position = damage_message(killed.data_dir, 10)
    before = snapshot(killed.data_dir)
    assert killed.launch().wait() == 1
    assert f"{SEGMENT} is damaged at byte {position}" in killed.stderr()
    assert snapshot(killed.data_dir) == before


def test_serve_never_delivers_a_damaged_cold_message(stopped):
    position = damage_message(stopped.data_dir, 3)
    channel = stopped.start().channel()
    assert [get(channel, "audit", auto_ack=True).body for _ in range(3)] == MESSAGES[:3]
    with pytest.raises(pika.exceptions.AMQPError, match="541"):
        get(channel, "audit")
    with pytest.raises(pika.exceptions.AMQPError, match="541"):
        next(stopped.channel().consume("audit", inactivity_timeout=PATIENCE_S))
    assert f"{SEGMENT} is damaged at byte {position}" in stopped.stderr()


def test_a_failed_salvage_does_not_pass_for_a_finished_one(stopped, make_broker):
    copy = make_broker()
    small_files = ["sh", "-c", 'trap "" XFSZ; ulimit -f 16; exec "$@"', "sh"]
    result = run(stopped.data_dir, "--salvage", copy.data_dir, prefix=small_files)
    assert result.returncode == UNFINISHED
    assert "unfinished: " in result.stdout
    assert "checkpoint is missing" in check(copy.data_dir, status=DAMAGED)
    assert copy.launch().wait() == 1


def test_a_target_must_be_empty(stopped, tmp_path):
    (tmp_path / "precious").write_text("mine")
    assert "is not empty" in check(stopped.data_dir, "--salvage", tmp_path, status=UNFINISHED)
    assert [path.name for path in tmp_path.iterdir()] == ["precious"]


@pytest.mark.parametrize("target", ["link", "link/new", "link/a/b/", "link/a/../../outside"])
def test_a_target_must_be_outside(stopped, tmp_path, target):
    (tmp_path / "link").symlink_to(stopped.data_dir)
    report = check(stopped.data_dir, "--salvage", f"{tmp_path}/{target}", status=UNFINISHED)
    assert "is inside the data folder" in report or "goes up from a missing folder" in report


@pytest.mark.parametrize("name", ["checkpoint", SEGMENT])
def test_a_newer_format_is_refused_by_name(stopped, tmp_path, name):
    path = stopped.data_dir / name
    path.write_bytes(head(path).replace(b"holdfast\0\0\0\1", b"holdfast\0\0\0\2"))
    if name != "checkpoint":
        (stopped.data_dir / "checkpoint").unlink()
    report = check(stopped.data_dir, "--salvage", tmp_path / "new", status=UNFINISHED)
    assert f"{name} has data format 2, written by a newer holdfast" in report
    assert not (tmp_path / "new").exists()


def test_a_folder_in_use_is_refused(own_broker):
    result = run(own_broker.data_dir)
    assert result.returncode == UNFINISHED
    assert "is locked" in result.stderr


def test_other_folders_are_refused(tmp_path):
    assert "not a holdfast data folder" in check(tmp_path, status=UNFINISHED)
    (tmp_path / "checkpoint").write_text("of some other program")
    assert "not a holdfast data folder" in check(tmp_path, status=UNFINISHED)
    assert run(tmp_path / "checkpoint").returncode == UNFINISHED
    shutil.rmtree(tmp_path)
    assert run(tmp_path).returncode == UNFINISHED
    assert not tmp_path.exists()


@pytest.mark.parametrize(
    "arguments", [[], ["a", "b"], ["a", "--salvage"], ["--salvage", "b"], ["a", "--repair"]]
)
def test_bad_arguments(arguments):
    result = run(*arguments)
    assert (result.returncode, result.stdout) == (USAGE, "")
    assert "see holdfast check --help" in result.stderr


def test_help():
    result = run("--help")
    assert result.returncode == CLEAN
    assert "--salvage NEW_DIR" in result.stdout
