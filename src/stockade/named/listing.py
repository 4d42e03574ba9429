"""The named sandboxes that are alive."""

from __future__ import annotations

from typing import Any

from stockade import live
from stockade.named.client import request
from stockade.policy.errors import ConfinementError

_STOP_SECONDS = 30.0


def statuses(state: str) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []
    for name in live.names(state):
        if name != live.PANEL and (keeper := live.connect(state, name)):
            try:
                found += request(keeper, ("status",))[1:]
            finally:
                keeper.close()
    return found


def stop(state: str, name: str) -> bool:
    """Returns once its processes have all gone. False if there was no such sandbox."""
    keeper = live.connect(state, name)
    if keeper is None:
        live.names(state)  # Clears what a crash has left.
        return False
    try:
        request(keeper, ("stop",))
        if not keeper.wait_for_end(_STOP_SECONDS):
            raise ConfinementError(f"the sandbox {name} has not ended yet; kill the process that `ps` shows")
    finally:
        keeper.close()
    return True
