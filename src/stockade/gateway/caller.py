"""One command's dealings with the gateway. Every connection is judged here, whichever way it came in."""

from __future__ import annotations

import errno

from stockade.gateway import hosts_file, machine, upstream
from stockade.policy.hosts import LOCALHOST, Host
from stockade.policy.network import malformed
from stockade.policy.text import printable
from stockade.policy.verdict import Denial, Verdict

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from stockade.gateway.listeners import Listeners
    from stockade.gateway.stand_ins import StandIns
    from stockade.gateway.stream import Stream
    from stockade.gateway.workers import Workers
    from stockade.policy.network import NetworkPolicy

_SHOWN = 300  # Characters of a malformed host that a report repeats.


class Refused(OSError):
    """The policy said no, and that has been reported."""

    def __init__(self, denial: Denial) -> None:
        super().__init__(errno.EACCES, denial.reason)
        self.denial = denial


class Destination:
    """`address` is set if the command looked the name up itself. It may then have meant any of `aliases`."""

    __slots__ = ("address", "host", "names", "port")

    def __init__(
        self, host: Host, port: int, address: Host | None = None, aliases: Sequence[Host] = ()
    ) -> None:
        self.host = host
        self.port = port
        self.address = address
        self.names = [name.text for name in (host, *aliases)]

    def __str__(self) -> str:
        return self.host.with_port(self.port)

    @property
    def named(self) -> bool:
        """Whether the grant is for one name, at an address that may serve others too."""
        return not self.host.is_address and self.host.text != LOCALHOST


class Caller:
    """`source` and `program` say which command this is, for reports."""

    def __init__(
        self,
        policy: NetworkPolicy,
        stand_ins: StandIns,
        listeners: Listeners,
        workers: Workers,
        report: Callable[[str, Denial], None],
        source: str,
        program: str = "",
    ) -> None:
        self.policy = policy
        self.stand_ins = stand_ins
        self.workers = workers
        self._listeners = listeners
        self._report = report
        self._source = source
        self._program = program

    def refuse(self, target: str, verdict: Verdict) -> Refused:
        """Report a refusal, and return it to be raised. So the report comes before the client knows."""
        denial = Denial.of("connect", target, verdict, self._program)
        self.workers.attempt(lambda: self._report(self._source, denial))
        return Refused(denial)

    def destination(self, text: str, port: int) -> Destination:
        try:
            return Destination(self.stand_ins.meaning(text), port)
        except ValueError as error:
            raise self.refuse(f"{printable(text[:_SHOWN])}:{port}", malformed(error)) from None

    def named_in_hosts_file(self, destination: Destination) -> Destination:
        """Take an address that is not allowed as the allowed names that /etc/hosts gives it, if any."""
        address, port = destination.host, destination.port
        if not address.is_address or address.is_local or self.policy.reach(address, port).allowed:
            return destination
        names = [name for name in hosts_file.names_of(address) if self.policy.reach(name, port).allowed]
        return Destination(names[0], port, address, names[1:]) if names else destination

    def judge(self, destination: Destination) -> None:
        verdict = self.policy.reach(destination.host, destination.port)
        if not verdict.allowed:
            raise self.refuse(str(destination), verdict)

    def open(self, destination: Destination) -> Stream:
        """Connect, if the policy allows it. Raises Refused, or the OSError of the attempt."""
        self.judge(destination)
        # Whatever carries allowed traffic out, a company's proxy for one, belongs after this point.
        addresses = [destination.host.text] if destination.host.is_address else self._guarded(destination)
        if any(self._listeners.answer_at(address, destination.port) for address in addresses):
            raise self.refuse(str(destination), Verdict.deny("that is a port of Stockade's own gateway"))
        return upstream.connect(addresses, destination.port, self.workers)

    def _guarded(self, destination: Destination) -> list[str]:
        name, port = destination.host, destination.port
        verdicts = {}
        for address in [destination.address] if destination.address else upstream.resolve(name):
            own = not address.is_local and machine.has_address(address.text)
            verdicts[address.text] = self.policy.resolved(name, address, port, own=own)
        passed = [address for address, verdict in verdicts.items() if verdict.allowed]
        if not passed:
            raise self.refuse(str(destination), next(iter(verdicts.values())))
        return passed

    def require_name(self, destination: Destination, claimed: str, what: str) -> None:
        """Refuse unless `claimed`, the name that a client gave the server, is the one that was allowed."""
        try:
            if Host(claimed).text in destination.names:
                return
        except ValueError:
            pass
        reason = f"the {what} is {printable(claimed[:_SHOWN])}, not the host that was connected to"
        raise self.refuse(
            str(destination), Verdict.deny(reason, None, "connect to that host by its own name")
        )

    def refuse_unchecked(self, destination: Destination, what: str) -> Refused:
        """Refuse traffic in which the server's name cannot be checked."""
        fix = "allow the server's IP address and connect to that"
        return self.refuse(str(destination), Verdict.deny(f"cannot check the host name in {what}", None, fix))
