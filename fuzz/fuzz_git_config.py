"""The config reader against the `git` on PATH: both refuse a file, or both list the same entries."""

import functools
import shutil
import subprocess

from stockade.policy.git.config import parse

GIT = shutil.which("git")
SEEDS = [
    b'[core]\n\tbare = false\n[remote "a\\"b"]\n\turl = "x y" ; note\n',
    b"\xef\xbb\xbf[a.B] k\r\nl = a\\\n b\\t\\\\ # c",
    b'[a]\nk = "" x  y ""\n',
    b"[a]\nk = x\ty\n",
]
WORDS = [b"[a]\n", b'[a "b"]', b"k = ", b"\\\n", b"\r\n", b"\r", b"\t", b'""', b"\xef\xbb\xbf", b"\\"]


def by_git(data):
    command = [GIT, "config", "-z", "--list", "--file", "-"]
    result = subprocess.run(command, input=data, capture_output=True, cwd="/", env={})
    if result.returncode:
        return None
    entries = [
        entry.partition("\n") for entry in result.stdout.decode(errors="surrogateescape").split("\0")[:-1]
    ]
    return [(key, value if newline else None) for key, newline, value in entries]


@functools.cache
def git_keeps_tabs():
    return by_git(b"[a]\nk = x\ty") == [("a.k", "x\ty")]


def check(data):
    try:
        ours = parse(data, keep_tabs=git_keeps_tabs())
    except ValueError:
        ours = None
    theirs = None if b"\0" in data else by_git(data)
    assert ours == theirs, (ours, theirs)
