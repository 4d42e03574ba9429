"""A decision as Claude Code's PreToolUse hook gives it."""

from __future__ import annotations

from stockade.permissions.decision import ASK

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from stockade.permissions.decision import Decision

_LONGEST = 9_000  # The client takes strings of up to 10,000 characters.


def output(decision: Decision, *, defer: bool = False) -> dict[str, Any]:
    """With `defer`, an ask is left to the client, which knows of approvals that we do not."""
    if defer and decision.decision == ASK:
        return {}
    source = f" ({decision.rule}; {decision.file})" if decision.rule else ""
    return {
        "hookSpecificOutput": {
            "hookEventName": "PreToolUse",
            "permissionDecision": decision.decision,
            "permissionDecisionReason": f"Stockade: {decision.reason}{source}"[:_LONGEST],
        }
    }
