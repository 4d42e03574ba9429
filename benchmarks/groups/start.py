"""Starting a sandbox, and joining one."""

import sys

from contenders import Policy, Stockade
from race import BASELINE, Job

PYTHON = [sys.executable, "-c", "pass"]


def true(name, policy, way="cold"):
    return Job(f"{name}, against `python -c pass`", policy, ["true"], 20, way, PYTHON)


def empty(place):
    return true("Cold start", Policy(place.project("empty")))


def with_undo(race, job):
    plain, undoable = Stockade(race.place), Stockade(race.place, "--undoable")
    return race.time(job, {BASELINE: plain, Stockade.name: undoable})


def rows(race):
    large = Policy(race.place.large)
    yield race.time(empty(race.place))
    yield race.time(true("Cold start in 100,000 files", large))
    yield race.time(
        true("Cold start in 100,000 files, `**/.env` denied", Policy(large.project, hide_env=True))
    )
    yield with_undo(
        race, Job("`--undoable` start in 100,000 files, against Stockade without", large, ["true"], 30)
    )
    yield race.time(true("Join a named sandbox", Policy(race.place.project("empty")), "named"))
