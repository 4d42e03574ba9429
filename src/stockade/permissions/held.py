"""Holds an agent's own file tools, which run outside the sandbox, to the sandbox's file policy."""

from __future__ import annotations

import os

from stockade.permissions.decision import DENY, Decision
from stockade.permissions.files import is_workspace
from stockade.permissions.rules import EDITORS, PATH_FIELDS
from stockade.permissions.tools import Call, path_of
from stockade.policy.actions import EDIT
from stockade.policy.paths import names, within
from stockade.policy.scratch import Scratch
from stockade.policy.text import printable
from stockade.policy.writes import WriteJudge

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from stockade.policy.files import FilePolicy
    from stockade.policy.model import Policy
    from stockade.policy.verdict import Verdict

_MAX_SEARCHED = 200_000


def hold(policy: Policy, decision: Decision, tool: str, given: Mapping[str, object], cwd: str) -> Decision:
    """`decision`, unless a sandboxed command would be refused the file that the call names."""
    if decision.decision == DENY or tool not in PATH_FIELDS:
        return decision
    for path in targets(policy, tool, given, cwd):
        verdict = _write(policy, path) if tool in EDITORS else policy.files.read(path)
        if not verdict.allowed:
            return _refusal(
                f"the sandbox refuses to {'write' if tool in EDITORS else 'read'} {path}", verdict
            )
        if tool == "Grep" and (hidden := _hidden_beneath(policy.files, path)):
            reason = f"{path} may hold hidden files, such as {hidden}; search a narrower folder, or use Bash"
            return Decision(DENY, printable(reason), policy.files.read(hidden).rule)
    return decision


def targets(policy: Policy, tool: str, given: Mapping[str, object], cwd: str) -> list[str]:
    """Where a file tool's path leads. Clients differ on whether `..` or a link comes first."""
    path = os.path.join(cwd, path_of(Call(tool, given, "", cwd), policy.home))
    return list(dict.fromkeys(map(os.path.realpath, (os.path.normpath(path), path))))


def _refusal(what: str, verdict: Verdict) -> Decision:
    fix = f"; to allow it: {verdict.fix}" if verdict.fix else ""
    return Decision(DENY, printable(f"{what}: {verdict.reason}{fix}"), verdict.rule)


def _write(policy: Policy, path: str) -> Verdict:
    """Claude Code keeps its plans and its memory in its own folder, where no command may write."""
    own = os.path.realpath(os.environ.get("CLAUDE_CONFIG_DIR") or f"{policy.home}/.claude")
    if within(path, own) and is_workspace(names(path[len(own) :])):
        return policy.files.read(path)
    return WriteJudge(policy, Scratch()).refusal(path, EDIT) or policy.files.read(path)


def _hidden_beneath(files: FilePolicy, folder: str) -> str | None:
    """A hidden path that a search of `folder` would read. Only folders that a rule leads into are listed."""
    pending, budget = [folder], _MAX_SEARCHED
    while pending:
        try:
            entries = list(os.scandir(path)) if files.deny_read.at(path := pending.pop()).open else []
        except OSError:
            continue
        for entry in entries:
            budget -= 1
            if not budget or not files.read(entry.path).allowed:
                return entry.path
            if entry.is_dir(follow_symlinks=False):
                pending.append(entry.path)
    return None
