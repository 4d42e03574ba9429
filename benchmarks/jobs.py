"""The jobs that are timed. Each prepares its files and says what to run."""

import json
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass, field
from pathlib import Path

HIDE_ENV = ["**/.env"]


@dataclass
class Job:
    name: str
    folder: Path
    argv: list
    rounds: int
    bare: list | None = None  # What to compare with, if not `argv` itself.
    deny_read: list = field(default_factory=list)
    clean: str = ""  # Removed from the folder before each round.


def fill(folder, count):
    """A source tree: 20 files of 2 KB in each folder, two levels deep."""
    for number in range(count):
        path = folder / f"package{number // 1000}" / f"module{number // 20}" / f"file{number}.py"
        if number % 20 == 0:
            path.parent.mkdir(parents=True)
        path.write_text(f"value = {number:>12}\n" * 100)
    return folder


def start(disk, _memory):
    python = [sys.executable, "-c", "pass"]
    empty, large = disk / "empty", fill(disk / "large", 100_000)
    empty.mkdir()
    for folder in (empty, large):
        subprocess.run(["git", "init", "-q", folder], check=True)
    yield Job("Cold `true`, against `python -c pass`", empty, ["true"], 40, python)
    yield Job("The same with 100,000 files", large, ["true"], 20, python)
    yield Job("The same with `**/.env` hidden", large, ["true"], 20, python, HIDE_ENV)


def read(disk, _memory):
    folder = fill(disk / "read", 40_000)
    argv = ["sh", "-c", "find . -name '*.py' -exec cat {} + >/dev/null"]
    yield Job("Read 40,000 files", folder, argv, 7)
    yield Job("The same with `**/.env` hidden", folder, argv, 5, deny_read=HIDE_ENV)


def unpack(disk, memory):
    archive = disk / "files.tar"
    with tarfile.open(archive, "w") as tar:
        tar.add(fill(disk / "source", 20_000), "out")
    for name, folder in (("tmpfs", memory / "tar"), ("disk", disk / "tar")):
        folder.mkdir()
        yield Job(f"`tar x` of 20,000 files, {name}", folder, ["tar", "xf", archive], 5, clean="out")


def install(disk, _memory):
    """Downloads once, with the machine's own registry settings. The timed runs are offline."""
    folder = disk / "install"
    folder.mkdir()
    pip = [sys.executable, "-m", "pip", "-q", "--disable-pip-version-check"]
    subprocess.run([*pip, "download", "-d", disk / "wheels", "django"], check=True, capture_output=True)
    argv = [*pip, "install", "--no-index", "-f", disk / "wheels", "--prefix", "site", "django"]
    yield Job("`pip install django`", folder, argv, 3, clean="site")
    if shutil.which("npm"):
        packages = {"express": "4", "eslint": "8", "typescript": "5", "lodash": "4"}
        (folder / "package.json").write_text(json.dumps({"dependencies": packages}))
        options = ["--cache", disk / "home/.npm", "--no-audit", "--no-fund", "--silent"]
        options += [
            "--registry",
            subprocess.check_output(["npm", "config", "get", "registry"], text=True).strip(),
        ]
        for verb in ("install", "ci"):  # Between them they cache all that `ci` asks for.
            subprocess.run(["npm", verb, *options], cwd=folder, check=True)
        argv = ["npm", "ci", "--offline", *options]
        yield Job("`npm ci` of express, eslint, typescript, lodash", folder, argv, 5, clean="node_modules")


GROUPS = {group.__name__: group for group in (start, read, unpack, install)}
