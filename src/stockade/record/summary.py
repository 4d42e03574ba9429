"""Refusals as a few lines that a person or a model can act on."""

from __future__ import annotations

import shlex

from stockade.policy.paths import names, within
from stockade.policy.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from stockade.policy.verdict import Denial

_MAX_GROUPS = 8
_MAX_TARGETS = 3
_MAX_LENGTH = 300


def summarise(denials: Sequence[Denial]) -> list[str]:
    """A line or two for each rule that refused something."""
    groups: dict[tuple[str, str, str], list[Denial]] = {}
    for denial in denials:
        # Python tries to cache bytecode beside every module that it imports, and does without.
        if denial.kind != "env" and "/__pycache__" not in denial.target:
            groups.setdefault((denial.kind, denial.reason, denial.rule), []).append(denial)
    lines = []
    for first, *others in list(groups.values())[:_MAX_GROUPS]:
        source = "" if first.rule == "default" else f" ({first.rule}; {first.source})"
        shown = [first, *others[: _MAX_TARGETS - 1]]
        lines.append(f"refused to {first.kind} {_listed([each.target for each in (first, *others)])}")
        lines[-1] += f": {first.reason}{source}"
        fixes = dict.fromkeys(each.fix for each in shown if 0 < len(each.fix) <= _MAX_LENGTH)
        if fixes:
            lines.append("  to allow it: " + (" " if first.fix.startswith("--") else "; ").join(fixes))
    if len(groups) > _MAX_GROUPS:
        lines.append(f"and {len(groups) - _MAX_GROUPS} more kinds of refusal; --report FILE lists them all")
    withheld = [denial for denial in denials if denial.kind == "env"]
    if withheld:
        lines.append(
            f"withheld {_listed([each.target for each in withheld])}; to pass one: {withheld[0].fix}"
        )
    return [printable(line) for line in lines]


def _listed(targets: list[str]) -> str:
    shown = [target if len(target) <= _MAX_LENGTH else target[:_MAX_LENGTH] + "..." for target in targets]
    rest = len(targets) - _MAX_TARGETS
    return ", ".join(shown[:_MAX_TARGETS]) + (f" and {rest} more" if rest > 0 else "")


def unfinished_checkout(denials: Sequence[Denial], cwd: str) -> list[str]:
    """Git can exit 0 although it could not update a protected file, so this is said whatever the status."""
    paths = [
        denial.target[len(cwd) + 1 :]
        for denial in denials
        if denial.kind == "write" and denial.program == "git" and within(denial.target, cwd)
    ]
    paths = [path for path in paths if path and ".git" not in names(path) and not path.endswith(".lock")]
    if not paths:
        return []
    finish = shlex.join(["git", "-C", cwd, "--literal-pathspecs", "stash", "push", "--all", "--", *paths])
    return [
        printable(f"git could not update protected files: {', '.join(paths)}"),
        printable(f"  to finish, run this outside the sandbox: {finish}"),
    ]
