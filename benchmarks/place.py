"""The scratch folders and the clean environment of one run."""

import contextlib
import functools
import itertools
import os
import resource
import subprocess
import tempfile
from pathlib import Path

import isolation
import server

SECRET = "dummy-secret"
_GIT_IDENTITY = {"NAME": "Benchmark", "EMAIL": "benchmark@example.com", "DATE": "2025-01-01T00:00:00Z"}


def fill(folder, count):
    """A source tree: 20 files of 2 KB in each folder, two levels deep."""
    for number in range(count):
        module = f"{folder}/package{number // 1000}/module{number // 20}"
        if number % 20 == 0:
            os.makedirs(module)
        with open(f"{module}/file{number}.py", "wb") as file:
            file.write(b"value = %12d\n" % number * 100)
    return folder


def remove(path):
    subprocess.run(["rm", "-rf", "--", path], check=True)


class Place:
    def __init__(self, root):
        self.root = root
        names = ("home", "inputs", "tmp", "outside", "memory")
        self.home, self.inputs, self.tmp, self.outside, self.memory = (self.folder(name) for name in names)
        self.npm_cache = self.folder("home/.npm")
        self.hidden = self.folder("home/.ssh")
        (self.hidden / "id_ed25519").write_text(SECRET)
        self.authority = self.inputs / "authority.pem"
        self._numbers = itertools.count()

    def folder(self, name):
        (self.root / name).mkdir(parents=True, exist_ok=True)
        return self.root / name

    def new_folder(self):
        return self.folder(f"own/{next(self._numbers)}")

    def project(self, name):
        """A git repository with a `.env`, made on first use."""
        folder = self.folder(name)
        if not (folder / ".git").exists():
            clean = {"PATH": os.environ["PATH"], "HOME": self.home}
            subprocess.run(["git", "init", "-q", folder], env=clean, check=True)
            (folder / ".env").write_text(SECRET)
        return folder

    @functools.cached_property
    def large(self):
        """A project of 100,000 files, in folders package0 to package99."""
        folder = fill(self.project("large"), 100_000)
        os.sync()
        return folder

    def environment(self):
        git = {
            f"GIT_{who}_{key}": value
            for who in ("AUTHOR", "COMMITTER")
            for key, value in _GIT_IDENTITY.items()
        }
        return git | {
            "HOME": str(self.home),
            "TMPDIR": str(self.tmp),
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
        }

    @contextlib.contextmanager
    def offline(self):
        """From here on this process has the scratch home, and the server is all that it can reach."""
        isolation.enter(self.root)
        env = self.environment()
        os.environ.clear()
        os.environ.update(env)
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 20_000), most))
        isolation.mount("-t", "tmpfs", "tmpfs", self.memory)
        try:
            with server.serving(self.folder("memory/server"), self.authority):
                yield
        finally:
            subprocess.run(["umount", "--lazy", self.memory], check=True)


@contextlib.contextmanager
def scratch():
    """In /var/tmp, because /tmp is often a tmpfs, and every sandbox treats it specially."""
    root = Path(tempfile.mkdtemp(prefix="stockade-bench-", dir="/var/tmp"))
    try:
        yield Place(root)
    finally:
        remove(root)
