"""A connection that has been allowed, from its first byte on.

One address may serve many names, so on a connection to a name the client must not ask the server for
another. TLS and plain HTTP say which name they want; other protocols pass.
"""

from __future__ import annotations

from stockade.gateway import client_hello, sniff
from stockade.gateway.caller import Refused
from stockade.gateway.relay import pump, relay
from stockade.gateway.stream import first_to_speak

TYPE_CHECKING = False
if TYPE_CHECKING:
    from stockade.gateway.caller import Caller, Destination
    from stockade.gateway.stream import Stream
    from stockade.gateway.workers import Task


def carry(client: Stream, upstream: Stream, destination: Destination, caller: Caller) -> None:
    if destination.named:
        _Tunnel(client, upstream, destination, caller).run()
    else:
        relay(client, upstream, caller.workers)


class _Tunnel:
    def __init__(self, client: Stream, upstream: Stream, destination: Destination, caller: Caller) -> None:
        self._client = client
        self._upstream = upstream
        self._destination = destination
        self._caller = caller
        self._replies: Task | None = None

    def run(self) -> None:
        try:
            self._carry()
        except BaseException:
            if self._replies:
                self._client.abort()
                self._upstream.abort()
            raise
        finally:
            if self._replies:
                self._replies.wait()

    def _carry(self) -> None:
        client, upstream = self._client, self._upstream
        self._await_client()
        if client.buffer or client.fill():
            if client_hello.begins(client):
                self._check_tls()  # Inspection would take the two streams over from here.
            elif self._speaks_http():
                from stockade.gateway import http_tunnel

                serve = http_tunnel.serve_requests_only if self._replies else http_tunnel.serve
                serve(client, upstream, self._destination, self._caller)
                return
        if self._replies:
            pump(client, upstream)
        else:
            relay(client, upstream, self._caller.workers)

    def _await_client(self) -> None:
        """Wait for the client. If the server speaks first, its bytes flow from then on."""
        client, upstream = self._client, self._upstream
        if not self._replies and first_to_speak(client, upstream) is upstream:
            self._replies = self._caller.workers.spawn(lambda: pump(upstream, client))

    def _speaks_http(self) -> bool:
        try:
            return sniff.speaks_http(self._client, self._upstream, self._await_client)
        except sniff.Unclear:
            what = "an HTTP request whose first line is too slow or too long"
            raise self._caller.refuse_unchecked(self._destination, what) from None

    def _check_tls(self) -> None:
        try:
            name = self._server_name()
            if name is not None:
                self._caller.require_name(self._destination, name, "TLS server name")
            elif all("." in each for each in self._destination.names):  # Java sends no dotless name.
                raise self._caller.refuse_unchecked(self._destination, "a TLS handshake that names no server")
        except Refused:
            self._client.dismiss(client_hello.ACCESS_DENIED)
            raise

    def _server_name(self) -> str | None:
        try:
            return client_hello.server_name(client_hello.peek(self._client))
        except (ValueError, TimeoutError):
            what = "a malformed, oversized or slow TLS handshake"
            raise self._caller.refuse_unchecked(self._destination, what) from None
