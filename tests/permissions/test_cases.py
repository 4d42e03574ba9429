"""Claude Code's answers. Where a case has `stricter`, that is ours."""

import json
from pathlib import Path

import pytest

CASES = [json.loads(line) for line in Path(__file__).with_name("cases.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_case(desk, case):
    desk.settings("project", case["settings"])
    given = json.loads(desk.fill(json.dumps(case["input"])))
    decision = desk.load(trust=True).check(case["tool"], given, mode=case["mode"])
    assert decision.decision == case.get("stricter", case["expect"]), (case["why"], decision)
