"""Real folders for `holdfast check`, and ways to damage and check them."""

import subprocess

import pytest

from harness import BINARY
from steps import (
    KIB,
    MIB,
    get,
    publish,
)
from wire import PATIENCE_S

CLEAN, DAMAGED, USAGE, UNFINISHED = range(4)
BLOCK = 4096
# From the start of a MESSAGE record.
ENVELOPE_AT = 26
SEGMENT = "000000000001.seg"
MESSAGES = [b"message %03d " % number + b"." * KIB for number in range(20)]


def head(path):
    """All that these tests fill of a file; a segment has much more room."""
    with path.open("rb") as file:
        return file.read(MIB)


def snapshot(folder):
    return {path.name: (path.stat().st_ctime_ns, head(path)) for path in folder.iterdir()}


def run(*arguments, prefix=()):
    return subprocess.run(
        [*prefix, BINARY, "check", *arguments],
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
        check=False,
    )


def check(folder, *arguments, status):
    """Returns all that it printed. The folder must stay as it is."""
    before = snapshot(folder)
    result = run(folder, *arguments)
    assert result.returncode == status, result.stdout + result.stderr
    assert snapshot(folder) == before
    return result.stdout + result.stderr


def overwrite(path, position, data):
    with path.open("r+b") as file:
        file.seek(position)
        file.write(data)


def flip(path, position):
    overwrite(path, position, bytes([head(path)[position] ^ 1]))


def damage_message(folder, number):
    """Flips a bit of the body, and returns where its record starts."""
    content = head(folder / SEGMENT)
    body_at = content.index(MESSAGES[number])
    flip(folder / SEGMENT, body_at + 100)
    return content.rindex(b"\x03fan", 0, body_at) - ENVELOPE_AT


def without(*numbers):
    return [body for number, body in enumerate(MESSAGES) if number not in numbers]


def fill(broker):
    """Both queues get all of MESSAGES, and `orders` settles the first two."""
    channel = broker.start().channel(confirm=True)
    channel.exchange_declare("fan", "fanout", durable=True)
    for queue in ("orders", "audit"):
        channel.queue_declare(queue, durable=True, arguments={"owner": queue})
        channel.queue_bind(queue, "fan")
    publish(channel, "", *MESSAGES, exchange="fan", message_id="kept")
    for _ in range(2):
        channel.basic_ack(get(channel, "orders").tag)
    # Its answer follows the acknowledgements to the disk.
    channel.queue_declare("last", durable=True)
    return broker


@pytest.fixture
def stopped(make_broker):
    """A broker whose checkpoint covers all."""
    broker = fill(make_broker())
    broker.stop()
    return broker


@pytest.fixture
def killed(make_broker):
    """A broker whose journal has all that happened after the checkpoint."""
    broker = fill(make_broker())
    broker.kill()
    return broker


@pytest.fixture(params=["stopped", "killed"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def salvage(make_broker):
    """Salvages a broker's folder. Returns the report, and a channel to a broker on the copy."""

    def run_and_serve(broker, status):
        copy = make_broker()
        report = check(broker.data_dir, "--salvage", copy.data_dir, status=status)
        assert "sound: faults 0" in check(copy.data_dir, status=CLEAN)
        return report, copy.start().channel(confirm=True)

    return run_and_serve
