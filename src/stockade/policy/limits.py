"""How much time, memory and how many processes one command may use."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from stockade.policy.verdict import Rule


class Limits:
    """`timeout` is in seconds and `memory` in bytes. A limit that is not set is None, and so is its rule."""

    def __init__(
        self,
        *,
        timeout: float | None = None,
        memory: int | None = None,
        processes: int | None = None,
        timeout_rule: Rule | None = None,
        memory_rule: Rule | None = None,
        processes_rule: Rule | None = None,
    ) -> None:
        self.timeout = timeout
        self.memory = memory
        self.processes = processes
        self.timeout_rule = timeout_rule
        self.memory_rule = memory_rule
        self.processes_rule = processes_rule
