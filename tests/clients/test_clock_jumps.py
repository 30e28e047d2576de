"""Setting the system clock neither fires a timer nor strands one. libfaketime does the setting."""

from pathlib import Path

import pytest

import api
from harness import eventually
from steps import (
    HOUR_MS,
    Inbox,
    Stopwatch,
    bodies,
    dead_letters_to,
    declare_delayed_exchange,
    declare_queue,
    drain,
    mark_time,
    publish,
    rules,
)

DAY_S = 24 * 3600
SOON_MS = 700

pytestmark = pytest.mark.parametrize("jump_s", [DAY_S, -DAY_S], ids=["forward", "back"])


@pytest.fixture
def offset_file(tmp_path):
    path = tmp_path / "offset"
    path.write_text("+0")
    return path


@pytest.fixture
def broker(make_broker, offset_file):
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    assert library, "this test needs libfaketime, which is not installed"
    environment = {
        # ASan's allocator must not read the clock: libfaketime allocates while it starts.
        "ASAN_OPTIONS": "allocator_release_to_os_interval_ms=-1",
        "LD_PRELOAD": str(library),
        "FAKETIME_TIMESTAMP_FILE": str(offset_file),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }
    return make_broker(environment=environment).start()


@pytest.fixture
def jump(broker, channel, offset_file, jump_s):
    def set_clock():
        # Renamed into place, so that the broker never reads half of it.
        draft = offset_file.with_suffix(".new")
        draft.write_text(f"{jump_s:+}")
        draft.replace(offset_file)
        eventually(lambda: declare_queue(channel) and "jumped" in broker.stderr(), "the log")
        declare_queue(channel)

    return set_clock


@pytest.mark.parametrize("kill", [False, True], ids=["running", "kill"])
def test_timers_keep_their_pace(broker, channel, queue, jump, kill):
    channel.confirm_delivery()
    delayed = declare_delayed_exchange(channel)
    channel.queue_bind(queue, delayed)
    arguments = rules(expires=HOUR_MS, message_deduplication=True, **dead_letters_to(queue))
    expiring = declare_queue(channel, arguments=arguments)
    watch = Stopwatch()
    for body, ms in [(b"in an hour", HOUR_MS), (b"soon", SOON_MS)]:
        publish(channel, "", body, exchange=delayed, headers={"x-delay": ms})
        publish(channel, expiring, body, expiration=str(ms), message_id=body)
    jump()
    if kill:
        channel = broker.restart(kill=True).channel(confirm=True)
    fired = Inbox(channel, queue).take(2)
    assert bodies(fired) == [b"soon", b"soon"]
    assert watch.ms_until(fired[0]) >= SOON_MS
    assert api.delayed(broker, delayed)["count"] == 1
    publish(channel, expiring, b"copy", message_id="soon")
    assert drain(channel, expiring) == [b"in an hour"]


def test_times_are_shown_and_taken_by_the_new_clock(broker, channel, jump, jump_s):
    channel.confirm_delivery()
    delayed, queue = declare_delayed_exchange(channel), declare_queue(channel)
    publish(channel, "", b"m", exchange=delayed, headers={"x-delay": HOUR_MS})
    (before,) = api.delayed(broker, delayed)["items"]
    publish(channel, queue, b"old")
    between = mark_time()
    publish(channel, queue, b"new")
    jump()
    (after,) = api.delayed(broker, delayed)["items"]
    assert after["due_ms"] - before["due_ms"] == pytest.approx(jump_s * 1000, abs=2)
    assert api.skip(broker, queue, between + jump_s * 1000) == 1
    assert drain(channel, queue) == [b"new"]
