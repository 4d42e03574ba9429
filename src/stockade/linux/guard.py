"""The two Landlock domains: the broker's, and inside it each command's.

A command has no right to write any file, so a call that the broker lets through on a misread
argument reaches nothing. The broker may write only in the writable trees and private folders.
"""

from __future__ import annotations

import os

from stockade.linux import kernel, landlock
from stockade.linux.landlock import READ_FILE, RESOLVE_UNIX, TRUNCATE, WRITE, WRITE_FILE
from stockade.policy.paths import join, parent, within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from stockade.linux.plan import Plan
    from stockade.linux.walls import View

# CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER, CAP_FSETID and CAP_NET_BIND_SERVICE: root still works on
# files of other owners, as in a container whose project is bound in from the host.
_ROOT_KEEPS = 1 << 0 | 1 << 1 | 1 << 3 | 1 << 4 | 1 << 10


def confine_broker(plan: Plan, view: View, abi: int) -> None:
    kernel.limit_capabilities(_ROOT_KEEPS & kernel.held_capabilities() if os.getuid() == 0 else 0)
    kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
    kernel.prctl(kernel.PR_SET_DUMPABLE, 0)  # Runners inherit this; exec undoes it.
    ruleset = landlock.Ruleset(WRITE, landlock.SCOPE_SIGNAL if abi >= landlock.ABI_SCOPES else 0)
    for path in (*plan.trees, *view.private):
        ruleset.grant(path, WRITE)
    for path in (*view.devices, "/proc"):
        ruleset.grant(path, WRITE_FILE | TRUNCATE)
    ruleset.enforce()


def confine_command(plan: Plan, view: View, abi: int) -> dict[str, int]:
    """Returns the folders whose entries were granted one by one, each with its modification time."""
    handled = WRITE | (RESOLVE_UNIX if abi >= landlock.ABI_RESOLVE_UNIX else 0)
    hidden = [] if view.broker_reads else _hidden_from_landlock(plan, view)
    ruleset = landlock.Ruleset(handled | (READ_FILE if hidden else 0))
    for path in view.devices:
        ruleset.grant(path, WRITE_FILE | TRUNCATE)
    for path in (*view.layered, view.tmpdir):  # An overlay does not pass the host's sockets through.
        if not any(within(tree, path) for tree in plan.trees):
            ruleset.grant(path, RESOLVE_UNIX)
    listed = _grant_reads(ruleset, plan, view, hidden) if hidden else {}
    ruleset.enforce()
    return listed


def _hidden_from_landlock(plan: Plan, view: View) -> list[str]:
    """Those that lie under a layer are hidden by it, and the rest of that folder must stay readable."""
    layers = tuple(place + "/" for place in (*view.layered, *view.private))
    return [path for path in plan.hidden if not path.startswith(layers)]


def _grant_reads(ruleset: landlock.Ruleset, plan: Plan, view: View, hidden: list[str]) -> dict[str, int]:
    """Hide paths by granting everything beside them, which also hides what the host puts there later."""
    files = plan.policy.files
    on_the_way = set()
    for path in hidden:
        while path != "/" and (path := parent(path)) not in on_the_way:
            on_the_way.add(path)
    withheld = on_the_way.union(hidden)
    listed = {}
    for folder in on_the_way:
        if files.read(folder).allowed and os.path.isdir(folder) and not os.path.islink(folder):
            listed[folder] = os.stat(folder).st_mtime_ns
            for name in os.listdir(folder) if os.access(folder, os.R_OK) else ():
                if (path := join(folder, name)) not in withheld:
                    ruleset.grant(path, READ_FILE)
    for path in (*plan.reopened, *plan.trees, *view.private, *view.devices, "/proc"):
        if path not in on_the_way and (path in view.devices or files.read(path).allowed):
            ruleset.grant(path, READ_FILE)
    for path in files.redacted:
        if is_stand_in(path, view):
            ruleset.grant(path, READ_FILE)
    return listed


def is_stand_in(path: str | int, view: View) -> bool:
    """False once the host has replaced the file, which takes the mount away with it."""
    return os.path.exists(path) and os.stat(path).st_dev == view.stage_device
