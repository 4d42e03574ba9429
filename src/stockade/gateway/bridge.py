"""Publishes a server: each client of a listener is relayed, unjudged, to a socket that the owner makes."""

from __future__ import annotations

import os
import threading

from stockade.gateway.relay import relay
from stockade.gateway.stream import Stream

TYPE_CHECKING = False
if TYPE_CHECKING:
    import socket
    from collections.abc import Callable

    from stockade.gateway.workers import Task, Workers


class Bridge:
    def __init__(
        self, listener: socket.socket, connect: Callable[[], socket.socket], workers: Workers
    ) -> None:
        self._listener = listener
        self._connect = connect
        self._workers = workers
        self._stopping = threading.Lock()
        self._watcher: Task | None = None
        self._stop, self._stopper = os.pipe()

    def start(self, watch: Callable[[int], None]) -> None:
        """`watch` takes clients until the descriptor that it is given becomes readable."""
        self._watcher = self._workers.spawn(lambda: watch(self._stop))

    def serve(self, client: Stream) -> None:
        try:
            server = Stream(self._connect(), self._workers)
        except OSError:
            client.abort()
            return
        with server:
            relay(client, server, self._workers)

    def stop(self) -> None:
        """Close the listener. Open connections go on. May be called more than once."""
        with self._stopping:
            if self._watcher is not None:
                os.write(self._stopper, b"\0")
                self._watcher.wait()
                self._watcher = None
                os.close(self._stop)
                os.close(self._stopper)
                self._listener.close()
