"""One plain HTTP request: checking the host that it names, and passing it on with its response."""

from __future__ import annotations

import select
import socket

import h11

from stockade.gateway.http_messages import Failure, Response, split_authority
from stockade.gateway.relay import relay
from stockade.gateway.stream import ready

TYPE_CHECKING = False
if TYPE_CHECKING:
    from stockade.gateway.caller import Caller, Destination
    from stockade.gateway.http_messages import Request
    from stockade.gateway.stream import Stream
    from stockade.gateway.workers import Task, Workers


class NoResponse(Failure):
    """The server closed the connection, or sent something other than HTTP."""


def hold_to_host(request: Request, authority: bytes | None, destination: Destination, caller: Caller) -> None:
    """Refuse a request for another host than `destination`. `authority` is from its URL, if it had one."""
    host = request.get(b"host")
    proper = destination.host.with_port(None if destination.port == 80 else destination.port).encode()
    if host is None:
        request.set_host(proper)
    if not destination.named:
        return
    for claim in {authority, host}:
        if claim is not None:
            name = split_authority(claim)[0]
            if caller.stand_ins.stands_for(name, destination.host):
                request.set_host(proper)
            else:
                caller.require_name(destination, name, "HTTP host")
    if request.tokens(b"upgrade") != [b"websocket"]:  # After h2c, say, requests could name any host.
        request.decline_upgrade()


class Exchange:
    """The request's body moves on a thread of its own, since a server may answer before it has it all."""

    def __init__(self, request: Request, client: Stream, upstream: Stream, workers: Workers) -> None:
        self._request = request
        self._client = client
        self._upstream = upstream
        self._workers = workers
        self._upload: Task | None = None
        self._upload_error: Exception | None = None

    def run(self) -> bool:
        """Whether the connection can take another request. Raises Failure only if nothing was answered."""
        client, upstream = self._client, self._upstream
        if self._request.buffered:
            self._send_request()
        else:
            self._upload = self._workers.spawn(self._send_request)
        upstream.before_read = self._watch_client
        try:
            response = self._send_response()
            if response.is_last and response.status != 101:
                client.end()
        except BaseException:
            self._stop_upload()
            raise
        finally:
            upstream.before_read = None
            if self._upload:
                self._upload.wait()
        if self._upload_error:
            client.linger()
            return False
        if response.status == 101:
            relay(client, upstream, self._workers)
            return False
        return not response.is_last

    def _send_request(self) -> None:
        try:
            self._request.send(self._upstream)
        except (OSError, h11.RemoteProtocolError) as error:
            self._upload_error = error
            self._upstream.end()

    def _stop_upload(self) -> None:
        if self._upload and not self._upload.done:
            self._upstream.end()
            self._client.stop_reading()

    def _send_response(self) -> Response:
        while True:
            try:
                response = Response(self._upstream, self._request)
            except (OSError, h11.RemoteProtocolError):
                if isinstance(self._upload_error, h11.RemoteProtocolError):
                    raise Failure(400, "the request's body is malformed") from None
                raise NoResponse(502, "the server gave no valid HTTP response") from None
            try:
                response.send(self._client)
            except (OSError, h11.RemoteProtocolError):
                self._client.abort()
                raise ConnectionAbortedError("the response was cut short") from None
            if response.status >= 200 or response.status == 101:
                return response

    def _watch_client(self) -> None:
        """Wait for the server, and tell it if the client hangs up meanwhile."""
        client, upstream = self._client, self._upstream
        hung_up = getattr(select, "POLLRDHUP", select.POLLIN)  # On macOS, any byte ends the watch.
        if upstream.fd in ready({upstream.fd: select.POLLIN, client.fd: hung_up}):
            return
        upstream.before_read = None
        sent_all = not client.buffer and (self._upload is None or self._upload.done)
        if sent_all and not client.quiet() and not client.socket.recv(1, socket.MSG_PEEK):
            upstream.end()
