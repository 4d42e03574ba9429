"""Starts the gateway when a command first uses the network, so that other commands pay nothing for it."""

from __future__ import annotations

import resource
import select

from stockade.linux import modes
from stockade.linux.loopback import command_at

TYPE_CHECKING = False
if TYPE_CHECKING:
    from stockade.channel import Channel
    from stockade.linux.launch import Launched
    from stockade.linux.loop import Loop
    from stockade.policy.network import NetworkPolicy
    from stockade.policy.verdict import Denial


def await_network(loop: Loop, policy: NetworkPolicy, sandbox: Launched, events: Channel) -> None:
    dns, proxy, direct, *forwards = sandbox.sockets
    doors = [*sandbox.sockets, sandbox.dial.fileno()]

    def report(source: str, denial: Denial) -> None:
        events.send(("denial", command_at(source), denial.as_dict()))

    def on_knock(happened: int) -> None:
        for fd in doors:
            loop.unwatch(fd)
        if happened & select.POLLHUP:  # The sandbox has ended.
            return
        from stockade.gateway import Gateway

        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        Gateway(
            policy,
            proxy=proxy,
            direct=direct,
            dns=dns,
            dial=sandbox.dial,
            forwards=forwards,
            hosts_file=sandbox.mode == modes.GUARD,
            report=report,
        ).start()

    for fd in doors:
        loop.watch(fd, on_knock)
