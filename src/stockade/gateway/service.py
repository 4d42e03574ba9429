"""The life of a gateway: a thread for each way in, and one more for each connection."""

from __future__ import annotations

import errno
import os
import select
import socket
import threading
import time
from functools import partial

from stockade.gateway import command_socket, socks
from stockade.gateway.caller import Caller
from stockade.gateway.direct import Dial, Switchboard
from stockade.gateway.stand_ins import StandIns
from stockade.gateway.stream import Stream, head_deadline, ready
from stockade.gateway.workers import Task, Workers
from stockade.policy import addresses

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from stockade.channel import Channel, Message
    from stockade.policy.network import NetworkPolicy
    from stockade.policy.verdict import Denial

MAX_CONNECTIONS = 4096
_MAX_QUERY = 4096
_PAUSE_SECONDS = 0.01
_CLOSE_SECONDS = 1.0


class Gateway:
    """Takes over the three descriptors and the channel, and closes them in `close`.

    `report` is called on the gateway's threads, before the client learns of the refusal.
    """

    def __init__(
        self,
        policy: NetworkPolicy,
        *,
        proxy: int,
        direct: int,
        dns: int,
        dial: Channel,
        report: Callable[[str, Denial], None],
    ) -> None:
        self._workers = Workers()
        self._caller = partial(Caller, policy, StandIns(), self._workers, report)
        self._proxy, self._direct, self._dns = (socket.socket(fileno=fd) for fd in (proxy, direct, dns))
        for sock in (self._proxy, self._direct, self._dns):
            sock.setblocking(False)
        self._dial = dial
        self._switchboard = Switchboard(self._direct)
        self._slots = threading.Semaphore(MAX_CONNECTIONS)
        self._stop = os.eventfd(0)
        self._watchers: list[Task] = []
        self._closing = threading.Lock()
        self._reply_lock = threading.Lock()

    def start(self) -> None:
        for listener in (self._proxy, self._direct):
            listener.listen(MAX_CONNECTIONS)
            _stop_pacing(listener)
        for fd, take in (
            (self._direct.fileno(), self._switchboard.accept),
            (self._dial.fileno(), self._take_dial),
            (self._proxy.fileno(), self._take_client),
            (self._dns.fileno(), self._take_query),
        ):
            self._watchers.append(self._workers.spawn(partial(self._watch, fd, take)))

    def close(self) -> None:
        """Stop listening and end every connection. May be called more than once."""
        if not self._closing.acquire(blocking=False):
            return
        os.eventfd_write(self._stop, 1)
        self._workers.close()
        # A watcher stuck in `report` keeps its descriptors, whose numbers must not be reused under it.
        if all(watcher.wait(_CLOSE_SECONDS) for watcher in self._watchers):
            os.close(self._stop)
            for sock in (self._proxy, self._direct, self._dns):
                sock.close()
            with self._reply_lock:
                self._dial.close()

    def _watch(self, fd: int, take: Callable[[], None]) -> None:
        while self._stop not in ready({fd: select.POLLIN, self._stop: select.POLLIN}):
            try:
                take()
            except EOFError:
                return
            except OSError:
                time.sleep(_PAUSE_SECONDS)  # Out of descriptors, most likely, and still readable.
            except Exception as error:
                self._workers.crashed(error)

    def _admit(self, serve: Callable[[], None]) -> bool:
        """Serve one connection on a thread of its own, if there is room."""

        def run() -> None:
            try:
                serve()
            finally:
                self._slots.release()

        if not self._slots.acquire(blocking=False):
            return False
        try:
            self._workers.spawn(run)
        except OSError:
            self._slots.release()
            return False
        return True

    def _take_query(self) -> None:
        packet, peer = self._dns.recvfrom(_MAX_QUERY)
        from stockade.gateway import dns

        reply = dns.answer(packet, self._caller(_source(peer[0])))
        if reply is not None:
            self._dns.sendto(reply, peer)

    def _take_client(self) -> None:
        sock, peer = self._proxy.accept()
        if not self._admit(partial(self._serve_client, sock, peer[0])):
            sock.close()

    def _serve_client(self, sock: socket.socket, peer: str) -> None:
        caller = self._caller(_source(peer))
        with Stream(sock, self._workers) as client:
            if client.peek(1, head_deadline())[0] == socks.VERSION:
                socks.serve(client, caller)
            else:
                from stockade.gateway import http_proxy

                http_proxy.serve(client, caller)

    def _take_dial(self) -> None:
        message, fds = self._dial.receive(wait=False)
        if not message:
            raise EOFError
        # The kernel leaves the descriptor out when this process has no room for it.
        if len(fds) != 1 or not self._admit(partial(self._serve_dial, message, fds[0])):
            for fd in fds:
                os.close(fd)
            self._reply(message[0], errno.ENOBUFS)

    def _serve_dial(self, message: Message, fd: int) -> None:
        serial, source, program, address, blocking = message
        sock: socket.socket | None = None
        answered = False

        def answer(code: int = 0) -> None:
            nonlocal answered
            if not answered:
                answered = True
                # First, or the command could close its socket and ours would keep the connection open.
                if sock is None:
                    os.close(fd)
                else:
                    sock.close()
                self._reply(serial, code)

        try:
            sock = command_socket.borrow(fd)
            caller = self._caller(source, program)
            if isinstance(address, str):
                command_socket.connect_unix(sock, address, caller)
                answer()
            else:
                Dial(address, caller).serve(sock, self._switchboard, answer, blocking=blocking)
        except OSError as error:
            answer(error.errno or errno.ECONNABORTED)
        finally:
            answer(errno.EIO)  # The command waits for an answer, whatever went wrong.

    def _reply(self, serial: int, code: int) -> None:
        with self._reply_lock:
            self._dial.send((serial, code))


def _stop_pacing(listener: socket.socket) -> None:
    """Where BBR is the default, it paces even the loopback, and halves the speed of a download."""
    try:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
    except OSError:
        pass


def _source(peer: str) -> str:
    return addresses.parse(peer) or peer
