"""The file system as commands find it, whichever mode built it."""

from __future__ import annotations

from stockade.policy.scratch import Scratch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from stockade.policy.scratch import Cache

STANDARD_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty")
TERMINAL = "/dev/console"


class View(Scratch):
    """
    `has_walls`: the sandbox has namespaces of its own.
    `layered`: private folders that show the host's files, with the hidden ones already taken out.
    `redirects`: caches that are not at their usual place, and where they are.
    `settle`: told whether each brokered call succeeded, before its caller is.
    `outputs`: the launcher's standard output and error, where they are files.
    """

    def __init__(self, *, has_walls: bool, broker_reads: bool) -> None:
        super().__init__()
        self.has_walls = has_walls
        self.broker_reads = broker_reads
        self.layered: list[str] = []
        self.redirects: list[tuple[Cache, str]] = []
        self.devices: list[str] = list(STANDARD_DEVICES)
        self.settle: Callable[[bool], None] | None = None
        self.outputs: list[int] = []
        self.tmpdir = ""
        self.stage_device = -1
