"""The HTTP proxy. Most clients send one CONNECT, and that needs no HTTP parser to be loaded."""

from __future__ import annotations

from stockade.gateway import tunnel
from stockade.gateway.caller import Refused
from stockade.gateway.http_errors import Failure, error_response
from stockade.gateway.http_target import reach, split_authority

TYPE_CHECKING = False
if TYPE_CHECKING:
    from stockade.gateway.caller import Caller
    from stockade.gateway.login import Login
    from stockade.gateway.stream import Stream


def serve(client: Stream, caller: Caller, login: Login) -> None:
    try:
        target = None if login.required else _take_usual_connect(client)
        if target is None:
            from stockade.gateway import http_forward

            target = http_forward.forward_all(client, caller, login)
        if target is None:
            return
        host, port = split_authority(target)
        if port is None:
            raise Failure(400, "CONNECT needs a host and a port")
        destination = caller.destination(host, port)
        upstream = reach(destination, caller)
    except (Refused, Failure) as error:
        client.dismiss(error_response(error))
        return
    with upstream:
        client.send(b"HTTP/1.1 200 Connection established\r\n\r\n")
        tunnel.carry(client, upstream, destination, caller)


def _take_usual_connect(client: Stream) -> bytes | None:
    """The target of a CONNECT that has arrived whole. Its fields reach no server, so they are not read."""
    head, ended, rest = client.buffer.partition(b"\r\n\r\n")
    if ended and head.count(b"\n") == head.count(b"\r\n"):
        match head.partition(b"\r\n")[0].split(b" "):
            case [b"CONNECT", target, b"HTTP/1.0" | b"HTTP/1.1"]:
                client.buffer = rest
                return target
    return None
