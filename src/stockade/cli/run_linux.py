"""`stockade run` on Linux: this process is the launcher."""

from __future__ import annotations

import _signal
import gc
import os

from stockade.channel import Channel
from stockade.cli import CANNOT_CONFINE, job, say
from stockade.cli.reporter import Reporter, not_started
from stockade.doorman import Doorman
from stockade.linux import kernel, landlock, signals
from stockade.linux.launch import launch
from stockade.linux.loop import Loop
from stockade.linux.owner import OutOfDateError, Owner
from stockade.policy.errors import ConfinementError
from stockade.policy.text import printable
from stockade.policy.verdict import Denial
from stockade.record.denials import Denials

TYPE_CHECKING = False
if TYPE_CHECKING:
    from stockade.policy.model import Policy


def run(policy: Policy, argv: list[bytes], standard: list[int], reporter: Reporter, engine: str) -> int:
    """`standard` are the standard descriptors that are open."""
    status = _Run(policy, argv, reporter).to_the_end(standard, engine)
    if status < 0:
        kernel.prctl(kernel.PR_SET_DUMPABLE, 0)  # The command has left its own core, if any.
        job.raise_on_self(-status)
        return 128 - status
    return status


def _original_environment() -> dict[str, str]:
    """As the launcher was given it: Python adds LC_CTYPE to its own in the C locale."""
    try:
        with open("/proc/self/environ", "rb", buffering=0) as file:
            entries = os.fsdecode(file.readall()).split("\0")
    except OSError:
        return dict(os.environ)
    return {
        name: value for name, equals, value in (each.partition("=") for each in entries) if name and equals
    }


class _Run:
    def __init__(self, policy: Policy, argv: list[bytes], reporter: Reporter) -> None:
        self._policy = policy
        self._argv = argv
        self._reporter = reporter
        self._loop = Loop()
        self._status: int | None = None
        self._crash = ""

    def to_the_end(self, standard: list[int], engine: str) -> int:
        """The command's exit status, or minus the signal that killed it."""
        policy = self._policy
        environ = _original_environment()
        terminal = job.controlling_terminal()
        blocked = signals.block(job.FORWARDED)
        control, theirs = Channel.pair()
        self._events, reports = Channel.pair()
        owner = Owner(control)
        runner = owner.new_runner()  # Ordered ahead, so that it is the supervisor's first act.
        door = Doorman(policy, reports)
        sandbox = launch(
            policy,
            environ,
            (theirs, reports),
            engine,
            abi=landlock.abi(),
            terminal=job.terminal_name(),
            outputs=(1, 2),
            own_session=terminal is None,
            provide=door.files,
        )
        theirs.close()
        try:
            shown, withheld = policy.environment.screen(environ)
            fds = {fd: fd for fd in standard}
            runner.request(self._argv[0], self._argv, shown, policy.cwd, fds, group="job", blocked=blocked)
            owner.await_ready()
            self._reporter.denials = Denials(
                policy, self._argv, policy.cwd, withheld, hears_reads=owner.hears_reads
            )
            door.open(self._loop, sandbox)
            self._loop.watch(self._events.fileno(), lambda _: self._take_events())
            self._loop.watch(control.fileno(), lambda _: self._on_killed())  # It says nothing more.
            status = self._follow(runner.started(), runner.channel, terminal)
        except OutOfDateError:
            raise ConfinementError(
                "cannot confine: the sandbox ended before the command could start"
            ) from None
        except OSError as error:
            status = self._not_started(error)
        finally:
            sandbox.end()
        self._take_events()
        if self._crash:
            say(self._crash)
        self._reporter.finish(status)
        return status

    def _on_killed(self) -> None:
        if self._status is None:
            self._crash = "a process of the sandbox itself was killed, so the command was too"
            self._status = -_signal.SIGKILL

    def _not_started(self, error: OSError) -> int:
        program = os.fsdecode(self._argv[0])
        if error.filename != program:
            say(printable(f"cannot enter {error.filename} in the sandbox: {error.strerror}"))
            return CANNOT_CONFINE
        return not_started(program, error)

    def _follow(self, pidfd: int, runner: Channel, terminal: int | None) -> int:
        command = job.Job(pidfd, terminal)
        gc.freeze()
        gc.enable()
        pending = signals.listen(job.FORWARDED)

        def on_signal(_: int) -> None:
            for number, from_terminal in signals.take(pending):
                command.forward(number, from_terminal=from_terminal)

        def on_news(_: int) -> None:
            message, _fds = runner.receive()
            if not message:
                self._on_killed()
            elif message[0] == "stopped":
                command.on_stop(message[1])
            else:
                self._status = os.waitstatus_to_exitcode(message[1])

        self._loop.watch(pending, on_signal)
        self._loop.watch(runner.fileno(), on_news)
        while self._status is None:
            self._loop.turn()
        command.reclaim_terminal()
        return self._status

    def _take_events(self) -> None:
        while True:
            try:
                message, _ = self._events.receive(wait=False)
            except BlockingIOError:
                return
            if message[0] == "crashed":
                say(printable(f"the supervisor failed, which is a bug in Stockade: {message[1]}"))
            else:
                self._reporter.add(Denial(**message[2]))
