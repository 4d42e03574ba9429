"""The host's /tmp and /dev/shm. A name that a command makes there is the sandbox's, and ends with it."""

from __future__ import annotations

import os

from stockade.linux.removal import remove_tree
from stockade.policy.paths import within
from stockade.policy.scratch import SHM, TMP


def _identity(path: str) -> tuple[int, int] | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


class SharedFolders:
    def __init__(self, project: str) -> None:
        self._project = project
        # Each is held open, so that the host's next file of that name cannot have the same inode.
        self._own: dict[str, tuple[tuple[int, int] | None, int]] = {}
        self._asked: set[str] = set()

    def make_tmpdir(self) -> str:
        for folder in (TMP, SHM):
            path = f"{os.path.realpath(folder)}/stockade-{os.urandom(5).hex()}"
            try:
                os.mkdir(path, 0o700)
            except OSError:
                if folder == SHM:
                    raise
            else:
                break
        self._claim(path)
        return path

    def on_host(self, path: str) -> bool:
        """Asked just before a call that may make or replace `path`, so `settle` looks again after it."""
        folder, _, name = path.rpartition("/")
        if name.startswith(".") and within(self._project, folder):
            return True  # Tools look for their settings in a project's ancestors.
        identity = _identity(path)
        if identity is not None and identity != self._own.get(path, (None,))[0]:
            return True
        self._asked.add(path)
        return False

    def settle(self, succeeded: bool) -> None:
        """Before the caller hears the result, and so before it can tell the host about the name."""
        while self._asked:
            path = self._asked.pop()
            if succeeded:
                self._claim(path)

    def _claim(self, path: str) -> None:
        if path in self._own:
            os.close(self._own.pop(path)[1])
        try:
            held = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            return
        self._own[path] = (_identity(path), held)

    def remove_all(self) -> None:
        for path, (identity, _) in self._own.items():
            if _identity(path) == identity:
                remove_tree(path)
