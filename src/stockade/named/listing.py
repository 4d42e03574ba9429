"""The named sandboxes that are alive."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from stockade import live
from stockade.named.client import request
from stockade.policy.errors import ConfinementError

if TYPE_CHECKING:
    from stockade.channel import Channel, Message

_PATIENCE_SECONDS = 30.0


def statuses(state: str) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []
    for name in live.names(state):
        if name != live.PANEL and (keeper := live.connect(state, name)):
            try:
                found += request(keeper, ("status",))[1:]
            finally:
                keeper.close()
    return found


def stop(state: str, name: str) -> list[str] | None:
    """Returns, once its processes have all gone, what to tell the user. None if there was no such sandbox."""
    keeper = live.connect(state, name)
    if keeper is None:
        live.names(state)  # Clears what a crash has left.
        return None
    try:
        return last_words(keeper, ("stop",))
    finally:
        keeper.close()


def last_words(keeper: Channel, message: Message) -> list[str]:
    """Send a message that ends the sandbox, and wait for its keeper to go."""
    reply = request(keeper, message)
    if not keeper.wait_for_end(_PATIENCE_SECONDS):
        raise ConfinementError("the sandbox has not ended yet; kill the process that `stockade ps` shows")
    return list(reply[1]) if reply else []
