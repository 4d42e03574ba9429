"""`Permissions`, the engine for Python programs."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from stockade.permissions import launch
from stockade.permissions.decision import Decision, mode_named
from stockade.permissions.engine import Engine
from stockade.permissions.load import build_config
from stockade.settings import load_settings

if TYPE_CHECKING:
    from stockade.permissions.auto import Classifier

Given = str | os.PathLike[str] | Mapping[str, Any]


class Permissions:
    """Decides tool calls for an agent in `cwd`. Settings are read once. Safe to use from many threads.

    `settings` and `trust` are as for `Sandbox`. `mode` replaces `permissions.defaultMode`. `sandbox` replaces
    `sandbox.enabled`: pass true if you run the commands in a sandbox. `classifier` answers in auto mode.
    With `interactive` false nobody can be asked, so every ask is a deny.
    """

    def __init__(
        self,
        cwd: str | os.PathLike[str] | None = None,
        settings: Given | Sequence[Given] | None = None,
        *,
        trust: bool = False,
        mode: str | None = None,
        sandbox: bool | None = None,
        classifier: Classifier | None = None,
        interactive: bool = True,
    ) -> None:
        given = [settings] if isinstance(settings, str | os.PathLike | Mapping) else settings or []
        folder = os.path.abspath(os.curdir if cwd is None else cwd)
        loaded = load_settings(cwd=folder, environ=os.environ, settings=given, trust=trust)
        config = build_config(loaded, cwd_as_given=folder, sandbox=sandbox)
        if mode is not None:
            config.mode = mode_named(mode)
        for notice in loaded.notices:
            warnings.warn(f"stockade: {notice}", stacklevel=2)
        self._engine = Engine(config, classifier, interactive=interactive)

    def check(
        self,
        tool_name: str,
        tool_input: Mapping[str, Any],
        *,
        mode: str | None = None,
        cwd: str | os.PathLike[str] | None = None,
        messages: Iterable[Mapping[str, Any]] = (),
    ) -> Decision:
        """Decide one call. Raises CallError if the call or the mode is malformed.

        `cwd` is where the agent's shell is now; it moves no rule. `messages` is the conversation, in the form
        of Anthropic's Messages API. The classifier gets only the user's text and the tool calls in it.
        """
        folder = None if cwd is None else os.path.join(self._engine.config.cwd, cwd)
        return self._engine.decide(tool_name, tool_input, mode, folder, messages)

    def require_startable(self, mode: str | None = None, *, confined: bool = False) -> None:
        """Raises StockadeError if an agent must not start in this mode. Call it before starting one.

        Pass `confined` only if you are about to put the whole agent in a sandbox.
        """
        launch.require_startable(self._engine.config, mode, confined=confined)
