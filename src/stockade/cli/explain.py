"""`stockade explain`: the verdict on one action, from the code that enforces it."""

from __future__ import annotations

import os
from urllib.parse import urlsplit

from stockade.cli import help
from stockade.cli.options import misuse, parse
from stockade.policy.hosts import Host, split_port
from stockade.policy.model import Policy
from stockade.policy.text import printable
from stockade.policy.verdict import Denial, Verdict
from stockade.policy.writes import explain_write

_DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443, "ssh": 22}


def main(args: list[str]) -> int:
    arguments = parse("explain", args)
    if "--help" in arguments.values:
        return help.main(["explain"])
    action, written = arguments.words
    if not written:
        raise misuse("explain", "the target is empty")
    policy = arguments.load_policy()
    help.print_notices(policy.notices)
    target, verdict = _judge(policy, action, written)

    word = help.styled("allowed", help.GREEN) if verdict.allowed else help.styled("refused", help.RED)
    print(f"{word}: {action} {printable(target)}")
    record = Denial.of(action, target, verdict)
    rows = [("reason", record.reason), ("rule", record.rule), ("file", record.source), ("fix", record.fix)]
    if action == "read" and target in policy.files.redacted:
        rows.append(("note", "commands see a copy without its secrets"))
    help.print_rows(row for row in rows if row[1])
    return 0 if verdict.allowed else 1


def _judge(policy: Policy, action: str, written: str) -> tuple[str, Verdict]:
    if action == "connect" and not written.startswith(("/", "./", "../", "~")):
        try:
            name, port = _endpoint(written)
            host = Host(name)
        except ValueError as failure:
            raise misuse("explain", f"{written} is not a host: {failure}") from None
        return host.with_port(port), policy.network.reach(host, port)
    path = os.path.realpath(os.path.expanduser(written))
    if action == "write":
        return path, explain_write(policy, path)
    return path, policy.files.read(path) if action == "read" else policy.network.unix_socket(path)


def _endpoint(written: str) -> tuple[str, int | None]:
    if "://" not in written:
        return split_port(written)
    url = urlsplit(written)
    return url.hostname or "", _DEFAULT_PORTS.get(url.scheme) if url.port is None else url.port
