"""The permission engine with few rules and with many: in this process, and as a cold `stockade check`."""

import json
import time

from contenders import STOCKADE, Policy
from race import BASELINE, Row, require_same

from groups.start import PYTHON
from stockade import Permissions

TABLE = "The permission engine"
SIZES = {"20 rules": 2, "1,000 rules": 100}
CALLS = [
    ("Bash", {"command": "git status"}),
    ("Bash", {"command": "npm run task7 --watch"}),
    ("Bash", {"command": "git commit -m 'Fix the parser'"}),
    ("Bash", {"command": "cat src/app.py"}),
    ("Bash", {"command": "tool3 build && npm run task7 2>&1 | tail -5"}),
    ("Read", {"file_path": "src/app.py"}),
    ("Edit", {"file_path": "src/part5/app.py"}),
    ("WebFetch", {"url": "https://host9.example.com/page"}),
    ("mcp__server3__search", {}),
]
RULES = {
    "allow": ("Bash(npm run task{} *)", "Bash(tool{} *)", "Edit(src/part{}/**)", "mcp__server{}"),
    "ask": ("Bash(git sub{} *)", "WebFetch(domain:host{}.example.com)"),
    "deny": ("Bash(danger{} *)", "Bash(npm publish{}:*)", "Read(secret{}/**)", "Edit(*.lock{})"),
}


def rules(each):
    lists = {name: [form.format(n) for form in forms for n in range(each)] for name, forms in RULES.items()}
    return {"permissions": lists}


def shown(tool, given):
    return f"`{' '.join([tool, *given.values()])}`"


def warm(race, project):
    engines = {name: Permissions(project, rules(each)) for name, each in SIZES.items()}
    for call in CALLS:
        row = Row(f"In process: {shown(*call)}")
        for engine in engines.values():
            engine.check(*call)
        for _ in race.rounds(3000):
            for name, engine in engines.items():
                start = time.perf_counter()
                engine.check(*call)
                row.add(name, time.perf_counter() - start)
        yield row


def cold(race, project):
    run = race.bare.launcher(Policy(project))
    for name, each in SIZES.items():
        (project / name).write_text(json.dumps(rules(each)))
    for tool, given in (CALLS[4], CALLS[5]):
        row = Row(f"Cold `stockade check` of {tool}, against `python -c pass`")
        for _ in race.rounds(30):
            row.add(BASELINE, run(PYTHON).checked().seconds)
            for name, each in SIZES.items():
                done = run([STOCKADE, "check", "--settings", name, tool, *given.values()])
                decision = Permissions(project, rules(each)).check(tool, given).decision
                require_same(done.output.partition(":")[0], decision)
                row.add(name, done.seconds)
        yield row


def rows(race):
    project = race.place.project("permissions")
    yield from warm(race, project)
    yield from cold(race, project)
