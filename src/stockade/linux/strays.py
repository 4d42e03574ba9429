"""Ends the processes whose runner has died. They are the supervisor's children now."""

from __future__ import annotations

import _signal
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection


def kill_strays(runners: Collection[int]) -> None:
    """One pass. A process may fork meanwhile, so repeat until its filter has no users left."""
    children: dict[int, list[tuple[int, int]]] = {}
    for name in os.listdir("/proc"):
        if name.isdigit():
            try:
                with open(f"/proc/{name}/stat", "rb", buffering=0) as file:
                    _, parent, group = file.read(1024).rpartition(b") ")[2].split()[:3]
            except (OSError, ValueError):
                continue
            children.setdefault(int(parent), []).append((int(name), int(group)))
    strays = [each for each in children.get(1, []) if each[0] not in runners]
    for pid, group in strays:
        strays.extend(children.pop(pid, []))
        # Killing a group is atomic, so it also catches a process that forks and exits in a loop.
        for target in (-group, pid) if group > 1 and group not in runners else (pid,):
            try:
                os.kill(target, _signal.SIGKILL)
            except OSError:
                continue
