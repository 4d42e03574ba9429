"""Ways to run a command and time it. A runner takes an argument list and returns a `Done`."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

DRIVERS = Path(__file__).resolve().parent / "drivers"
PATIENCE = 120


class Cannot(Exception):
    """The contender has no such feature."""


class Failed(Exception):
    """The contender tried, and did not do the work or did not confine it."""


def last_line(text):
    return text.strip().rpartition("\n")[2][-200:]


@dataclass
class Done:
    seconds: float
    status: int
    output: str
    errors: str = ""

    def checked(self):
        if self.status:
            raise Failed(f"exit status {self.status}: {last_line(self.errors or self.output)}")
        return self


@contextlib.contextmanager
def deadline():
    """By alarm: given a timeout, `subprocess` polls for the exit, which adds up to a millisecond."""

    def expire(*_):
        raise Failed(f"no result in {PATIENCE} s")

    signal.signal(signal.SIGALRM, expire)
    signal.alarm(PATIENCE)
    try:
        yield
    finally:
        signal.alarm(0)


@dataclass
class Launcher:
    """Starts a new process for each command: `prefix`, then the command."""

    prefix: list
    folder: Path
    env: dict

    def start(self, argv, **streams):
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        } | streams
        return subprocess.Popen(
            [*self.prefix, *argv], cwd=self.folder, env=os.environ | self.env, errors="replace", **streams
        )

    def __call__(self, argv):
        with deadline():
            start = time.perf_counter()
            with self.start(argv) as process:
                try:
                    output, errors = process.communicate()
                except BaseException:
                    process.kill()
                    raise
            return Done(time.perf_counter() - start, process.returncode, output, errors)


@contextlib.contextmanager
def conversation(launcher):
    """Keeps a process running. Yields a function that sends it a line of JSON and reads one back."""
    with tempfile.TemporaryFile("w+") as log:
        process = launcher.start([], stdin=subprocess.PIPE, stderr=log)

        def ask(message, answered=True):
            with deadline(), contextlib.suppress(BrokenPipeError):
                print(json.dumps(message, default=str), file=process.stdin, flush=True)
                if not answered:
                    return None
                if line := process.stdout.readline():
                    return json.loads(line)
            log.seek(0)
            raise Failed(f"it ended: {last_line(log.read())}")

        try:
            yield ask
        finally:
            try:
                process.communicate(timeout=10)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


@contextlib.contextmanager
def driver(launcher):
    """A runner for a program in drivers/, which times each command itself."""
    with conversation(launcher) as ask:
        yield lambda argv: Done(*ask(argv))


@contextlib.contextmanager
def mcp_client(launcher, shell_tool, read_tool, path_key):
    """A runner that reads a file for `cat FILE`, and otherwise calls the shell tool. It has no SDK's cost."""
    with conversation(launcher) as ask:

        def request(method, **params):
            answer = ask({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
            if "result" not in answer:
                raise Failed(str(answer))
            return answer["result"]

        def run(argv):
            if argv[0] == "cat":
                tool, arguments = read_tool, {path_key: argv[1]}
            else:
                tool, arguments = shell_tool, {"command": shlex.join(argv)}
            start = time.perf_counter()
            result = request("tools/call", name=tool, arguments=arguments)
            text = "".join(each["text"] for each in result["content"])
            return Done(time.perf_counter() - start, int(result.get("isError", False)), text)

        client = {"name": "benchmark", "version": "1"}
        request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        ask({"jsonrpc": "2.0", "method": "notifications/initialized"}, answered=False)
        yield run
