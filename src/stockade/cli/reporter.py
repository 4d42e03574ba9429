"""Tells the user of `stockade run` what was refused, what to review, and why a command did not start."""

from __future__ import annotations

import _signal
import errno
import os

from stockade.cli import say
from stockade.policy.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from stockade.policy.verdict import Denial
    from stockade.record.denials import Denials


class Reporter:
    """`report` is the open file of `--report`. Set `denials` before the command starts."""

    denials: Denials

    def __init__(self, report: int | None, cwd: str) -> None:
        self._report = report
        self._cwd = cwd

    def add(self, denial: Denial) -> None:
        if self.denials.add(denial):
            self._write([denial])

    def _write(self, denials: list[Denial]) -> None:
        if self._report is None or not denials:
            return
        import json

        try:
            os.write(self._report, "".join(json.dumps(each.as_dict()) + "\n" for each in denials).encode())
        except OSError as error:
            say(f"the report is incomplete: {error.strerror}")
            self._report = None

    def finish(self, status: int) -> None:
        """`status` is the command's, or minus the signal that killed it."""
        if status != 0 or self._report is not None or self.denials:
            self._tell_refusals(status)
        self._tell_host_runs()

    def _tell_host_runs(self) -> None:
        policy = getattr(self.denials, "_policy", None)  # Only a run that had the sandbox to itself has one.
        if policy and policy.undoable:
            from stockade.record.journal import store

            if os.path.isdir(f"{store.root(policy.state)}/{policy.run}"):
                from stockade.record import host_runs

                for line in host_runs.summary(policy):
                    say(line)

    def _tell_refusals(self, status: int) -> None:
        self._write(self.denials.complete())
        denials = self.denials.all()
        if denials:
            from stockade.record import summary

            lines = summary.summarise(denials) if status not in (0, -_signal.SIGPIPE) else []
            for line in lines + summary.unfinished_checkout(denials, self._cwd):
                say(line)


def not_started(program: str, error: OSError) -> int:
    """Say so as a shell would, and return its exit status for that."""
    missing = error.errno == errno.ENOENT
    say(printable(f"{program}: {'command not found' if missing else error.strerror}"))
    return 127 if missing else 126
