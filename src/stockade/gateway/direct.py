"""Clients with no proxy settings: the broker lends us their socket in the middle of `connect`.

The socket can reach only the sandbox's loopback, so it is connected to a listener of ours there, and the
accepted end is relayed to the real server.
"""

from __future__ import annotations

import errno
import os
import socket
import threading

from stockade.gateway import command_socket, machine, tunnel
from stockade.gateway.stream import Stream
from stockade.gateway.workers import Task
from stockade.policy import addresses

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from stockade.gateway.caller import Caller
    from stockade.gateway.destination import Destination

HOLD_SECONDS = 0.1  # The longest that a non-blocking caller, and so its event loop, waits for a server.
_ACCEPT_SECONDS = 10.0


class _Expected:
    def __init__(self) -> None:
        self.accepted: socket.socket | None = None
        self.arrived = threading.Lock()
        self.arrived.acquire()


class Switchboard:
    """Pairs what the listener accepts with the sockets that we are connecting to it."""

    def __init__(self, listener: socket.socket) -> None:
        self._listener = listener
        self._port = listener.getsockname()[1]
        self._lock = threading.Lock()
        self._expected: dict[socket.socket, _Expected] = {}

    def far_end(self, sock: socket.socket) -> socket.socket:
        """Connect a command's socket to the listener, and return the accepted end."""
        _require_unconnected(sock)
        expected = _Expected()
        with self._lock:
            self._expected[sock] = expected
        try:
            failure = sock.connect_ex((command_socket.loopback_for(sock), self._port))
            if failure in (0, errno.EINPROGRESS):
                expected.arrived.acquire(timeout=_ACCEPT_SECONDS)
                failure = errno.ETIMEDOUT
        finally:
            with self._lock:
                self._expected.pop(sock, None)
        if expected.accepted is None:
            raise OSError(failure, os.strerror(failure))
        return expected.accepted

    def accept(self) -> None:
        """Take one connection. Commands can reach the listener too, so both its ends must be as expected."""
        accepted, peer = self._listener.accept()
        ends = _end(peer), _end(accepted.getsockname())
        with self._lock:
            for sock in self._expected:
                if _ends(sock) == ends:
                    expected = self._expected.pop(sock)
                    expected.accepted = accepted
                    expected.arrived.release()
                    return
        accepted.close()


def _end(address: Any) -> tuple[str | None, int]:
    return addresses.parse(address[0]), address[1]


def _ends(sock: socket.socket) -> tuple[object, object] | None:
    try:
        return _end(sock.getsockname()), _end(sock.getpeername())
    except OSError:
        return None


def _require_unconnected(sock: socket.socket) -> None:
    if _ends(sock) is not None:
        raise OSError(errno.EISCONN, "already connected")


class Dial:
    """One `connect` to a TCP address."""

    def __init__(self, destination: Destination, caller: Caller) -> None:
        self._caller = caller
        self._destination = destination
        self._opening: Task | None = None
        self._upstream: Stream | None = None
        self._error = OSError(errno.EIO, "the gateway failed")

    def serve(
        self, sock: socket.socket, switchboard: Switchboard, succeed: Callable[[], None], *, blocking: bool
    ) -> None:
        """Call `succeed` once the socket is connected, then relay. Before that, raises connect's error."""
        _require_unconnected(sock)
        self._judge()
        try:
            if blocking:
                self._open()
            else:
                self._opening = self._caller.workers.spawn(self._open)
            if (self._opening is None or self._opening.wait(HOLD_SECONDS)) and self._upstream is None:
                raise self._error
            with Stream(switchboard.far_end(sock), self._caller.workers) as client:
                self._caller.client = client
                succeed()
                if upstream := self._opened():
                    tunnel.carry(client, upstream, self._destination, self._caller)
                else:
                    client.abort()
        finally:
            if self._opening and not self._opening.done:
                self._caller.workers.spawn(self._close)  # The caller's answer must not wait for the server.
            else:
                self._close()

    def _judge(self) -> None:
        """Refuse what needs no waiting. A person is asked later, as part of connecting."""
        destination = self._destination
        verdict = self._caller.policy.reach(destination.host, destination.port)
        if self._caller.may_pass(verdict):
            return
        if not destination.host.is_local:
            raise self._caller.refuse(str(destination), verdict)
        # Polling for one's own server to start is ordinary, and no refusal.
        if machine.listens_on_loopback(destination.port):
            self._caller.refuse(str(destination), verdict)
        raise OSError(errno.ECONNREFUSED, verdict.reason)

    def _open(self) -> None:
        try:
            self._upstream = self._caller.open(self._destination)
        except OSError as error:
            self._error = error

    def _opened(self) -> Stream | None:
        if self._opening:
            self._opening.wait()
        return self._upstream

    def _close(self) -> None:
        if upstream := self._opened():
            upstream.close()
