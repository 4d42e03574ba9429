"""Process 1 of the sandbox: builds the walls, forks runners, and hosts the broker.

When it ends, for whatever reason, the kernel kills everything else in the sandbox. It has a single
thread, so the broker's checks and changes never interleave.
"""

from __future__ import annotations

import _signal
import gc
import os
import resource

from stockade.channel import Channel
from stockade.linux import guard, kernel, landlock, mounts, runner, seccomp, signals, syscalls, walls
from stockade.linux.loop import Loop
from stockade.linux.loopback import Loopback
from stockade.linux.strays import kill_strays
from stockade.policy.scratch import TMP
from stockade.policy.variables import adjust_environment

TYPE_CHECKING = False
if TYPE_CHECKING:
    from stockade.linux.broker import Broker
    from stockade.linux.plan import Plan


class Supervisor:
    """`control` and `events` lead to the sandbox's owner, `dial` to the gateway."""

    def __init__(self, plan: Plan, abi: int, control: Channel, events: Channel, dial: Channel) -> None:
        self._plan = plan
        self._abi = abi
        self._control = control
        self._events = events
        self._dial = dial
        self._loop = Loop()
        self._runners: dict[int, int] = {}  # Command number: its runner's pid.
        self._listening: dict[int, list[int]] = {}  # Command number: pipes to write to when it is gone.
        self._sweeping = False
        self._broker: Broker | None = None
        self._file_limits = resource.getrlimit(resource.RLIMIT_NOFILE)

    def set_up(self, terminal: str | None) -> None:
        plan = self._plan
        resource.setrlimit(resource.RLIMIT_NOFILE, (self._file_limits[1],) * 2)
        if not plan.shows_our_code():
            _load_broker()
            __import__("unicodedata")
        network = Loopback()
        self._proxy_port = network.proxy_port
        self._view = view = walls.build(plan, terminal)
        handles = [mounts.pick(TMP)] if TMP in view.layered else []
        guard.confine_broker(plan, view, self._abi)  # After the walls: Landlock forbids mounting.
        self._filter = seccomp.build(
            syscalls.MACHINE,
            broker_reads=view.broker_reads,
            unix_datagrams=self._abi >= landlock.ABI_RESOLVE_UNIX,
            user_namespaces=plan.policy.nested_user_namespaces,
        )
        _hand_over(self._dial, ("sockets",), network.detach())
        _hand_over(self._control, ("ready", view.broker_reads), handles)

    def run(self) -> None:
        children = signals.listen([_signal.SIGCHLD])
        self._loop.watch(children, lambda _: self._reap(children))
        self._loop.watch(self._control.fileno(), lambda _: self._obey())
        self._loop.run()

    def _obey(self) -> None:
        message, fds = self._control.receive()
        if not message:
            os._exit(0)
        order, command = message
        if order == "runner":
            self._fork_runner(command, fds[0])
        elif command in self._listening:
            self._listening[command] += fds
            if command in self._runners:
                os.kill(self._runners[command], _signal.SIGKILL)
        else:
            _notify(fds[0])

    def _fork_runner(self, command: int, fd: int) -> None:
        ours, theirs = Channel.pair()
        pid = os.fork()
        if pid == 0:
            try:
                self._be_runner(Channel(fd), theirs)
            finally:
                os._exit(0)
        os.close(fd)
        theirs.close()
        self._runners[command] = pid
        if self._broker is None:  # Only now, so that it loads while the first runner confines itself.
            self._broker = _load_broker()(
                self._plan, self._view, self._loop, self._events, self._dial, self._proxy_port
            )
            gc.freeze()
            gc.enable()
        message, fds = ours.receive()
        ours.close()
        if message:
            self._listening[command] = []
            self._broker.listen(fds[0], command, lambda: self._gone(command))

    def _be_runner(self, owner: Channel, supervisor: Channel) -> None:
        try:
            kernel.close_all_but([owner.fileno(), supervisor.fileno()])
            resource.setrlimit(resource.RLIMIT_NOFILE, self._file_limits)
            kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 1)
            if os.getsid(0) == 1:  # No terminal to share. Apart, no command can join another's group.
                os.setsid()
            listed = guard.confine_command(self._plan, self._view, self._abi)
            _hand_over(supervisor, ("listener",), [seccomp.install(self._filter)])
            supervisor.close()
        except OSError as error:
            owner.send(("unconfined", error.errno, error.filename))
            return
        runner.Runner(listed, self._adjust, self._may_run).serve(owner)

    def _may_run(self, path: bytes) -> bool:
        if not self._view.broker_reads:
            return True  # The kernel decides.
        return self._plan.policy.files.read(os.path.realpath(os.fsdecode(path))).allowed

    def _adjust(self, env: dict[str, str]) -> None:
        view = self._view
        adjust_environment(env, self._plan.policy.network, view.tmpdir, self._proxy_port, view.redirects)

    def _reap(self, children: int) -> None:
        signals.take(children)
        try:
            while (child := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
                if os.WIFSTOPPED(child[1]):  # A stopped runner would leave its owner waiting.
                    os.kill(child[0], _signal.SIGCONT)
                else:
                    self._runners = {
                        command: pid for command, pid in self._runners.items() if pid != child[0]
                    }
        except ChildProcessError:
            pass
        if not self._sweeping:
            self._sweeping = True
            self._loop.retry(self._sweep)

    def _sweep(self) -> bool:
        """A runner was killed, by us or by its command: end that command's whole tree."""
        self._sweeping = not self._listening.keys() <= self._runners.keys()
        if self._sweeping:
            kill_strays(set(self._runners.values()))
        return not self._sweeping

    def _gone(self, command: int) -> None:
        for fd in self._listening.pop(command):
            _notify(fd)


def _load_broker() -> type[Broker]:
    from stockade.linux.broker import Broker

    return Broker


def _notify(pipe: int) -> None:
    try:
        os.write(pipe, b".")
    except BrokenPipeError:
        pass  # The owner stopped waiting.
    os.close(pipe)


def _hand_over(channel: Channel, message: tuple[object, ...], fds: list[int]) -> None:
    channel.send(message, fds)
    for fd in fds:
        os.close(fd)
