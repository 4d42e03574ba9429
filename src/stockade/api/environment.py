"""Which variables a command that Python starts may have."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from stockade.policy.model import Policy
from stockade.policy.verdict import BUILT_IN, Verdict


def screen(policy: Policy, env: Mapping[Any, Any]) -> tuple[dict[str, str], dict[str, Verdict]]:
    """What a command gets, and what is withheld from it."""
    given = {os.fsdecode(name): os.fsdecode(value) for name, value in env.items()}
    if any(not name or "=" in name or "\0" in name + value for name, value in given.items()):
        raise ValueError("illegal environment variable name, or embedded null byte")
    # A value that the caller supplies is meant for the command. A copy of os.environ is not.
    own = set(os.environ.values())
    shown, withheld = policy.environment.screen(given)
    for name, verdict in list(withheld.items()):
        if given[name] not in own and verdict.rule and verdict.rule.origin.scope == BUILT_IN:
            shown[name] = given[name]
            del withheld[name]
    return shown, withheld
