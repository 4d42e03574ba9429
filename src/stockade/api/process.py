"""`subprocess`'s process and result types, for commands in a sandbox."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import threading
import time
from typing import TYPE_CHECKING, Any, AnyStr

from stockade.linux.owner import Runner, host_pid

if TYPE_CHECKING:
    from stockade.api.session import Session
    from stockade.policy.verdict import Denial


class Popen(subprocess.Popen[AnyStr]):
    """Made by `Sandbox.popen`. Pipes, text mode and `communicate` are `subprocess.Popen`'s own.

    `kill` ends the command's whole tree. `terminate` and `send_signal` reach the command alone.
    """

    _pidfd = -1
    _runner: Runner | None = None

    def __init__(self, session: Session, args: Any, *positional: Any, **options: Any) -> None:
        self._session = session
        self._state = threading.Lock()  # Guards _runner and _pidfd.
        self._waiting = threading.Lock()
        self._killed = False
        super().__init__(args, *positional, **options)

    @property
    def denials(self) -> list[Denial]:
        """What has been refused so far."""
        return self._session.denials(self._log)

    def _execute_child(
        self, args: Any, executable: Any, preexec_fn: Any, _close_fds: bool, *rest: Any
    ) -> None:
        pass_fds, cwd, env, _, _, shell, *pipes = rest[:12]
        _, group, groups, user, umask, new_session, process_group = rest[12:19]
        if (preexec_fn, group, groups, user) != (None,) * 4 or process_group > 0:
            raise ValueError(
                "preexec_fn, user, group, extra_groups and joining a process group are not supported"
            )
        words: list[Any] = [args] if isinstance(args, str | bytes | os.PathLike) else list(args)
        if shell:
            words = [executable or "/bin/sh", "-c", *words]
        argv = [os.fsencode(word) for word in words]
        program = argv[0] if executable is None else os.fsencode(executable)
        folder = self._session.policy.cwd
        if cwd is not None:
            folder = os.path.join(folder, os.fsdecode(cwd))
        if b"\0" in b"".join(argv) + program or "\0" in folder:
            raise ValueError("embedded null byte")
        fds = {fd: fd for fd in pass_fds}
        for target, fd in enumerate((pipes[0], pipes[3], pipes[5])):
            if fd >= 0 or _is_open(target):
                fds[target] = fd if fd >= 0 else target
        kind = "session" if new_session else "group"
        self._runner, self._pidfd, self._log = self._session.start(
            program, argv, env, folder, fds, umask, kind
        )
        self._child_created = True
        self._close_pipe_fds(*pipes)  # type: ignore[attr-defined]

    def learn_pid(self) -> None:
        """Set `pid` to the command's number on the host; if it has ended already, one that no process has."""
        pid = host_pid(self._pidfd)
        self.pid = pid if pid > 0 else (1 << 22) + 1

    def exit_fileno(self) -> int:
        """A new descriptor, for the caller to close, that turns readable when `poll` may have news."""
        with self._state:
            return os.dup(self._runner.channel.fileno()) if self._runner else os.eventfd(1)

    def _internal_poll(self, _deadstate: object = None) -> int | None:
        if self.returncode is None and self._waiting.acquire(blocking=False):
            try:
                self._hear(0)
            finally:
                self._waiting.release()
        return self.returncode

    def _wait(self, timeout: float | None) -> int:
        deadline = None if timeout is None else time.monotonic() + timeout
        if self._waiting.acquire(timeout=-1 if timeout is None else max(timeout, 0)):
            try:
                self._hear(deadline)
            finally:
                self._waiting.release()
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout or 0)
        return self.returncode

    def _hear(self, deadline: float | None) -> None:
        """Read the runner's news until the command has ended or the deadline has passed."""
        while self.returncode is None and self._runner is not None:
            channel = self._runner.channel
            if deadline is not None:
                poll = select.poll()
                poll.register(channel, select.POLLIN)
                if not poll.poll(min(max(deadline - time.monotonic(), 0), 86_400) * 1000):
                    if time.monotonic() < deadline:
                        continue
                    return
            message, _ = channel.receive()
            if not message:
                self._finish(self._runner, -signal.SIGKILL, idle=False)
            elif message[0] == "exited":
                self._finish(self._runner, os.waitstatus_to_exitcode(message[1]), idle=message[2])

    def _finish(self, runner: Runner, status: int, *, idle: bool) -> None:
        with self._state:
            if self._pidfd >= 0:
                os.close(self._pidfd)
            self._pidfd = -1
            self.returncode = status
            if idle and not self._killed:
                self._runner = None
                self._session.release(runner)
            else:  # `kill` can still end what it left running.
                runner.channel.close()

    def send_signal(self, sig: int) -> None:
        with self._state:
            if self._pidfd >= 0:
                try:
                    signal.pidfd_send_signal(self._pidfd, sig)
                except ProcessLookupError:
                    pass

    def kill(self) -> None:
        with self._state:
            runner = self._runner
            self._killed = True
        if runner is not None:
            self._session.owner.kill(runner)


def _is_open(fd: int) -> bool:
    """Whether a child would inherit `fd`. If the host closed it, the number may be one of our sockets."""
    try:
        return os.get_inheritable(fd)
    except OSError:
        return False


class CompletedProcess(subprocess.CompletedProcess[AnyStr]):
    def __init__(self, process: Popen[Any], stdout: Any, stderr: Any) -> None:
        super().__init__(process.args, process.returncode, stdout, stderr)
        self._process = process

    @property
    def denials(self) -> list[Denial]:
        return self._process.denials

    def check_returncode(self) -> None:
        if self.returncode:
            error = subprocess.CalledProcessError(self.returncode, self.args, self.stdout, self.stderr)
            raise explained(error, self._process)


def explained(error: subprocess.SubprocessError, process: Popen[Any]) -> subprocess.SubprocessError:
    """Give an error the command's refusals, as `.denials` and as notes in its traceback."""
    from stockade.record.summary import summarise

    error.denials = process.denials  # type: ignore[attr-defined]
    for line in summarise(process.denials):
        error.add_note(f"stockade: {line}")
    return error


def run_to_end(
    process: Popen[Any], input: Any, timeout: float | None, *, check: bool
) -> CompletedProcess[Any]:
    with process:
        try:
            stdout, stderr = process.communicate(input, timeout)
        except BaseException as error:
            process.kill()
            process.wait()
            if isinstance(error, subprocess.TimeoutExpired):
                explained(error, process)
            raise
    result: CompletedProcess[Any] = CompletedProcess(process, stdout, stderr)
    if check:
        result.check_returncode()
    return result


def with_pipes(options: dict[str, Any], input: Any, *, capture_output: bool) -> dict[str, Any]:
    """Turn `subprocess.run`'s own arguments into `Popen`'s."""
    if input is not None:
        if options.get("stdin") is not None:
            raise ValueError("stdin and input arguments may not both be used.")
        options["stdin"] = subprocess.PIPE
    if capture_output:
        if options.get("stdout") is not None or options.get("stderr") is not None:
            raise ValueError("stdout and stderr arguments may not be used with capture_output.")
        options["stdout"] = options["stderr"] = subprocess.PIPE
    return options
