"""A running sandbox as the host program holds it: the helper process, spare runners, and refusals."""

from __future__ import annotations

import os
import pickle
import select
import subprocess
import sys
import threading
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import stockade
from stockade import imports
from stockade.api.environment import screen
from stockade.channel import Channel
from stockade.linux import kernel, landlock, modes
from stockade.linux.owner import ENDED, OutOfDateError, Owner, Runner
from stockade.policy.errors import ConfinementError
from stockade.policy.model import Policy
from stockade.policy.verdict import Denial, Verdict
from stockade.record.denials import Denials

_SPARE_RUNNERS = 4
# Only the package itself comes from its folder, where a command may be able to add modules.
_BOOTSTRAP = (
    "import sys; sys.path.append(sys.argv[1]); import stockade; sys.path.pop(); "
    "from stockade.helper import main; main(*map(int, sys.argv[2:]))"
)


class Session:
    def __init__(self, policy: Policy, engine: str = "auto") -> None:
        self.policy = policy
        self._creator = os.getpid()
        self._closed = False
        self._lock = threading.Lock()
        self._spare: list[Runner] = []
        self._logs: weakref.WeakValueDictionary[int, Denials] = weakref.WeakValueDictionary()
        self._inherited: tuple[object, dict[str, str], dict[str, Verdict]] = (None, {}, {})
        control, their_control = Channel.pair()
        self._events, their_events = Channel.pair()
        self.owner = Owner(control)
        fds = (their_control.fileno(), their_events.fileno(), kernel.pidfd_open(self._creator))
        folder = os.path.dirname(os.path.dirname(stockade.__file__))
        try:
            self._helper = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _BOOTSTRAP, folder, *map(str, fds)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                cwd="/",
                pass_fds=fds,
                start_new_session=True,
            )
        finally:
            their_control.close()
            their_events.close()
            os.close(fds[2])
        self._reader = threading.Thread(target=self._read_events, name="stockade", daemon=True)
        self._reader.start()
        try:
            control.send(
                (
                    [*map(str, imports.search_path())],
                    pickle.dumps(policy),
                    dict(os.environ),
                    engine,
                    landlock.abi(),
                )
            )
            self.owner.await_ready()
        except BaseException:
            self.close()
            raise
        self.engine = self.owner.mode
        self.passed_over = self.owner.passed_over
        self.limits = modes.LIMITS[self.engine]

    def close(self) -> None:
        if os.getpid() != self._creator:
            return  # A forked copy of the host program is leaving.
        with self._lock:
            if self._closed:
                return
            self._closed = True
        self.owner.close()
        self._helper.wait()
        self._events.shut_down()
        if self._reader is not threading.current_thread():
            self._reader.join()
        with self._lock:
            self._events.close()
            while self._spare:
                self._spare.pop().channel.close()

    def _read_events(self) -> None:
        """Keeps the channel from filling up, which would stall the broker."""
        poll = select.poll()
        poll.register(self._events, select.POLLIN)
        while poll.poll() and self.take_events():
            pass

    def take_events(self) -> bool:
        """File the refusals that have arrived. False once no more can."""
        with self._lock:
            while self._events.fileno() >= 0:
                try:
                    message, _ = self._events.receive(wait=False)
                except BlockingIOError:
                    return True
                if not message:
                    break
                if message[0] == "crashed":
                    print(f"stockade: the supervisor failed, which is a bug: {message[1]}", file=sys.stderr)
                    continue
                number = message[1]
                for log in [self._logs.get(number)] if number else list(self._logs.values()):
                    if log is not None:
                        log.add(Denial(**message[2]))
        return False

    def denials(self, log: Denials) -> list[Denial]:
        self.take_events()
        with self._lock:
            return log.all()

    def environment(self, env: Mapping[Any, Any] | None) -> tuple[dict[str, str], dict[str, Verdict]]:
        """What a command gets, and what is withheld from it."""
        if env is not None:
            return screen(self.policy, env)
        snapshot = os.environ._data  # type: ignore[attr-defined]  # Far quicker to compare than os.environ.
        inherited = self._inherited
        if snapshot != inherited[0]:
            inherited = self._inherited = (snapshot.copy(), *screen(self.policy, os.environ))
        return inherited[1], inherited[2]

    def start(
        self,
        program: bytes,
        argv: Sequence[bytes],
        env: Mapping[Any, Any] | None,
        cwd: str,
        fds: Mapping[int, int],
        umask: int,
        group: str,
    ) -> tuple[Runner, int, Denials]:
        """The runner that has started the command, the command's pidfd, and its refusals."""
        environment, withheld = self.environment(env)
        log = Denials(self.policy, argv, cwd, withheld, hears_reads=self.owner.hears_reads)
        while True:
            with self._lock:
                if self._closed or os.getpid() != self._creator:
                    raise ConfinementError("this sandbox is closed, or belongs to the process that opened it")
                self.owner.refresh()
                spare = self._spare.pop() if self._spare else None
            runner = spare or self.owner.new_runner()
            with self._lock:
                self._logs[runner.number] = log
            try:
                runner.request(program, argv, environment, cwd, fds, umask=umask, group=group)
                return runner, runner.started(), log
            except OutOfDateError:
                runner.channel.close()
                if spare is None:
                    raise ConfinementError(ENDED) from None
            except (OSError, ValueError):
                self.release(runner)
                raise
            except BaseException:
                self.owner.kill(runner)
                runner.channel.close()
                raise

    def release(self, runner: Runner) -> None:
        """Take back a runner whose command has left nothing running."""
        self.take_events()
        with self._lock:
            self._logs.pop(runner.number, None)
            if not self._closed and len(self._spare) < _SPARE_RUNNERS:
                self._spare.append(runner)
                return
        runner.channel.close()
