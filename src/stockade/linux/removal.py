"""Deletes what commands made, once they can no longer change it."""

from __future__ import annotations

import os


def remove_tree(path: str) -> None:
    """As much as can be removed, read-only folders included. Links are not followed."""
    try:
        (os.rmdir if os.path.isdir(path) and not os.path.islink(path) else os.unlink)(path)
    except FileNotFoundError:
        pass
    except OSError:
        import shutil

        try:
            os.chmod(path, 0o700)
            for folder, names, _ in os.walk(path):
                for name in names:
                    if not os.path.islink(f"{folder}/{name}"):
                        os.chmod(f"{folder}/{name}", 0o700)
            shutil.rmtree(path, ignore_errors=True)
        except (OSError, RecursionError):
            pass
