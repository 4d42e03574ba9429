"""Makes seeded sequences of file calls in the working directory.

FIRST LAST prints each outcome and the tree. FIRST LAST grow makes trees, and FIRST LAST SALT changes them.
"""

import contextlib
import ctypes
import fcntl
import hashlib
import mmap
import os
import random
import shutil
import socket
import stat
import struct
import sys
import time

libc = ctypes.CDLL(None, use_errno=True)
ROOT = os.getcwd()
NAMES = ["a", "b", "c", "d", "é", "x (deleted)"]
ODD_NAMES = ["\udcff\\n", "new\nline", " "]
FLAGS = [os.O_CREAT] * 3 + [
    os.O_EXCL,
    os.O_TRUNC,
    os.O_APPEND,
    os.O_NOFOLLOW,
    os.O_DIRECTORY,
    os.O_PATH,
    os.O_SYNC,
]
MODES = [0o777, 0o755, 0o700, 0o644, 0o600, 0o555, 0o444, 0o200, 0o2755, 0o1777]


def c_call(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "")
    return result


def reachable(fd):
    try:
        os.lstat(os.readlink(f"/proc/self/fd/{fd}"))
    except OSError as error:
        return not isinstance(error, PermissionError)
    return True


class Calls:
    """Each method is one kind of call, with arguments that are often wrong."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.fds = []
        self.picked = []

    def pick(self, *choices):
        self.picked.append(self.random.choice(choices))
        return self.picked[-1]

    def relative(self):
        parts = [self.pick(*NAMES) for _ in range(self.pick(1, 1, 1, 1, 2, 2, 3))]
        if self.random.random() < 0.1:
            parts.insert(self.random.randrange(1, len(parts) + 1), self.pick(".", "", "", "../a"))
        return "/".join(parts)

    def path(self):
        odd = self.random.random()
        if odd < 0.02:
            return self.pick("", ".", "n" * 300, "a/" * 3000)
        if odd < 0.1:
            return f"/proc/self/fd/{self.fd()}" + self.pick("", "", "/" + self.relative())
        return self.pick("", "", "", "./", f"{ROOT}/", "/proc/self/cwd/") + self.relative()

    def fd(self):
        """Neither a deleted folder nor anything in a closed one: those are documented differences."""
        usable = [fd for fd in self.fds if os.fstat(fd).st_nlink or not os.path.isdir(fd)]
        return self.pick(*filter(reachable, usable), 99)

    def at(self):
        return self.fd() if self.random.random() < 0.2 else -100

    def open(self):
        flags = self.pick(os.O_RDONLY, os.O_WRONLY, os.O_RDWR) | os.O_NONBLOCK | self.pick(0, os.O_CLOEXEC)
        for flag in self.random.sample(FLAGS, self.pick(0, 1, 1, 2, 3)):
            flags |= flag
        if flags & os.O_DIRECTORY:  # With O_CREAT, it means different things to different kernels.
            flags &= ~os.O_CREAT
        if flags & os.O_PATH:  # A descriptor of a link, used as a folder, is a documented difference.
            flags &= ~os.O_NOFOLLOW
        how, at, path, mode = (
            self.pick(0, 0, 0, 0, 1, 2),
            self.at(),
            os.fsencode(self.path()),
            self.pick(*MODES),
        )
        if how == 1 and not flags & os.O_PATH and not path.startswith(b"/proc/"):
            limits = struct.pack("QQQ", flags, mode if flags & os.O_CREAT else 0, self.pick(0, 2, 4))
            fd = c_call(libc.syscall(437, at, path, limits, 24))
        else:
            fd = c_call(libc.openat(at, path, os.O_TMPFILE | os.O_RDWR if how == 2 else flags, mode))
        self.fds.append(fd)
        if len(self.fds) > 6:
            os.close(self.fds.pop(0))
        status_flags = fcntl.fcntl(fd, fcntl.F_GETFL) & (
            os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK | os.O_SYNC
        )
        return fd, status_flags, os.get_inheritable(fd), os.fstat(fd).st_mode

    def write(self):
        return os.write(self.fd(), self.random.randbytes(5))

    def mkdir(self):
        c_call(libc.mkdirat(self.at(), os.fsencode(self.path()), self.pick(*MODES)))

    def mkfifo(self):
        os.mkfifo(self.path(), self.pick(*MODES))

    def bind(self):
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(self.relative())
            return server.getsockname()

    def symlink(self):
        c_call(libc.symlinkat(os.fsencode(self.pick("", f"{ROOT}/") + self.relative()), *self.place()))

    def place(self):
        return self.at(), os.fsencode(self.path())

    def entry(self):
        """Not one of /proc's own links: the sandbox refuses changes to those."""
        at, path = self.place()
        return at, path + b"/a" if path.rstrip(b"0123456789") == b"/proc/self/fd/" else path

    def link(self):
        follow = self.pick(0, 0x400)
        c_call(libc.linkat(*(self.place() if follow else self.entry()), *self.place(), follow))

    def unlink(self):
        c_call(libc.unlinkat(*self.entry(), self.pick(0, 0, 0x200)))

    def rename(self):
        c_call(libc.renameat2(*self.entry(), *self.entry(), self.pick(0, 0, 1, 2)))

    def target(self):
        """Not an O_PATH descriptor, which in a container works where it should not."""
        fd = self.fd()
        if self.random.random() < 0.3 and (fd == 99 or not fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_PATH):
            return fd
        return self.path()

    def chmod(self):
        os.chmod(self.target(), self.pick(*MODES))

    def chown(self):
        c_call(libc.fchownat(*self.entry(), -1, os.getgid(), self.pick(0, 0x100, 0x1000)))

    def truncate(self):
        os.truncate(self.target(), self.pick(0, 3, 100))

    def utime(self):
        target = self.target()
        follow = isinstance(target, int) or target.startswith("/proc/") or self.pick(True, False)
        os.utime(target, ns=(1, self.random.randrange(10**15)), follow_symlinks=follow)
        return os.stat(target, follow_symlinks=follow).st_mtime_ns

    def xattr(self):
        target = self.target()
        os.setxattr(target, "user.a", b"1", self.pick(0, os.XATTR_CREATE, os.XATTR_REPLACE))
        if self.pick(True, False):
            os.removexattr(target, "user.a")
        return os.listxattr(target)

    def umask(self):
        os.umask(self.pick(0, 0o22, 0o77))


def describe(folder):
    os.chmod(folder, 0o700)
    for name in sorted(os.listdir(folder)):
        path = f"{folder}/{name}"
        status = os.lstat(path)
        detail = os.readlink(path).replace(ROOT, "") if stat.S_ISLNK(status.st_mode) else ""
        if stat.S_ISREG(status.st_mode) and os.access(path, os.R_OK):
            with open(path, "rb") as file:
                detail = hashlib.md5(file.read()).hexdigest()
        print(ascii((path, status.st_mode, status.st_nlink, detail)))
        if stat.S_ISDIR(status.st_mode):
            describe(path)


class Churn(Calls):
    """Calls that mostly succeed, on what is there already."""

    def relative(self):
        folder = ""
        while True:
            try:
                there = sorted(os.listdir(folder or "."))
            except OSError:
                there = []
            name = self.random.choice(there if there and self.random.random() < 0.75 else NAMES + ODD_NAMES)
            if not os.path.isdir(folder + name) or folder.count("/") > 3 or self.random.random() < 0.3:
                return folder + name
            folder += name + "/"

    def at(self):
        return -100

    def fill(self):
        flags = os.O_RDWR | os.O_CREAT | os.O_NONBLOCK | self.pick(0, os.O_TRUNC, os.O_APPEND)
        self.fds.append(os.open(self.relative(), flags, self.pick(*MODES)))
        os.write(self.fds[-1], self.random.randbytes(self.pick(1, 5, 5000)))
        if self.pick(True, True, False):
            os.close(self.fds.pop())

    def map(self):
        with mmap.mmap(self.fd(), 1) as memory:
            memory[0] ^= 1

    def wipe(self):
        if os.path.isdir(path := self.relative()):  # It would wait for ever on a FIFO.
            shutil.rmtree(path)

    def pause(self):
        """Long enough for the journal to take closed files for finished."""
        if self.random.random() < 0.1:
            time.sleep(0.03)


WEIGHTS = {"open": 8, "write": 3, "mkdir": 4, "symlink": 2, "link": 2, "unlink": 7, "rename": 4, "chmod": 2}
WEIGHTS |= dict.fromkeys(("mkfifo", "bind", "chown", "truncate", "utime", "xattr", "umask"), 1)
GROWING = WEIGHTS | {"fill": 12, "mkdir": 14, "unlink": 0, "link": 4}
CHURNING = WEIGHTS | {"fill": 6, "rename": 12, "map": 1, "wipe": 1, "pause": 1}


def churn(folder, seed, steps, weights):
    """`..` and links lead at most a few levels up, so each seed works deep in a folder of its own."""
    global ROOT
    start, ROOT = os.getcwd(), os.path.abspath(f"{folder}/1/2/3/4")
    os.umask(0o22)
    os.makedirs(ROOT, exist_ok=True)
    os.chdir(ROOT)
    calls = Churn(seed)
    for _ in range(steps):
        with contextlib.suppress(OSError, ValueError):
            getattr(calls, calls.random.choices(list(weights), list(weights.values()))[0])()
    for fd in calls.fds:
        os.close(fd)
    os.chdir(start)


def compare(seed):
    global ROOT
    start, ROOT = os.getcwd(), os.path.abspath(f"{seed}/1/2/3/4")
    os.umask(0o22)
    os.makedirs(ROOT)
    os.chdir(ROOT)
    calls = Calls(seed)
    for step in range(300):
        name = calls.random.choices(list(WEIGHTS), list(WEIGHTS.values()))[0]
        try:
            outcome = getattr(calls, name)()
        except OSError as error:
            outcome = os.strerror(error.errno or 0)
        picked = ascii(calls.picked).replace(ROOT, "").replace("n" * 299, "").replace("a/" * 2999, "")[:120]
        print(seed, step, name, picked, ascii(outcome))
        calls.picked.clear()
    for fd in calls.fds:
        os.close(fd)
    os.chdir(start)
    describe(str(seed))


if __name__ == "__main__":
    first, last, *task = sys.argv[1:]
    for seed in range(int(first), int(last)):
        if not task:
            compare(seed)
        else:  # "grow", or any other word as a salt.
            with contextlib.suppress(PermissionError):
                churn(seed, f"{seed} {task}", 150, GROWING if task == ["grow"] else CHURNING)
