"""Any sequence of file operations, then undo, gives back the identical tree. STOCKADE_SEEDS widens it."""

import os
import random
import signal

import pytest
from support import random_calls
from support.place import PYTHON, until

HOSTS = {"test_undo_gives_the_identical_tree": ("linux-root", "linux-ordinary", "docker-abi6-ordinary")}
FIRST, LAST = map(int, os.environ.get("STOCKADE_SEEDS", "0 12").split())
CALLS = f"{PYTHON} {random_calls.__file__} {FIRST} {LAST}"

# The real command, killed just before or just after its Nth change to the disk.
CUT_SHORT = """
import os, sys
from stockade.cli import main
left = int(sys.argv.pop())
def counted(call):
    def step():
        global left
        left -= 1
        if not left:
            os.kill(os.getpid(), 9)
    return lambda *a, **k: (step(), call(*a, **k), step())[1]
for name in "rename mkdir rmdir unlink link symlink chmod utime pwrite".split():
    setattr(os, name, counted(getattr(os, name)))
main()
"""


def grow(box):
    box.host(f"{CALLS} grow")
    box.remember_tree()


def test_undo_gives_the_identical_tree(box):
    grow(box)
    box.change(f"{CALLS} one")
    assert len(box.differences()) > 10 * (LAST - FIRST)
    box.cli("diff")
    box.undo()
    assert box.differences()[:5] == []
    assert "no undoable run has changes left" in box.undo(status=2)


def test_with_the_journal_on_another_file_system(box, small_disk):
    small_disk(box.home / ".local/state", "256m")
    grow(box)
    box.change(f"{CALLS} two")
    box.undo()
    # A copy cannot be joined again to a name that the run never touched, or take its time back.
    shared = {path for path, facts in box._before.items() if facts.get("links", (1,))[0] > 1}
    assert [each for each in box.differences() if each[0] not in shared][:5] == []
    assert box.differences(ignoring=("links", "mtime"))[:5] == []


def test_runs_are_undone_last_first(box):
    grow(box)
    for salt in ("three", "four", "five"):
        box.change(f"{CALLS} {salt}")
    for _ in range(3):
        box.undo()
    assert box.differences()[:5] == []


def test_path_by_path_and_then_the_rest(box):
    grow(box)
    box.change(f"{CALLS} six")
    paths = random.Random(0).sample([path for path, _ in box.differences()], 30)
    for batch in (paths[:10], paths[10:]):
        result = box.stockade("undo", "--yes", *map(os.fsdecode, batch))
        assert result.returncode in (0, 1), result.stderr
    box.undo(box.runs()[0].name)
    assert box.differences()[:5] == []


def test_an_undo_that_is_killed_goes_on(box):
    grow(box)
    box.change(f"{CALLS} seven")
    run, kills, moments = box.runs()[0].name, 0, random.Random(0)
    for attempt in range(40):
        moment = moments.randrange(5, 30 * (LAST - FIRST) + attempt * attempt * 10)
        result = box.call([PYTHON, "-c", CUT_SHORT, "undo", "--yes", run, moment])
        if result.returncode != -signal.SIGKILL:
            break
        kills += 1
    assert result.returncode == 0, result.stdout + result.stderr
    assert kills > 3
    assert box.differences()[:5] == []


@pytest.mark.modes("full")  # Without a PID namespace, the commands would outlive both.
def test_after_every_process_is_killed(box):
    grow(box)
    for moment in (3_000, 20_000, 40_000):
        known = set(box.runs()) if box.journals.exists() else set()
        process = box.start(f"for i in $(seq 999); do {CALLS} $i; done", "--undoable")
        (run,) = until(lambda: set(box.journals.glob("*/log")) - {each / "log" for each in known})  # noqa: B023
        until(lambda: run.stat().st_size > moment)  # noqa: B023
        with open(f"/proc/{process.pid}/task/{process.pid}/children") as file:
            supervisor = int(file.read())
        os.kill(process.pid, signal.SIGSTOP)
        os.kill(supervisor, signal.SIGKILL)
        process.kill()
        process.communicate()
        box.undo(run.parent.name)
        assert box.differences()[:5] == []
