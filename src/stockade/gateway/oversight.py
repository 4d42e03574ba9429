"""What all of a gateway's connections share: the policy in force, a person to ask, and who is told."""

from __future__ import annotations

import threading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from stockade.gateway.stream import Stream
    from stockade.policy.network import NetworkPolicy
    from stockade.policy.verdict import Denial, Verdict


class Oversight:
    def __init__(
        self,
        policy: NetworkPolicy,
        report: Callable[[str, Denial], None],
        ask: Callable[[str, Denial], bool] | None,
        may_ask: Callable[[], bool] | None,
        connected: Callable[[str, str, str], None] | None,
    ) -> None:
        self.policy = policy
        self.report = report
        self.connected = connected
        self._ask = ask
        self._may_ask = may_ask
        self._lock = threading.Lock()
        self._reviews: dict[Stream, Callable[[], object]] = {}

    def would_ask(self, verdict: Verdict) -> bool:
        return verdict.askable and self._ask is not None and (self._may_ask is None or self._may_ask())

    def approves(self, source: str, question: Denial) -> bool:
        """Blocks while a person answers."""
        return self._ask is not None and self._ask(source, question)

    def watch(self, upstream: Stream, review: Callable[[], object]) -> None:
        """Call `review` after each change of policy, until `upstream` closes."""
        upstream.on_close = lambda: self._forget(upstream)
        with self._lock:
            self._reviews[upstream] = review

    def _forget(self, upstream: Stream) -> None:
        with self._lock:
            self._reviews.pop(upstream, None)

    def update(self, policy: NetworkPolicy) -> None:
        with self._lock:
            self.policy = policy
            reviews = list(self._reviews.values())
        for review in reviews:
            review()
