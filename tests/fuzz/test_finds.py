"""Each harness on its seeds, without atheris, and what fuzzing has found."""

import importlib

import pytest

from stockade.policy.git.config import parse, readings
from stockade.policy.git.harmless import config_objection


@pytest.mark.parametrize("name", ["client_hello", "git_config", "hosts", "socks"])
def test_seeds_and_every_start_of_them(name):
    harness = importlib.import_module(f"fuzz_{name}")
    for seed in harness.SEEDS:
        for end in range(len(seed) + 1):
            harness.check(seed[:end])


def test_openssl_does_report_names():
    harness = importlib.import_module("fuzz_client_hello")
    for seed in harness.SEEDS[:2]:
        assert harness.by_openssl(seed[1:]) == harness.ours(seed[1:], 7) == "example.test"


@pytest.mark.parametrize(
    ("old", "new", "accepted"),
    [
        ("my hooks", "my\thooks", False),  # Another folder since git 2.45,
        ("my hooks", "my\rhooks", False),
        ('"my\thooks"', "my\thooks", False),  # and before it.
        ("my hooks", '\t"my hooks"\t', True),
        ("my\thooks", "my\thooks\n[user]\nname = x", True),
    ],
)
def test_a_tab_in_a_git_value_is_not_a_space(old, new, accepted):
    before, after = (f"[core]\nhooksPath = {value}\n".encode() for value in (old, new))
    assert (config_objection(before, after, lambda _: False) is None) == accepted


def test_both_readings_of_a_tab_are_given():
    assert readings(b"[a]\nk = x\ty") == [[("a.k", "x\ty")], [("a.k", "x y")]]


def test_a_character_split_by_git_syntax_is_one_character():
    assert parse(b'[a "\xc3\\\xa9"]\nk = \xc3""\xa9') == [("a.é.k", "é")]
