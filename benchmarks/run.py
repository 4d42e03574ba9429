"""Times Stockade, the bare job and srt (if it is on PATH) side by side, and prints a Markdown table.

Usage: python benchmarks/run.py [GROUP...]
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from jobs import GROUPS

STOCKADE = Path(sysconfig.get_path("scripts"), "stockade")
SRT = shutil.which("srt")


def commands(job, disk):
    options = [word for path in job.deny_read for word in ("--deny-read", path)]
    found = {"bare": job.bare or job.argv, "Stockade": [STOCKADE, "run", *options, "--", *job.argv]}
    if SRT and not job.folder.is_relative_to("/dev"):  # srt hides all of /dev.
        files = {"denyRead": job.deny_read, "allowWrite": [".", "~/.npm", "/tmp"], "denyWrite": []}
        settings = {"filesystem": files, "network": {"allowedDomains": [], "deniedDomains": []}}
        (disk / "srt.json").write_text(json.dumps(settings))
        found["srt"] = [SRT, "--settings", disk / "srt.json", "--", *job.argv]
    return found


def medians(contenders, rounds, before=lambda: None):
    """Takes turns, so that all contenders meet the same noise. The first round only warms up."""
    times = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, action in contenders.items():
            before()
            start = time.perf_counter()
            action()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(each[1:]) for name, each in times.items()}


def time_job(job, disk, env):
    def clean():
        if job.clean:
            shutil.rmtree(job.folder / job.clean, ignore_errors=True)
            os.sync()

    def runner(argv):
        return lambda: subprocess.run(argv, cwd=job.folder, env=env, stdin=subprocess.DEVNULL, check=True)

    return medians({name: runner(argv) for name, argv in commands(job, disk).items()}, job.rounds, clean)


def show(name, times):
    bare = times["bare"]
    ratios = [f"{times[each] / bare:.2f}x" if each in times else "" for each in ("Stockade", "srt")]
    print(f"| {name} | {bare * 1000:.{2 if bare < 0.01 else 0}f} ms | {' | '.join(ratios)} |", flush=True)


def memory(pid):
    """Proportional set size in MB of a process's descendants."""
    children = [
        child
        for task in Path(f"/proc/{pid}/task").iterdir()
        for child in (task / "children").read_text().split()
    ]
    sizes = [
        Path(f"/proc/{child}/smaps_rollup").read_text().split("Pss:")[1].split()[0] for child in children
    ]
    return sum(int(size) / 1024 for size in sizes) + sum(map(memory, children))


def library(disk, env):
    from stockade import Sandbox

    os.environ.clear()
    os.environ.update(env)
    (disk / "library").mkdir()
    with Sandbox(disk / "library") as box:
        contenders = {"bare": lambda: subprocess.run(["true"]), "Stockade": lambda: box.run(["true"])}
        show('Warm `box.run(["true"])`, against `subprocess.run`', medians(contenders, 1000))
        if os.getuid() == 0:  # The helpers' memory is closed to anyone else.
            idle = memory(os.getpid())
            box.run("getent hosts example.com; curl -s http://example.com", shell=True, capture_output=True)
            print(f"\nHelpers' memory: {idle:.0f} MB; {memory(os.getpid()):.0f} MB with the gateway.")


def main(groups):
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as on_disk,
        tempfile.TemporaryDirectory(dir="/dev/shm") as shm,
    ):
        disk = Path(on_disk)
        (disk / "home").mkdir()
        env = {"HOME": str(disk / "home"), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        print("| Job | Bare | Stockade | srt |\n|---|---|---|---|")
        for group in groups:
            if group == "library":
                library(disk, env)
                continue
            for job in GROUPS[group](disk, Path(shm)):
                show(job.name, time_job(job, disk, env))


if __name__ == "__main__":
    known = [*GROUPS, "library"]
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"unknown group {unknown.pop()}; choose from {', '.join(known)}")
    main([group for group in known if group in sys.argv[1:]] or known)
