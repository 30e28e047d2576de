"""Celery, unmodified: a real worker runs the tasks in celery_tasks.py."""

import datetime
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness import HOST, PATIENCE_S, eventually
from steps import counts

# One worker process, and Celery's default multiplier.
PREFETCH = 4


@pytest.fixture
def app(broker, channel, tmp_path):
    """The application as a caller sees it, with a worker running."""
    from celery import Celery  # Slow to import, and most test processes never need it.

    settings = {"broker": f"amqp://{HOST}:{broker.amqp_port}", "backend": "rpc://"}
    command = [sys.executable, "-m", "celery", "--app=celery_tasks"]
    command += [f"--broker={settings['broker']}", f"--result-backend={settings['backend']}"]
    command += ["worker", "--concurrency=1", "--loglevel=INFO"]
    log = tmp_path / "worker.log"
    with (
        log.open("w") as output,
        subprocess.Popen(
            command, cwd=Path(__file__).parent, stdout=output, stderr=output
        ) as worker,
        Celery(**settings) as caller,
    ):
        try:
            eventually(lambda: " ready." in log.read_text() or worker.poll(), "the worker")
            yield caller
        finally:
            worker.terminate()
            worker.wait(PATIENCE_S)
            print(log.read_text())
    assert worker.returncode == 0
    assert log.read_text().count("Connected to") == 1, "the worker lost its connection"
    channel.queue_delete("celery")


def start(app, task, *arguments, **options):
    return app.send_task(f"celery_tasks.{task}", arguments, **options)


def test_tasks_countdowns_retries_and_remote_control(app):
    sums = [start(app, "add", n, n) for n in range(20)]
    assert [result.get(PATIENCE_S) for result in sums] == list(range(0, 40, 2))
    sent = time.time()
    assert start(app, "clock", countdown=0.3).get(PATIENCE_S) >= sent + 0.3
    assert start(app, "succeed_on_retry", 3).get(PATIENCE_S) == 3
    with pytest.raises(TimeoutError, match="not yet"):
        start(app, "succeed_on_retry", 4).get(PATIENCE_S)
    (reply,) = app.control.ping(timeout=PATIENCE_S, limit=1)
    assert list(reply.values()) == [{"ok": "pong"}]


@pytest.mark.holdfast_only("on RabbitMQ 4 the worker stalls once such tasks fill its prefetch")
def test_tasks_that_wait_for_their_time_hold_up_no_others(app, channel):
    tomorrow = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=1)
    for _ in range(3 * PREFETCH):
        start(app, "clock", eta=tomorrow)
    sent = time.time()
    soon = start(app, "clock", countdown=0.5)
    assert start(app, "add", 1, 2).get(PATIENCE_S) == 3
    assert soon.get(PATIENCE_S) >= sent + 0.5
    assert counts(channel, "celery") == (0, 1)
