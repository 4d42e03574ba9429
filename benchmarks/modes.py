"""The same jobs in each Linux mode, as ratios to the bare job.

Usage: python benchmarks/modes.py
"""

import http.server
import itertools
import os
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

import jobs
from run import STOCKADE, medians

MODES = ("full", "guard", "walls")
BLOCK = bytes(1 << 20)


class Blocks(http.server.BaseHTTPRequestHandler):
    """/N is N mebibytes, on a connection of its own."""

    def do_GET(self):
        count = int(self.path[1:].partition("?")[0])
        self.send_response(200)
        self.send_header("Content-Length", str(count * len(BLOCK)))
        self.end_headers()
        for _ in range(count):
            self.wfile.write(BLOCK)

    def log_message(self, *_):
        pass


def network(disk, port):
    """Bare, curl finds no proxy variable and connects directly."""
    curl = ["curl", "-fsS", "--noproxy", "", "-o", "/dev/null"]
    yield jobs.Job("1 GiB through the proxy", disk / "empty", [*curl, f"http://localhost:{port}/1024"], 5)
    yield jobs.Job("1,000 new connections", disk / "empty", [*curl, f"http://localhost:{port}/0?[1-1000]"], 5)


def time_modes(job, env, port):
    def runner(argv):
        return lambda: subprocess.run(argv, cwd=job.folder, env=env, stdin=subprocess.DEVNULL, check=True)

    def clean():
        if job.clean:
            shutil.rmtree(job.folder / job.clean, ignore_errors=True)

    run = [STOCKADE, "run", "--allow-domain", f"localhost:{port}", "--engine"]
    contenders = {mode: runner([*run, mode, "--", *job.argv]) for mode in MODES}
    return medians({"bare": runner(job.bare or job.argv), **contenders}, job.rounds, clean)


def main():
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Blocks)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as on_disk,
        tempfile.TemporaryDirectory(dir="/dev/shm") as shm,
    ):
        disk, memory, port = Path(on_disk), Path(shm), server.server_port
        (disk / "home").mkdir()
        env = {"HOME": str(disk / "home"), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        print(f"| Job | {' | '.join(MODES)} |\n|---|---|---|---|")
        firsts = (next(group(disk, memory)) for group in (jobs.start, jobs.read, jobs.unpack))
        for job in itertools.chain(firsts, network(disk, port)):
            times = time_modes(job, env, port)
            ratios = [times[mode] / times["bare"] for mode in MODES]
            print(f"| {job.name} | {' | '.join(f'{ratio:.2f}x' for ratio in ratios)} |", flush=True)


if __name__ == "__main__":
    main()
