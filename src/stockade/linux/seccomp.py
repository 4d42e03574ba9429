"""The commands' seccomp filter: which calls go to the broker, and which are refused outright."""

from __future__ import annotations

import errno
import os
from _struct import pack

from stockade.linux import kernel, syscalls

_ALLOW, _NOTIFY, _ERRNO, _KILL = 0x7FFF0000, 0x7FC00000, 0x00050000, 0x80000000
_LOAD, _AND, _JEQ, _JGT, _JSET, _RETURN = 0x20, 0x54, 0x15, 0x25, 0x45, 0x06
_X32 = 0x40000000

_NEW_LISTENER, _WAIT_KILLABLE_RECV = 1 << 3, 1 << 5

# The broker hands out a file whose content it must check under this number, so that it hears the close.
STAGED_FD = 1021

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

_BROKERED = (
    "creat openat2 truncate mkdir mkdirat mknod mknodat symlink symlinkat link linkat unlink unlinkat rmdir "
    "rename renameat renameat2 chmod fchmod fchmodat fchmodat2 chown lchown fchown fchownat utime utimes "
    "futimesat utimensat setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr connect bind"
)
_REFUSED = {
    # Programs fall back when these seem absent. clone3 and io_uring keep their arguments in memory,
    # out of the filter's sight; the keyrings hold the host's credentials.
    errno.ENOSYS: "clone3 io_uring_setup add_key request_key keyctl uselib",
    errno.EPERM: "mount umount2 pivot_root chroot setns open_tree move_mount fsopen fsconfig fsmount fspick "
    "mount_setattr open_by_handle_at fanotify_init bpf perf_event_open userfaultfd syslog",
    # The broker would not obey a command's own ruleset, so the command must not believe in one.
    errno.EOPNOTSUPP: "landlock_create_ruleset",
}
# They type into a terminal, or change a file through a descriptor that was opened only for reading.
_REFUSED_IOCTLS = (
    0x5412,  # TIOCSTI
    0x541C,  # TIOCLINUX
    0x5423,  # TIOCSETD
    0x40086602,  # FS_IOC_SETFLAGS
    0x40087602,  # FS_IOC_SETVERSION
    0x40086604,  # EXT4_IOC_SETVERSION
    0x401C5820,  # FS_IOC_FSSETXATTR
    0x800C6613,  # FS_IOC_SET_ENCRYPTION_POLICY
    0x40806685,  # FS_IOC_ENABLE_VERITY
)
_REFLINK_IOCTLS = (0x40049409, 0x4020940D)  # FICLONE and FICLONERANGE need a writable descriptor.
_REFUSED_IOCTL_TYPES = (0x9400, 0xBC00, 0xF500)  # btrfs, bcachefs and f2fs make and delete names this way.
_AF_UNIX = 1
_OTHER_FAMILIES = (2, 10, 16)  # AF_INET, AF_INET6, AF_NETLINK: the network namespace confines them.
_STREAM_TYPES = (1, 5)  # SOCK_STREAM, SOCK_SEQPACKET


def _step(code: int, value: int, skip_if: int = 0, skip_else: int = 0) -> bytes:
    return pack("HBBI", code, skip_if, skip_else, value)


def _argument(index: int) -> bytes:
    """Load an argument's low 32 bits, which are all that the kernel reads of the ones tested here."""
    return _step(_LOAD, 16 + 8 * index)


def _give(action: int) -> bytes:
    return _step(_RETURN, action)


def _when(test: int, value: int, then: bytes) -> bytes:
    return _step(test, value, 0, len(then) // 8) + then


def _any_of(values: tuple[int, ...], then: bytes) -> bytes:
    return b"".join([_when(_JEQ, value, then) for value in values])


def build(machine: str, *, broker_reads: bool, unix_datagrams: bool, user_namespaces: bool) -> bytes:
    """`unix_datagrams`: Landlock can keep them from the host's sockets, as the broker cannot."""
    allow, notify, refuse = _give(_ALLOW), _give(_NOTIFY), _give(_ERRNO | errno.EPERM)

    def opening(flags: int) -> bytes:
        otherwise = notify if broker_reads else _when(_JSET, WRITING, notify) + allow
        return _argument(flags) + _when(_JSET, os.O_PATH, allow) + otherwise

    unix = (
        allow if unix_datagrams else _argument(1) + _step(_AND, 0xF) + _any_of(_STREAM_TYPES, allow) + notify
    )
    socket = _argument(0) + _when(_JEQ, _AF_UNIX, unix) + _any_of(_OTHER_FAMILIES, allow)
    socket += _give(_ERRNO | errno.EAFNOSUPPORT)
    ioctl = _argument(1) + _any_of(_REFUSED_IOCTLS, refuse) + _any_of(_REFLINK_IOCTLS, allow)
    ioctl += _step(_AND, 0xFF00) + _any_of(_REFUSED_IOCTL_TYPES, refuse) + allow
    # The kernel caches verdicts that ignore arguments, so the busy calls that do not come first.
    rules = {
        "close": _argument(0) + _when(_JEQ, STAGED_FD, notify) + allow,
        "openat": opening(2),
        "ioctl": ioctl,
        "open": opening(1),
        "socket": socket,
        "socketpair": socket,
        # The broker could not read the arguments of a process that is not dumpable.
        "prctl": _argument(0) + _when(_JEQ, kernel.PR_SET_DUMPABLE, _give(_ERRNO)) + allow,
        # With a listener of its own, a command could answer its own calls once the broker is gone.
        "seccomp": _argument(1) + _when(_JSET, _NEW_LISTENER, refuse) + allow,
    }
    if not user_namespaces:
        rules["clone"] = rules["unshare"] = _argument(0) + _when(_JSET, kernel.CLONE_NEWUSER, refuse) + allow
    rules |= dict.fromkeys(_BROKERED.split() + (["execve", "execveat"] if broker_reads else []), notify)
    for code, listed in _REFUSED.items():
        rules |= dict.fromkeys(listed.split(), _give(_ERRNO | code))

    numbers = syscalls.numbers(machine)
    kill = _give(_KILL)
    program = [_step(_LOAD, 4), _step(_JEQ, syscalls.ARCHITECTURES[machine][1], 1), kill, _step(_LOAD, 0)]
    unknown = _when(_JSET, 1 << 31, _give(_ERRNO | errno.ENOSYS)) + _when(_JSET, _X32, kill)
    program.append(_when(_JGT, syscalls.NEWEST, unknown + _give(_ERRNO | errno.ENOSYS)))
    program += [_when(_JEQ, numbers[name], then) for name, then in rules.items() if name in numbers]
    return b"".join(program) + allow


def install(program: bytes) -> int:
    """Filter this process and its descendants. Returns the descriptor on which the broker listens."""
    code, address = kernel.buffer(len(program))
    code.raw = program
    description = pack("HP", len(program) // 8, address)
    return kernel.call("seccomp", 1, _NEW_LISTENER | _WAIT_KILLABLE_RECV, description)
