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
    withheld = {
        name: verdict
        for name, verdict in policy.environment.withheld(given).items()
        if given[name] in own or not verdict.rule or verdict.rule.origin.scope != BUILT_IN
    }
    return {name: value for name, value in given.items() if name not in withheld}, withheld
