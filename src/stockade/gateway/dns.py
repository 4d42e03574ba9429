"""The DNS stub. It answers from the policy alone: no query is ever forwarded or resolved."""

from __future__ import annotations

from dnslib import AAAA, CLASS, OPCODE, QTYPE, RCODE, RR, A, DNSError, DNSRecord

from stockade.gateway.stream import head_deadline
from stockade.policy.hosts import Host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from stockade.gateway.caller import Caller
    from stockade.gateway.stream import Stream

_TTL = 60


def serve(client: Stream, caller: Caller) -> None:
    """DNS over TCP, where each message follows its length (RFC 1035, section 4.2.2)."""
    while client.buffer or client.fill():
        deadline = head_deadline()
        reply = answer(client.read(int.from_bytes(client.read(2, deadline)), deadline), caller)
        if reply is None:
            return
        client.send(len(reply).to_bytes(2) + reply)


def answer(packet: bytes, caller: Caller) -> bytes | None:
    """The reply to a packet; None if it is not a query."""
    try:
        query = DNSRecord.parse(packet)
        if query.header.qr or len(query.questions) != 1:
            return None
        reply = query.reply()
        reply.header.tc = reply.header.ad = 0
        if query.header.opcode != OPCODE.QUERY or query.q.qclass != CLASS.IN:
            reply.header.rcode = RCODE.NOTIMP
        else:
            reply.header.rcode, data = _decide(_name(query.q.qname.label), query.q.qtype, caller)
            if data is not None:
                reply.add_answer(RR(query.q.qname, query.q.qtype, ttl=_TTL, rdata=data))
        return bytes(reply.pack())
    except (DNSError, RecursionError):  # Compression pointers can form a loop.
        return None


def _name(labels: Sequence[bytes]) -> Host | None:
    if any(b"." in label for label in labels):
        return None
    try:
        host = Host(b".".join(labels).decode("ascii"))
    except ValueError:
        return None
    return None if host.is_address else host


def _decide(name: Host | None, kind: int, caller: Caller) -> tuple[int, object]:
    if name is None:
        return RCODE.NXDOMAIN, None
    if name.is_local:  # The sandbox's own servers need these names too; the port decides at connect.
        return RCODE.NOERROR, {QTYPE.A: A("127.0.0.1"), QTYPE.AAAA: AAAA("::1")}.get(kind)
    verdict = caller.policy.reach(name, None)
    if not caller.may_pass(verdict):
        if kind in (QTYPE.A, QTYPE.AAAA):
            caller.refuse(name.text, verdict)
        return RCODE.NXDOMAIN, None
    if kind != QTYPE.A:
        return RCODE.NOERROR, None
    address = caller.stand_ins.assign(name)
    return (RCODE.NOERROR, A(address)) if address else (RCODE.SERVFAIL, None)
