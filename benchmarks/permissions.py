"""Times permission checks with 1,000 rules in this process, and a cold `stockade check`.

Usage: python benchmarks/permissions.py
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from run import STOCKADE, medians

from stockade import Permissions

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


def warm(project):
    permissions = Permissions(project, rules(100))
    print("| Call, with 1,000 rules | Decision | Median |\n|---|---|---|")
    for tool, given in CALLS:
        check = partial(permissions.check, tool, given)
        shown = " ".join([tool, *given.values()]).replace("|", "\\|")
        print(f"| `{shown}` | {check().decision} | {medians({tool: check}, 3000)[tool] * 1e6:.0f} µs |")


def cold(project):
    def runner(argv, call=None):
        text = json.dumps({"tool_name": call[0], "tool_input": call[1]}) if call else ""
        return partial(
            subprocess.run, argv, input=text.encode(), cwd=project, capture_output=True, check=True
        )

    contenders = {"`python -c pass`": runner([sys.executable, "-c", "pass"])}
    for each in (2, 100):
        path = project / f"{each}.json"
        path.write_text(json.dumps(rules(each)))
        for call in (CALLS[4], CALLS[5]):
            contenders[f"{call[0]}, {each * 10} rules"] = runner(
                [STOCKADE, "check", "--settings", path], call
            )
    times = medians(contenders, 40)
    print("\n| Cold `stockade check` | Median | Ratio |\n|---|---|---|")
    for name, seconds in times.items():
        print(f"| {name} | {seconds * 1000:.1f} ms | {seconds / times['`python -c pass`']:.1f}x |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        project, home = Path(scratch, "project"), Path(scratch, "home")
        (project / "src").mkdir(parents=True)
        home.mkdir()
        os.environ.clear()
        os.environ["HOME"] = str(home)
        warm(project)
        cold(project)
