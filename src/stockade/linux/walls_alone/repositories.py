"""Git's own files in the repositories that the user started in or named."""

from __future__ import annotations

import os

from stockade.policy.git import layout
from stockade.policy.paths import join, names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from stockade.linux.plan import Plan


def git_paths(plan: Plan) -> tuple[list[str], list[str]]:
    """Those to make read-only, and those that must not come to exist."""
    policy = plan.policy
    protected: list[str] = []
    forbidden = []
    folders = [tree for tree in plan.trees if layout.has_layout(tree)]
    for root in layout.roots(policy):
        git_dirs = layout.git_dirs(root)
        if git_dirs:
            folders += git_dirs
            protected += layout.trusted_paths(root, git_dirs, policy.home)
            protected += [join(root, ".gitmodules"), *filter(os.path.isfile, [join(root, ".git")])]
    for folder in list(folders):
        for name in ("modules", "worktrees"):
            for inner, subfolders, files in os.walk(join(folder, name)):
                if "HEAD" in files:
                    folders.append(inner)
                    subfolders[:] = [each for each in subfolders if each == "modules"]
    for folder in set(folders):
        protected += filter(
            layout.exists, (join(folder, name) for name in ("config", "config.worktree", "commondir"))
        )
        if not layout.exists(join(folder, "commondir")):
            protected.append(join(folder, "hooks"))
            forbidden.append(join(folder, "commondir"))
        if _uses_worktree_config(folder, folders):
            forbidden.append(join(folder, "config.worktree"))
    if not layout.has_layout(policy.cwd):
        forbidden.append(join(policy.cwd, "HEAD"))
    return (
        [path for path in protected if not policy.files.lifted(path, len(names(path)))],
        [path for path in forbidden if plan.in_tree(path) and not layout.exists(path)],
    )


def _uses_worktree_config(folder: str, folders: list[str]) -> bool:
    try:
        configs = [layout.read_file(join(each, "config")) for each in folders if folder.startswith(each)]
    except ValueError:
        return True
    return any(b"worktreeconfig" in config.lower() for config in configs)
