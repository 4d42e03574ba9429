"""The audit log of a permission engine that has no sandbox of its own."""

from __future__ import annotations

from stockade.record.audit.writer import Log
from stockade.settings.entries import DENY_ENV, MASK_ENV

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from stockade.settings import Settings


def decision_log(settings: Settings, warn: Callable[[str], object]) -> Log:
    places = settings.places
    log = Log(places.state, places.cwd, "", warn)
    log.scrubber.learn(places.environ, names=[entry.text for entry in settings.all(DENY_ENV, MASK_ENV)])
    log.enabled = settings.first("sandbox.log") is not False
    return log
