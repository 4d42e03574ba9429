"""Calls that change a file's size, mode, owner, times or extended attributes.

Landlock governs none of these but the size, so none is ever left for the kernel to continue.
In each, `address` is None when the caller named the file by descriptor alone.
"""

from __future__ import annotations

import errno
import os
import stat
from _struct import pack, unpack

from stockade.linux import kernel
from stockade.linux.broker import resolve
from stockade.linux.broker.caller import fail, int32
from stockade.linux.kernel import AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, open_exactly, raw_syscall
from stockade.linux.syscalls import NUMBERS
from stockade.policy.actions import ATTRIBUTES, EDIT, PLANT
from stockade.policy.verdict import Verdict

TYPE_CHECKING = False
if TYPE_CHECKING:
    from stockade.linux.broker.caller import Caller
    from stockade.linux.broker.desk import Desk

_XATTR_SIZE_MAX = 65_536
_UTIMENSAT = NUMBERS.get("utimensat")


class Attributes:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    def _permitted(
        self,
        caller: Caller,
        dirfd: int,
        address: int | None,
        flags: int,
        action: str = ATTRIBUTES,
        *,
        own: bool = True,
    ) -> int:
        """A descriptor of a file that the caller may change. `own`: its other names must not change."""
        if int32(flags) & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH):
            raise fail(errno.EINVAL)
        if address is None:
            fd = caller.borrow(dirfd)
        else:
            fd = resolve.hold(
                caller, dirfd, caller.string(address), flags, follow=not flags & AT_SYMLINK_NOFOLLOW
            )
        try:
            desk = self._desk
            path = resolve.name_of(fd)
            if path is None:
                return fd
            desk.permit(caller, path, action)
            if action == EDIT and (git := desk.judge.git_at(path)) and git.content_kind(path):
                desk.permit(caller, path, PLANT)
            private = path.startswith("/dev/") or not desk.plan.in_tree(path)
            if private and resolve.is_foreign(fd, path):
                verdict = Verdict.deny("the host's own file, passed in from outside")
                raise desk.refuse(caller, "write", path, verdict)
            if own and (status := os.fstat(fd)).st_nlink > 1 and desk.unshare(path, status):
                fd, shared = open_exactly(path, os.O_RDONLY), fd
                os.close(shared)
        except BaseException:
            os.close(fd)
            raise
        return fd

    def truncate(self, caller: Caller, address: int, length: int) -> int:
        if length >> 63:
            raise fail(errno.EINVAL)
        fd = self._permitted(caller, AT_FDCWD, address, 0, EDIT)
        try:
            return kernel.call("truncate", resolve.own_link(fd), length)
        finally:
            os.close(fd)

    def chmod(self, caller: Caller, dirfd: int, address: int | None, flags: int, mode: int) -> int:
        fd = self._permitted(caller, dirfd, address, flags)
        try:
            if flags & AT_SYMLINK_NOFOLLOW and stat.S_ISLNK(os.fstat(fd).st_mode):
                raise fail(errno.EOPNOTSUPP)
            os.chmod(_operand(fd, address), mode & 0o7777)
        finally:
            os.close(fd)
        return 0

    def chown(self, caller: Caller, dirfd: int, address: int | None, flags: int, uid: int, gid: int) -> int:
        fd = self._permitted(caller, dirfd, address, flags)
        try:
            os.chown(_operand(fd, address), _owner(uid), _owner(gid))
        finally:
            os.close(fd)
        return 0

    def set_times(
        self, caller: Caller, dirfd: int, address: int | None, flags: int, times: int, unit: int
    ) -> int:
        """`unit` is the nanoseconds in one of the structure's fractions; 0 if it has only seconds."""
        raw = caller.read(times, 32 if unit else 16) if times else None
        if raw is not None and unit != 1:
            access, first, modified, second = unpack(
                "4q", raw if unit else raw[:8] + bytes(8) + raw[8:] + bytes(8)
            )
            if not (0 <= first < 1_000_000 and 0 <= second < 1_000_000):
                raise fail(errno.EINVAL)
            raw = pack("4q", access, first * unit, modified, second * unit)
        if address is None and int32(dirfd) == AT_FDCWD:
            raise fail(errno.EFAULT)
        # Git touches the objects that a local clone shares with its origin. Copying them would be a waste.
        fd = self._permitted(caller, dirfd, address, flags, own=False)
        try:
            if address is not None:
                return kernel.call("utimensat", AT_FDCWD, resolve.own_link(fd), raw, 0)
            if raw_syscall(_UTIMENSAT, fd, None, raw, int32(flags)):
                raise kernel.error()
        finally:
            os.close(fd)
        return 0

    def set_xattr(
        self,
        caller: Caller,
        dirfd: int,
        address: int | None,
        flags: int,
        name: int,
        value: int,
        size: int,
        how: int,
    ) -> int:
        if size > _XATTR_SIZE_MAX:
            raise fail(errno.E2BIG)
        key, content = caller.string(name), caller.read(value, size)
        fd = self._permitted(caller, dirfd, address, flags)
        try:
            os.setxattr(_operand(fd, address), key, content, int32(how))
        finally:
            os.close(fd)
        return 0

    def remove_xattr(self, caller: Caller, dirfd: int, address: int | None, flags: int, name: int) -> int:
        key = caller.string(name)
        fd = self._permitted(caller, dirfd, address, flags)
        try:
            os.removexattr(_operand(fd, address), key)
        finally:
            os.close(fd)
        return 0


def _operand(fd: int, address: int | None) -> int | str:
    """The calls that take a descriptor refuse an O_PATH one, but its link in /proc serves."""
    return fd if address is None else resolve.own_link(fd)


def _owner(number: int) -> int:
    return -1 if int32(number) == -1 else number & 0xFFFFFFFF
