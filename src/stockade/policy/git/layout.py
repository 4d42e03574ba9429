"""What git takes for a repository (gitrepository-layout(5)), read from the disk as it is now."""

from __future__ import annotations

import os
import stat

from stockade.policy.git.config import readings
from stockade.policy.paths import fold, join, parent, within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from stockade.policy.model import Policy

MAX_FILE = 4 << 20
_MAX_INCLUDES = 64

MARKERS = ("HEAD", "objects", "refs", "commondir")
HOOKS = frozenset(  # githooks(5)
    "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg "  # noqa: SIM905
    "commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive "
    "post-receive post-update reference-transaction push-to-checkout pre-auto-gc post-rewrite "
    "sendemail-validate fsmonitor-watchman p4-changelist p4-prepare-changelist p4-post-changelist "
    "p4-pre-submit post-index-change".split()
)


def exists(path: str) -> bool:
    """Not access(2), which ignores the capabilities with which a supervisor sees into closed folders."""
    return os.path.lexists(path)


def has_layout(folder: str, adding: str = "") -> bool:
    """Whether git would read config and hooks from `folder`, once it also holds the name `adding`.

    HEAD is not required: the folder that a `commondir` file points to needs none.
    """
    head, objects, refs, commondir = (
        name.lower() == adding or exists(join(folder, name)) for name in MARKERS
    )
    return (objects and refs) or (head and commondir)


def is_git_dir(folder: str) -> bool:
    return fold(folder.rpartition("/")[2]) == ".git" or has_layout(folder)


def read_file(path: str) -> bytes:
    """A regular file's content, or nothing if it is absent. Raises ValueError for anything else."""
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError):
        return b""
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None
    try:
        if not stat.S_ISREG(os.fstat(fd).st_mode):
            raise ValueError("is not a regular file")
        with open(fd, "rb", closefd=False) as file:
            data = file.read(MAX_FILE + 1)
    finally:
        os.close(fd)
    if len(data) > MAX_FILE:
        raise ValueError(f"is larger than {MAX_FILE >> 20} MiB")
    return data


def pointer_target(path: str, content: bytes) -> str:
    """Where a `.git` or `commondir` file leads."""
    text = os.fsdecode(content).removeprefix("gitdir: ").rstrip("\r\n").replace("\0", "")
    return os.path.realpath(os.path.join(parent(path), text))


def git_dirs(worktree: str) -> list[str]:
    """The git directory of the checkout at `worktree`, then the common one if that differs."""
    found = []
    path = join(worktree, ".git")
    try:
        if exists(path):
            found.append(
                os.path.realpath(path) if os.path.isdir(path) else pointer_target(path, read_file(path))
            )
            path = join(found[0], "commondir")
            if exists(path):
                found.append(pointer_target(path, read_file(path)))
    except ValueError:
        pass  # Git cannot follow it either.
    return found


def roots(policy: Policy) -> set[str]:
    """Where the repositories are that the user started in or named."""
    found = {rule.pattern.base for rule in policy.files.allow_write.rules}
    folder = policy.cwd
    while folder != "/":
        found.add(folder)
        folder = parent(folder)
    return found


def trusted_paths(
    worktree: str, folders: list[str], home: str, relative: set[str] | None = None
) -> dict[str, str]:
    """Paths outside the usual ones that this repository already has git read or run, each with why.

    A relative `core.hooksPath` is added to `relative`, and all of those count for this checkout too.
    """
    relative = set() if relative is None else relative
    found: dict[str, str] = {}

    def add(path: str, why: str) -> str:
        real = os.path.realpath(path)
        while path != "/":  # A link on the way could be pointed elsewhere.
            if os.path.islink(path):
                found.setdefault(join(os.path.realpath(parent(path)), os.path.basename(path)), why)
            path = parent(path)
        if within(worktree, real):
            found.update({join(real, hook): why for hook in HOOKS})
        else:
            found.setdefault(real, why)
        return real

    def place(value: str, folder: str) -> str:
        return os.path.normpath(os.path.join(folder, home + value[1:] if value.startswith("~/") else value))

    configs = ["/etc/gitconfig", f"{home}/.config/git/config", f"{home}/.gitconfig"]
    configs += [join(folder, name) for folder in folders for name in ("config", "config.worktree")]
    hook_folders = [join(folder, "hooks") for folder in folders]
    absolute: set[str] = set()
    for count, config in enumerate(configs):  # Grows as includes are found.
        if count >= _MAX_INCLUDES:
            break
        if os.path.islink(config):
            add(config, "linked git config")
        try:
            both = readings(read_file(os.path.realpath(config))) if exists(config) else []
        except ValueError:
            continue
        for key, value in dict.fromkeys(entry for reading in both for entry in reading):
            if value and key == "core.hookspath":
                (absolute if value.startswith(("/", "~")) else relative).add(value)
            elif value and key.startswith(("include.", "includeif.")) and key.endswith(".path"):
                configs.append(add(place(value, parent(config)), key))
    hook_folders += [add(place(value, worktree), "core.hooksPath") for value in absolute | relative]
    for folder in hook_folders:
        if os.path.islink(folder):
            add(folder, "linked git hooks")
        try:
            listed = os.listdir(folder)
        except OSError:
            continue
        for name in HOOKS.intersection(listed):
            if os.path.islink(join(folder, name)):
                add(join(folder, name), "linked git hook")
    return found
