"""Real bash runs generated scripts in a sandbox. The analysis must have seen each program, or said that it could not."""

import os
import runpy
import sys
from pathlib import Path

import pytest
from support.place import need

from stockade import Sandbox
from stockade.permissions.shell.reader import analyse
from stockade.permissions.shell.script import kinds, program_name

GENERATOR = runpy.run_path(str(Path(__file__).with_name("generated_scripts.py")))
SEEDS = range(*map(int, os.environ.get("STOCKADE_TEST_SEEDS", "0:1500").split(":")))
WRAPPERS = (
    "bash",
    "sh",
    "env",
    "timeout",
    "nice",
    "nohup",
    "stdbuf",
    "setsid",
    "xargs",
    "find",
    "flock",
    "cat",
    "sed",
)


@pytest.mark.skipif(sys.platform != "linux", reason="uses GNU's wrappers")
def test_no_program_runs_unseen(desk):
    # Every name on PATH records itself. Those of wrappers then hand over to the real program.
    for name in (*GENERATOR["STUBS"], *WRAPPERS):
        real = f'exec {need(name)} "$@"\n' if name in WRAPPERS else ""
        desk.write(f"bin/{name}", f'#!/bin/sh\necho {name} >> "$RECORD"\n{real}', 0o755)
    scripts = {seed: GENERATOR["generate"](seed) for seed in SEEDS}
    for seed, script in scripts.items():
        desk.write(f"scripts/{seed}", script)
    loop = f"""
        for script in scripts/*; do
            RECORD=$PWD/$script.ran PATH=$PWD/bin {need("timeout")} 5 {need("bash")} -c "$(< $script)" </dev/null &>/dev/null
        done
    """
    with Sandbox(desk.project) as box:
        box.run(["bash", "-c", loop])

    missed, certain, programs = [], 0, 0
    for seed, text in scripts.items():
        ran = set(desk.read(f"scripts/{seed}.ran").split()) if desk.has(f"scripts/{seed}.ran") else set()
        script = analyse(text)
        names = [command.words[0] for command in script.commands if command.words]
        if script.doubt or any(map(kinds, names)):
            continue
        certain += 1
        programs += len(ran)
        if (
            unseen := ran - set(map(program_name, names)) - {"sh"}
        ):  # flock and sed start a shell of their own.
            missed.append((seed, text, unseen))
    print(f"{certain} of {len(scripts)} understood; {programs} programs ran in those")
    assert not missed, "\n".join(map(repr, sorted(missed, key=lambda each: len(each[1]))[:25]))
    # The controls: giving up on everything would pass, and so would running nothing.
    assert certain > len(scripts) / 2
    assert programs > certain
