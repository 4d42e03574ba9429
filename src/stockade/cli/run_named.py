"""`stockade run --name`: joins a named sandbox, or starts it."""

from __future__ import annotations

from stockade import live
from stockade.cli import job, options, say
from stockade.cli.commands import LIMITS
from stockade.cli.join import Joiner
from stockade.named import client

TYPE_CHECKING = False
if TYPE_CHECKING:
    from stockade.named.keeper import Keeper

IDLE_SECONDS = 600


def run(arguments: options.Arguments, argv: list[bytes], standard: list[int], report: int | None) -> int:
    client.require_linux()
    values = arguments.values
    name = live.check_name(values["--name"][0])
    if "--control-fd" in values:
        raise options.misuse("run", "a named sandbox follows its settings files, so leave --control-fd out")
    idle = _seconds(values.get("--idle", [str(IDLE_SECONDS)])[0])
    arguments.read_passing_settings()
    limits = {each: values.pop(each) for each in LIMITS if each in values}  # For this command alone.
    recipe, spelled = arguments.recipe(), arguments.spelled()

    def make(post: live.Post) -> Keeper:
        from stockade.named.keeper import Keeper

        return Keeper(post, recipe, spelled, values.get("--engine", ["auto"])[0], idle)

    joiner = Joiner(argv, recipe["cwd"], {fd: fd for fd in standard}, report)
    keeper, accepted = client.reach(
        live.own_state(), name, make, ("run", spelled, limits, joiner.order), joiner.fds
    )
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
