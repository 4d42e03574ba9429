"""Keeps Stockade's unconfined processes from importing what a sandboxed command may have written.

Stockade can be installed in the project's own virtual environment, where its files are protected
but new ones can appear, and the standard library tries to import modules that it does not need.
"""

from __future__ import annotations

import os
import sys
from _frozen_importlib_external import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec

DEPENDENCIES = ("dnslib", "h11", "idna", "tree_sitter", "tree_sitter_bash")


class _Dependencies:
    def __init__(self, folders: list[str]) -> None:
        self.folders = folders

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, self.folders) if name in DEPENDENCIES else None


def search_path() -> list[str]:
    """`sys.path` as the next start of this interpreter will have it, whatever `restrict` has done."""
    return [
        *sys.path,
        *(entry for each in sys.meta_path if isinstance(each, _Dependencies) for entry in each.folders),
    ]


def restrict(folders: list[str]) -> None:
    """From now on, import only the standard library, and our dependencies from `folders`."""
    standard = os.path.dirname(os.__file__)
    installed = [entry for entry in folders if entry.endswith("-packages")]
    sys.path[:] = [entry for entry in sys.path if entry == standard or entry.endswith("/lib-dynload")]
    sys.meta_path.append(_Dependencies(installed + [entry for entry in folders if entry.startswith("/")]))
