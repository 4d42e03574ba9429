"""What the jobs install or work on, fetched before the run with the machine's own registry settings."""

import json
import subprocess
import sys

PIP = [sys.executable, "-m", "pip", "-q", "--disable-pip-version-check"]
DJANGO, SQLPARSE, DOCUTILS = "django==5.2", "sqlparse==0.5.3", "docutils==0.21.2"
NODE_PACKAGES = {"express": "4.21.2", "eslint": "8.57.1", "typescript": "5.6.3", "lodash": "4.17.21"}


def _fetch(*argv, cwd=None):
    done = subprocess.run(argv, cwd=cwd, capture_output=True, text=True, timeout=300)
    if done.returncode:
        sys.exit(f"a download failed: {' '.join(map(str, argv))}\n{done.stderr}")
    return done.stdout.strip()


def pip_install(place, *args):
    return [*PIP, "install", "--no-index", "--find-links", place.inputs / "wheels", *args]


def npm(place, *args):
    return ["npm", *args, "--cache", place.npm_cache, "--no-audit", "--no-fund", "--silent"]


def for_install(place):
    _fetch(*PIP, "download", "-d", place.inputs / "wheels", DJANGO)
    project = place.project("npm")
    (project / "package.json").write_text(json.dumps({"dependencies": NODE_PACKAGES}))
    # The cache is keyed by address, and the scratch home knows no registry.
    (project / ".npmrc").write_text(f"registry={_fetch('npm', 'config', 'get', 'registry')}\n")
    for verb in ("install", "ci"):  # Between them they cache all that `ci` asks for.
        _fetch(*npm(place, verb), cwd=project)


def for_replay(place):
    _fetch(*PIP, "download", "-d", place.inputs / "wheels", SQLPARSE)
    _fetch(*PIP, "download", "-d", place.inputs / "source", "--no-deps", "--no-binary", "docutils", DOCUTILS)
