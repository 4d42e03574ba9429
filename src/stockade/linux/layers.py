"""Where a project's private cache layers are kept between runs.

A layer may be mounted only once at a time, so a project has numbered slots and a sandbox locks the
first free one. Layers are not synced to disk, so those from before a reboot are never used.
"""

from __future__ import annotations

import fcntl
import os
import time
from _blake2 import blake2s

_UNUSED_SECONDS = 14 * 24 * 3600


def claim(state: str, home: str, project: str) -> tuple[str, int]:
    """A slot's folder, and the descriptor that keeps it ours."""
    if state.startswith(home + "/"):
        os.stat(home)  # Not ours to make.
    with open("/proc/sys/kernel/random/boot_id", "rb", buffering=0) as file:
        boot = file.read(8).hex()
    name = f"{boot}-{blake2s(os.fsencode(project), digest_size=8).hexdigest()}"
    root = f"{state}/caches"
    number = 0
    while True:
        slot = f"{root}/{name}-{number}"
        if not os.path.isdir(slot):
            os.makedirs(state, 0o700, exist_ok=True)
            os.makedirs(slot, 0o700, exist_ok=True)
            if number == 0:
                _expire(root, boot)
        lock = _lock(slot)
        if lock is not None:
            os.utime(lock)
            return slot, lock
        number += 1


def _lock(slot: str) -> int | None:
    fd = os.open(slot, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(fd)
        return None
    return fd


def prepare(slot: str, name: str) -> tuple[str, str]:
    """The upper and work folders of one layer."""
    upper, work = f"{slot}/{name}", f"{slot}/{name}.work"
    try:  # A volatile overlay leaves this mark, and refuses to mount over it.
        os.unlink(f"{work}/work/incompat/volatile/dirty")
        os.rmdir(f"{work}/work/incompat/volatile")
    except FileNotFoundError:
        os.makedirs(upper, exist_ok=True)
        os.makedirs(work, exist_ok=True)
    return upper, work


def _expire(root: str, boot: str) -> None:
    for name in os.listdir(root):
        slot = f"{root}/{name}"
        try:
            if name.startswith(boot) and time.time() - os.stat(slot).st_mtime < _UNUSED_SECONDS:
                continue
            lock = _lock(slot)
        except OSError:
            continue  # Another sandbox is removing it.
        if lock is not None:
            import shutil

            shutil.rmtree(slot, ignore_errors=True)
            os.close(lock)
