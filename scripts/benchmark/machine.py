"""The machine under the brokers: its ports, disk and page cache."""

import contextlib
import mmap
import os
import platform
import socket
import time
from collections.abc import Iterator
from pathlib import Path

from .model import HOST, KIB, MIB, Figures

PROBE_BLOCK = 8 * MIB


def proc_field(path: str, name: str) -> str:
    """The value on the first `name: value` line of a file in /proc, or ""."""
    for line in Path(path).read_text().splitlines():
        key, _, value = line.partition(":")
        if key.strip() == name:
            return value.strip()
    return ""


def proc_mib(path: str, name: str) -> float:
    return int(proc_field(path, name).split()[0]) * KIB / MIB


def is_running(pid: int) -> bool:
    """False for a zombie too, once its last thread has ended."""
    status = f"/proc/{pid}/status"
    try:
        return proc_field(status, "State")[0] != "Z" or proc_field(status, "Threads") != "1"
    except (FileNotFoundError, ProcessLookupError):
        return False


def describe() -> str:
    processor = proc_field("/proc/cpuinfo", "model name") or platform.machine()
    memory_gib = proc_mib("/proc/meminfo", "MemTotal") / 1024
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores of {processor}, {memory_gib:.0f} GiB, Linux {platform.release()}"


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def _files(folder: Path) -> Iterator[Path]:
    for parent, _, names in os.walk(folder):
        yield from (Path(parent, name) for name in names)


def disk_use_mib(folder: Path) -> float:
    total = 0
    for path in _files(folder):
        # A running broker removes files while we look.
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_blocks * 512
    return total / MIB


def evict(folder: Path) -> None:
    """Drops the folder's files from the page cache, which keeps dirty pages unless synced."""
    for path in _files(folder):
        with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
            os.fdatasync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def probe_disk(folder: Path, size: int) -> Figures:
    """Writes a new file in sequence and reads it back, both past the page cache."""
    path = folder / "probe"
    blocks = max(1, size // PROBE_BLOCK)
    megabytes = blocks * PROBE_BLOCK / 1e6
    with contextlib.ExitStack() as stack:
        block = stack.enter_context(mmap.mmap(-1, PROBE_BLOCK))  # Aligned, as O_DIRECT needs.
        block.write(os.urandom(PROBE_BLOCK))
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_DIRECT, 0o600)
        stack.callback(path.unlink)
        stack.callback(os.close, descriptor)
        start = time.monotonic()
        written = sum(os.pwrite(descriptor, block, i * PROBE_BLOCK) for i in range(blocks))
        os.fdatasync(descriptor)
        middle = time.monotonic()
        read = sum(os.preadv(descriptor, [block], i * PROBE_BLOCK) for i in range(blocks))
        end = time.monotonic()
    if min(written, read) < blocks * PROBE_BLOCK:
        raise OSError(f"the disk took only a part of {path}")
    return {"write": megabytes / (middle - start), "read": megabytes / (end - middle)}
