"""Starts a sandbox, from outside it. The calling process must have a single thread."""

from __future__ import annotations

import _signal
import errno
import os

from stockade.channel import Channel
from stockade.linux import kernel, landlock, signals, syscalls
from stockade.linux.plan import Plan
from stockade.linux.supervisor import Supervisor
from stockade.policy.errors import ConfinementError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from stockade.policy.model import Policy

_NAMESPACES = kernel.CLONE_NEWNS | kernel.CLONE_NEWPID | kernel.CLONE_NEWIPC | kernel.CLONE_NEWNET
# CAP_SETPCAP, CAP_NET_BIND_SERVICE, CAP_NET_ADMIN and CAP_SYS_ADMIN.
_SET_UP_CAPABILITIES = 1 << 8 | 1 << 10 | 1 << 12 | 1 << 21

NO_NAMESPACES = (
    "this host does not let an ordinary process make user namespaces. In Docker, add "
    "`--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt "
    "systempaths=unconfined`; on Ubuntu 24.04 or later, give this Python an AppArmor profile with `userns,`; "
    "elsewhere, check the sysctl user.max_user_namespaces"
)


def launch(
    policy: Policy,
    environ: Mapping[str, str],
    control: Channel,
    events: Channel,
    *,
    terminal: str | None = None,
    own_session: bool = True,
) -> tuple[int, Channel]:
    """Fork the supervisor, which answers on `control`. Returns its pid and the gateway's channel."""
    if not syscalls.NUMBERS:
        raise ConfinementError(f"cannot confine on {syscalls.MACHINE}: use an x86-64 or aarch64 Linux host")
    abi = landlock.abi()
    if abi < landlock.ABI_TRUNCATE:
        raise ConfinementError(
            f"cannot confine: this kernel has {f'Landlock version {abi}' if abi else 'no Landlock'}. "
            "Use Linux 6.2 or later, with `landlock` in its `lsm=` list"
        )
    plan = Plan(policy, environ)
    outside, inside = Channel.pair()
    uid, gid = os.geteuid(), os.getegid()
    # Root needs no user namespace, and without one every file keeps its owner.
    privileged = uid == 0 and kernel.held_capabilities() & _SET_UP_CAPABILITIES == _SET_UP_CAPABILITIES
    _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)  # If it were ignored, no child could be waited for.
    try:
        pid = kernel.clone(_NAMESPACES | (0 if privileged else kernel.CLONE_NEWUSER))
    except OSError as error:
        raise ConfinementError(f"cannot confine ({error.strerror}): {NO_NAMESPACES}") from None
    if pid:
        inside.close()
        return pid, outside
    try:
        try:
            _leave_launcher([control.fileno(), events.fileno(), inside.fileno()], own_session=own_session)
            if not privileged:
                _map_ids(uid, gid)
            supervisor = Supervisor(plan, abi, control, events, inside)
            supervisor.set_up(terminal)
        except OSError as error:
            control.send(("unconfined", error.errno, error.filename))
        else:
            supervisor.run()
    except Exception as error:
        events.send(("crashed", repr(error)))
    finally:
        os._exit(1)


def _leave_launcher(keep: list[int], *, own_session: bool) -> None:
    kernel.prctl(kernel.PR_SET_PDEATHSIG, _signal.SIGKILL)  # Had it died already, `control` says so.
    kernel.rename_process(b"stockade")  # Out of the way of `pkill python` and `pgrep -f`.
    signals.block(signals.ALL)
    if own_session:
        os.setsid()
    else:
        os.setpgid(0, 0)
    null = os.open("/dev/null", os.O_RDWR)
    for fd in (0, 1, 2):
        os.dup2(null, fd)
    kernel.close_all_but(keep)


def _map_ids(uid: int, gid: int) -> None:
    for name, text in (("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1")):
        with open(f"/proc/self/{name}", "wb", buffering=0) as file:
            file.write(text.encode())


def confinement_error(code: int, step: str | None) -> ConfinementError:
    """Words a set-up failure that the supervisor or a runner reported."""
    cause = f"cannot confine ({step}: {os.strerror(code)})"
    if code == errno.EBUSY and step == "seccomp":
        return ConfinementError(
            f"{cause}: another program already holds the one seccomp listener. "
            "On WSL2, set networkingMode=NAT; inside another sandbox, run Stockade outside it"
        )
    if code in (errno.EPERM, errno.EACCES):
        return ConfinementError(f"{cause}: {NO_NAMESPACES}")
    return ConfinementError(cause)
