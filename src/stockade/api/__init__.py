"""The Python interface."""

from stockade.api.process import CompletedProcess, Popen
from stockade.api.sandbox import Sandbox
from stockade.policy.errors import ConfinementError, SettingsError, StockadeError
from stockade.policy.verdict import Denial

__all__ = [
    "CompletedProcess",
    "ConfinementError",
    "Denial",
    "Popen",
    "Sandbox",
    "SettingsError",
    "StockadeError",
]
