"""A scratch home and project, and the installed `stockade` command run in them."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import pytest

BIN = Path(sysconfig.get_path("scripts"))
STOCKADE = "stockade"  # Found on each place's own PATH.
PYTHON = sys.executable


def need(*programs):
    """The first program's path. Skips the test, visibly, unless all are installed."""
    path = f"{BIN}:{os.environ['PATH']}:/usr/sbin:/sbin"
    found = [shutil.which(program, path=path) for program in programs]
    if not all(found):
        pytest.skip(f"needs {', '.join(programs)}")
    return found[0]


def until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return result


def processes_with(marker):
    """Live processes whose command line holds `marker`."""
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            if marker.encode() in Path("/proc", name, "cmdline").read_bytes():
                found.append(int(name))
        except OSError:
            continue
    return found


def tree(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*"))


class Place:
    def __init__(self, base, uid, mode="full"):
        self.base = Path(base)
        self.uid = uid
        self.mode = mode
        self.home, self.project, self.outside = (self.base / name for name in ("home", "project", "outside"))
        for folder in (self.home, self.project, self.outside):
            folder.mkdir()
        tools = {str(Path(found).parent) for found in map(shutil.which, ("node", "npm", "cargo")) if found}
        self.env = {
            "HOME": str(self.home),
            "PATH": ":".join([str(BIN), "/usr/local/bin", "/usr/bin", "/bin", *sorted(tools)]),
            "LANG": "C.UTF-8",
            "TERM": "xterm",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        self.write(
            self.home / ".gitconfig",
            "[user]\nname = T\nemail = t@example.com\n[init]\ndefaultBranch = main\n",
        )

    def use_launcher(self, text):
        self.write(self.base / "bin/stockade", text, 0o755)
        self.env["PATH"] = f"{self.base}/bin:{self.env['PATH']}"

    def write(self, path, text="", mode=None):
        """Make a file, relative to the project."""
        path = self.project / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text if isinstance(text, str) else json.dumps(text))
        if mode is not None:
            path.chmod(mode)
        return path

    def read(self, path):
        return (self.project / path).read_text()

    def has(self, path):
        return os.path.lexists(self.project / path)

    def options(self, env=None, cwd=None, **more):
        """`subprocess` arguments that run a program here, as this place's user."""
        identity = {}
        if self.uid != os.getuid():
            subprocess.run(
                ["chown", "-hR", "--from=0", f"{self.uid}:{self.uid}", self.base], stderr=subprocess.DEVNULL
            )
            identity = {"user": self.uid, "group": self.uid, "extra_groups": []}
        return {"cwd": cwd or self.project, "env": self.env | (env or {}), **identity, **more}

    def call(self, argv, **options):
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        options.setdefault("text", True)
        return subprocess.run([*map(str, argv)], capture_output=True, **self.options(**options))

    def host(self, script, **options):
        """Run shell lines outside the sandbox. They must succeed."""
        result = self.call(["bash", "-ec", script], **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def stockade(self, *args, **options):
        return self.call([STOCKADE, *args], **options)

    def run(self, script, *flags, **options):
        """Run shell lines in the sandbox, stopping at the first that fails. The result has `.denials`."""
        report = self.base / "report.jsonl"
        result = self.stockade("run", "--report", report, *flags, "--", "bash", "-ec", script, **options)
        result.denials = (
            [json.loads(line) for line in report.read_text().splitlines()] if report.exists() else []
        )
        return result

    def ok(self, script, *flags, **options):
        result = self.run(script, *flags, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def refused(self, script, *flags, kind="write", **options):
        """The command fails, and Stockade has recorded why."""
        result = self.run(script, *flags, **options)
        assert result.returncode not in (0, 125), result.stdout + result.stderr
        if self.mode == "walls" and kind in ("read", "write"):
            kind = None  # The kernel refuses these without telling anyone.
        assert kind is None or kind in [denial["kind"] for denial in result.denials], result.stderr
        return result

    def python(self, source, *flags, **options):
        result = self.stockade("run", *flags, "--", PYTHON, "-c", source, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def start(self, script, *flags, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        argv = [STOCKADE, "run", *map(str, flags), "--", "bash", "-c", script]
        return subprocess.Popen(argv, **self.options(**pipes | options))
