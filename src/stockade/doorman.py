"""Starts the gateway when a command first uses the network, so that other commands pay nothing for it."""

from __future__ import annotations

import resource
import select

from stockade.linux import modes
from stockade.linux.loopback import command_at

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from stockade.channel import Channel
    from stockade.linux.launch import Launched
    from stockade.linux.loop import Loop
    from stockade.policy.model import Policy
    from stockade.policy.verdict import Denial


class Doorman:
    def __init__(self, policy: Policy, events: Channel) -> None:
        self._network = policy.network
        self._events = events
        self._more: dict[str, Any] = {}

    def files(self) -> dict[str, bytes]:
        """What clients need to trust inspection. Called once the supervisor is forked, which so has no key."""
        from stockade.gateway.authority import Authority

        authority = self._more["authority"] = Authority(self._network)
        return authority.files()

    def open(self, loop: Loop, sandbox: Launched) -> None:
        dns, proxy, direct, *forwards = sandbox.sockets
        doors = [*sandbox.sockets, sandbox.dial.fileno()]

        def report(source: str, denial: Denial) -> None:
            self._events.send(("denial", command_at(source), denial.as_dict()))

        def on_knock(happened: int) -> None:
            for fd in doors:
                loop.unwatch(fd)
            if happened & select.POLLHUP:  # The sandbox has ended.
                return
            from stockade.gateway import Gateway

            resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
            Gateway(
                self._network,
                proxy=proxy,
                direct=direct,
                dns=dns,
                dial=sandbox.dial,
                forwards=forwards,
                hosts_file=sandbox.mode == modes.GUARD,
                report=report,
                **self._more,
            ).start()

        for fd in doors:
            loop.watch(fd, on_knock)
