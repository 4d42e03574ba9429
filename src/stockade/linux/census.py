"""What one runner's tree uses, counted from /proc, for hosts that delegate no control group."""

from __future__ import annotations

import os

from stockade.linux import processes
from stockade.policy.limits import Limits

_THREADS = 17  # In what `processes.status` gives.


class Census:
    def __init__(self, runner: int, limits: Limits) -> None:
        self._runner = runner
        self._limits = limits
        self._strangers: set[tuple[str, int]] = set()  # With the inode, because numbers are reused.

    def breached(self) -> str | None:
        members, limits = self._members(), self._limits
        if limits.processes and sum(members.values()) > limits.processes:
            return "processes"
        # The first sum is quick, but counts a page once for each process that shares it.
        if limits.memory and all(_total(members, *source) > limits.memory for source in _MEMORY):
            return "memory"
        return None

    def _members(self) -> dict[int, int]:
        """Each process with its number of threads. A stranger is read once: it can never become ours."""
        with os.scandir("/proc") as entries:
            listed = {(entry.name, entry.inode()) for entry in entries if entry.name.isdigit()}
        self._strangers &= listed
        known = {0, *(int(name) for name, _ in self._strangers)} - {self._runner}
        table, threads = {}, {}
        for name, _ in listed - self._strangers:
            try:
                fields = processes.status(name)
            except OSError:
                continue
            table[int(name)], threads[int(name)] = (int(fields[1]), 0), int(fields[_THREADS])
        # One whose parent has just ended is neither, until the next look.
        self._strangers.update(
            each
            for each in listed
            if int(each[0]) != self._runner and table.get(int(each[0]), (-1,))[0] in known
        )
        return {pid: threads[pid] for pid in processes.descendants(table, root=self._runner)}


_MEMORY = (
    ("status", (b"RssAnon", b"RssShmem", b"VmSwap")),
    ("smaps_rollup", (b"Pss_Anon", b"Pss_Shmem", b"SwapPss")),
)


def _total(members: dict[int, int], file: str, names: tuple[bytes, ...]) -> int:
    return sum(_used(pid, file, names) for pid in members)


def _used(pid: int, file: str, names: tuple[bytes, ...]) -> int:
    try:
        with open(f"/proc/{pid}/{file}", "rb") as lines:
            return sum(int(line.split()[1]) << 10 for line in lines if line.partition(b":")[0] in names)
    except PermissionError:  # It has closed itself to us, so it gets no credit for sharing.
        return _used(pid, *_MEMORY[0]) if file != _MEMORY[0][0] else 0
    except OSError:
        return 0
