"""Runs each task in a sandbox and a folder of its own, on Ray's workers.

python examples/ray_workers.py [COUNT]
"""

import sys
import tempfile

import ray

from stockade import Sandbox


@ray.remote(num_cpus=0.5)
def attempt(script: str) -> tuple[int, str, list[str]]:
    # A sandbox belongs to the process that opened it, so it is made on the worker.
    with tempfile.TemporaryDirectory() as folder, Sandbox(folder) as box:
        result = box.run(script, shell=True, capture_output=True, text=True, timeout=60)
        refused = [denial.target for denial in result.denials if denial.kind != "env"]
        return result.returncode, result.stdout.strip(), refused


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 20
    scripts = [f"echo {number} > answer && cat answer" for number in range(count)]
    ray.init(include_dashboard=False)
    for outcome in ray.get([attempt.remote(script) for script in [*scripts, "touch .bashrc"]]):
        print(*outcome)
