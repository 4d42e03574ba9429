"""Mount points for protected names that do not exist.

Every sandbox that relies on a placeholder holds a shared lock on it, and the last to leave removes
it. One that a crash left behind is taken over, and so removed, by the next sandbox.
"""

from __future__ import annotations

import fcntl
import os
import time

from stockade.linux import kernel
from stockade.linux.kernel import open_exactly
from stockade.policy.paths import parent
from stockade.policy.placeholder import CONTENT, MARKER, is_placeholder

_MNT_DETACH, _NO_FOLLOW = 2, 8
_DRAFT = ".stockade-placeholder"
_PATIENCE_SECONDS = 10


class Placeholders:
    def __init__(self) -> None:
        self._held: dict[str, int] = {}
        self._folders: dict[str, int] = {}

    def hold(self, path: str) -> None:
        """Make sure that something is at `path`, and that it stays if it is a placeholder."""
        if parent(path) not in self._folders:
            self._folders[parent(path)] = open_exactly(parent(path), os.O_RDONLY | os.O_DIRECTORY)
        with _Turn(self._folders[parent(path)]) as folder:
            name = os.path.basename(path)
            if not os.path.lexists(path):
                _make(folder, name)
            elif not is_placeholder(path) or os.path.islink(path):
                return
            fd = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            _lock(fd, fcntl.LOCK_SH)
        if path in self._held:
            os.close(self._held[path])
        self._held[path] = fd

    def release(self, trees: list[str]) -> None:
        """A mount point cannot be removed, and unmounting a whole tree is far quicker than each of them."""
        for path in self._held if "/" in trees else trees:
            try:
                kernel.call("umount2", path, _MNT_DETACH | _NO_FOLLOW)
            except OSError:
                continue
        for path, fd in self._held.items():
            try:
                with _Turn(self._folders[parent(path)]) as folder:
                    fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    if is_placeholder(fd):
                        # Under its own name it must never be seen without its marker.
                        _discard_draft(folder)
                        os.rename(os.path.basename(path), _DRAFT, src_dir_fd=folder, dst_dir_fd=folder)
                        _discard_draft(folder)
            except OSError:
                continue  # Another sandbox needs it, or the host has removed it.
            finally:
                os.close(fd)


class _Turn:
    """One sandbox at a time makes or removes placeholders in a folder."""

    def __init__(self, folder: int) -> None:
        self._fd = folder

    def __enter__(self) -> int:
        _lock(self._fd, fcntl.LOCK_EX)
        return self._fd

    def __exit__(self, *_: object) -> None:
        fcntl.flock(self._fd, fcntl.LOCK_UN)


def _lock(fd: int, kind: int) -> None:
    """Never for ever: a command can take such a lock too."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            fcntl.flock(fd, kind | fcntl.LOCK_NB)
            return
        except BlockingIOError as error:
            if time.monotonic() > deadline:
                raise OSError(
                    error.errno, error.strerror, "waiting for a lock on the project's folder"
                ) from None
            time.sleep(0.0005)


def _make(folder: int, name: str) -> None:
    _discard_draft(folder)
    os.mkdir(_DRAFT, dir_fd=folder)
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with open(
        kernel.openat2(folder, f"{_DRAFT}/{MARKER}", flags, 0o644, kernel.RESOLVE_NO_SYMLINKS), "wb", 0
    ) as file:
        file.write(CONTENT)
    try:
        os.rename(_DRAFT, name, src_dir_fd=folder, dst_dir_fd=folder)
    except OSError:
        _discard_draft(folder)
        raise


def _discard_draft(folder: int) -> None:
    try:
        draft = os.open(_DRAFT, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
    except FileNotFoundError:
        return
    try:
        os.unlink(MARKER, dir_fd=draft)
    except FileNotFoundError:
        pass
    finally:
        os.close(draft)
    os.rmdir(_DRAFT, dir_fd=folder)
