"""The hook's decision on one of Claude Code's tool calls."""

from __future__ import annotations

import os

from stockade.integrations.hook_protocol import output
from stockade.permissions.calls import HookCall
from stockade.permissions.decision import AUTO, DENY, Decision
from stockade.permissions.engine import Engine
from stockade.permissions.held import hold
from stockade.permissions.load import build_config
from stockade.permissions.rules import SHELLS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from stockade.policy.model import Policy
    from stockade.settings import Settings


def judge(call: HookCall, settings: Settings, policy: Callable[[], Policy], *, confined: bool) -> Decision:
    """Unless `confined` says that the shell prefix is in place, no command counts as sandboxed."""
    if confined and call.tool == "PowerShell":
        return Decision(DENY, "PowerShell commands would not be confined; use Bash")
    config = build_config(settings, sandbox=confined)
    decision = Engine(config).decide(call.tool, call.given, call.mode, call.cwd)
    if call.tool in SHELLS:
        return decision
    return hold(policy(), decision, call.tool, call.given, call.cwd or settings.places.cwd)


def answer(call: HookCall, decision: Decision) -> dict[str, Any]:
    """Where no rule speaks, the client asks by itself, and offers to remember the answer."""
    if call.tool in SHELLS:
        return output(decision, defer=decision.open and (decision.sandboxed or call.mode == AUTO))
    return output(decision, defer=decision.rule is None)


def project_of(call: HookCall) -> str | None:
    """The client names its project, which a `cd` does not move."""
    named = os.environ.get("CLAUDE_PROJECT_DIR", "")
    return named if named.startswith("/") else call.project()
