"""Disks, networks and failing system calls of a test's own. They need root."""

import contextlib
import ctypes
import os
import subprocess
from pathlib import Path

import pytest

from harness import eventually

# From the range kept for documentation. It exists only inside `private_network`.
OUTSIDE_ADDRESS = "192.0.2.1"
CLONE_NEWNET = 0x40000000

needs_root = pytest.mark.skipif(
    os.geteuid() != 0, reason="needs root, to mount, trace or make a network namespace"
)


def run(*command):
    subprocess.run([str(word) for word in command], check=True)


@contextlib.contextmanager
def mounted(source, folder, *options):
    Path(folder).mkdir()
    mount = subprocess.run(["mount", *options, source, folder], capture_output=True, text=True)
    # Root in a container often may not mount, or has no loop devices.
    forbidden = ("permission denied", "not permitted", "failed to setup loop device")
    if any(words in mount.stderr.lower() for words in forbidden):
        pytest.skip(f"cannot mount here: {mount.stderr.strip()}")
    assert mount.returncode == 0, mount.stderr
    try:
        yield Path(folder)
    finally:
        # Lazily, so that it goes even if a failed test left the broker running on it.
        run("umount", "--lazy", folder)


@contextlib.contextmanager
def private_network():
    """Moves this thread, and what it starts, to a machine with loopback and OUTSIDE_ADDRESS."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as home:
        if libc.unshare(CLONE_NEWNET) != 0:
            pytest.skip(f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}")
        try:
            run("ip", "link", "set", "lo", "up")
            run("ip", "address", "add", f"{OUTSIDE_ADDRESS}/32", "dev", "lo")
            yield
        finally:
            assert libc.setns(home.fileno(), CLONE_NEWNET) == 0


@contextlib.contextmanager
def tampering(process, injection, log):
    """Has strace change the outcome of a running process's system calls."""
    call = injection.split(":")[0]
    command = ["strace", "-fq", "-o", log, "-e", f"trace={call}", "-e", f"inject={injection}"]
    with subprocess.Popen([*command, "-p", str(process.pid)]) as tracer:

        def attached():
            if tracer.poll() is not None:
                pytest.skip("cannot trace a process here")
            threads = Path(f"/proc/{process.pid}/task").glob("*/status")
            return all(f"TracerPid:\t{tracer.pid}\n" in path.read_text() for path in threads)

        try:
            eventually(attached, "strace to attach")
            yield
        finally:
            tracer.terminate()
