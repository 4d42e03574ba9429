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
from stockade.linux.broker.resolve import Held
from stockade.linux.kernel import AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, raw_syscall
from stockade.linux.syscalls import NUMBERS
from stockade.policy.actions import ATTRIBUTES, EDIT, PLANT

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
        self, caller: Caller, dirfd: int, address: int | None, flags: int, action: str = ATTRIBUTES
    ) -> Held:
        if int32(flags) & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH):
            raise fail(errno.EINVAL)
        if address is None:
            held = Held(caller.borrow(dirfd))
        else:
            follow = not flags & AT_SYMLINK_NOFOLLOW
            held = resolve.hold(caller, dirfd, caller.string(address), flags, follow=follow)
        try:
            self._desk.permit_held(caller, held, action)
        except BaseException:
            os.close(held.fd)
            raise
        return held

    def _operand(self, held: Held, address: int | None) -> int | str:
        """What to make the call on, once the file shares nothing with a name that was not judged."""
        status = os.fstat(held.fd)
        if status.st_nlink > 1 and held.path and not held.unlinked and self._desk.unshare(held.path, status):
            return held.path
        # The calls that take a descriptor refuse an O_PATH one, but its link in /proc serves.
        return held.fd if address is None else resolve.own_link(held.fd)

    def truncate(self, caller: Caller, address: int, length: int) -> int:
        if length >> 63:
            raise fail(errno.EINVAL)
        desk = self._desk
        with self._permitted(caller, AT_FDCWD, address, 0, EDIT) as held:
            if held.path and (git := desk.judge.git_at(held.path)) and git.content_kind(held.path):
                desk.permit(caller, held.path, PLANT)  # A cut can change what the rest means.
            os.truncate(self._operand(held, address), length)
        return 0

    def chmod(self, caller: Caller, dirfd: int, address: int | None, flags: int, mode: int) -> int:
        with self._permitted(caller, dirfd, address, flags) as held:
            if flags & AT_SYMLINK_NOFOLLOW and stat.S_ISLNK(os.fstat(held.fd).st_mode):
                raise fail(errno.EOPNOTSUPP)
            os.chmod(self._operand(held, address), mode & 0o7777)
        return 0

    def chown(self, caller: Caller, dirfd: int, address: int | None, flags: int, uid: int, gid: int) -> int:
        with self._permitted(caller, dirfd, address, flags) as held:
            try:
                os.chown(self._operand(held, address), _owner(uid), _owner(gid))
            except OSError as error:  # The user namespace knows no other owner; the host would say EPERM.
                raise fail(errno.EPERM) if error.errno == errno.EINVAL else error from None
        return 0

    def set_times(
        self, caller: Caller, dirfd: int, address: int | None, flags: int, times: int, unit: int
    ) -> int:
        """`unit` is the nanoseconds in one of the structure's fractions; 0 if it has only seconds."""
        raw = caller.read(times, 32 if unit else 16) if times else None
        if raw is not None and unit != 1:
            pairs = raw if unit else raw[:8] + bytes(8) + raw[8:] + bytes(8)
            access, first, modified, second = unpack("4q", pairs)
            if not (0 <= first < 1_000_000 and 0 <= second < 1_000_000):
                raise fail(errno.EINVAL)
            raw = pack("4q", access, first * unit, modified, second * unit)
        if address is None and int32(dirfd) == AT_FDCWD:
            raise fail(errno.EFAULT)
        # No `_operand`: git touches the objects that a local clone shares, and copying them would be a waste.
        with self._permitted(caller, dirfd, address, flags) as held:
            if address is not None:
                return kernel.call("utimensat", AT_FDCWD, resolve.own_link(held.fd), raw, 0)
            if raw_syscall(_UTIMENSAT, held.fd, None, raw, int32(flags)):
                raise kernel.error()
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
        with self._permitted(caller, dirfd, address, flags) as held:
            os.setxattr(self._operand(held, address), key, content, int32(how))
        return 0

    def remove_xattr(self, caller: Caller, dirfd: int, address: int | None, flags: int, name: int) -> int:
        key = caller.string(name)
        with self._permitted(caller, dirfd, address, flags) as held:
            os.removexattr(self._operand(held, address), key)
        return 0


def _owner(number: int) -> int:
    return -1 if int32(number) == -1 else number & 0xFFFFFFFF
