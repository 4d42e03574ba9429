"""`stockade run --name`: joins a named sandbox, or starts it."""

from __future__ import annotations

import os

from stockade import live
from stockade.cli import job, options, say
from stockade.cli.join import Joiner
from stockade.named import client
from stockade.policy.text import option

TYPE_CHECKING = False
if TYPE_CHECKING:
    from stockade.named.keeper import Keeper

IDLE_SECONDS = 600
_OWN = ("-c", "--name", "--idle", "--report", "--debug")  # These say nothing about the policy.
_PATHS = ("--settings", "--add-dir", "--allow-write", "--deny-write", "--allow-read", "--deny-read")


def run(arguments: options.Arguments, argv: list[bytes], standard: list[int], report: int | None) -> int:
    client.require_linux()
    values = arguments.values
    name = live.check_name(values["--name"][0])
    if "--control-fd" in values:
        raise options.misuse("run", "a named sandbox follows its settings files, so leave --control-fd out")
    idle = _seconds(values.get("--idle", [str(IDLE_SECONDS)])[0])
    arguments.read_passing_settings()
    recipe, spelled = arguments.recipe(), spell(values)

    def make(post: live.Post) -> Keeper:
        from stockade.named.keeper import Keeper

        return Keeper(post, recipe, spelled, values.get("--engine", ["auto"])[0], idle)

    joiner = Joiner(argv, recipe["cwd"], {fd: fd for fd in standard}, report)
    keeper, accepted = client.reach(live.own_state(), name, make, ("run", spelled, joiner.order), joiner.fds)
    if "--debug" in values:
        say(f"joined {name}, whose engine is {accepted[3]}")
    return job.exit_status(joiner.follow(keeper, accepted))


def _seconds(text: str) -> float:
    try:
        if float(text) >= 0:
            return float(text)
    except ValueError:
        pass
    raise options.misuse("run", f"--idle takes a number of seconds, not {text!r}")


def spell(values: dict[str, list[str]]) -> str:
    """The options that shape the policy, in a form that means the same in any folder."""
    words = []
    for name in sorted(values.keys() - _OWN):
        given = [os.path.abspath(each) if _is_relative(name, each) else each for each in values[name]]
        words += [option(name, each) for each in (given if name == "--settings" else sorted(given))] or [name]
    return " ".join(words)


def _is_relative(name: str, value: str) -> bool:
    return (
        name in _PATHS and value[:1] not in "/~" and not (name == "--settings" and options.is_inline(value))
    )
