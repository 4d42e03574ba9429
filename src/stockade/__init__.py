"""Run commands with their files, network and credentials confined by the operating system."""

__version__ = "0.1.0"

TYPE_CHECKING = False
if TYPE_CHECKING:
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


def __getattr__(name: str) -> object:
    """Load the API on first use: the command line passes through here too, and must start quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'stockade' has no attribute {name!r}")
    from stockade import api

    return getattr(api, name)
