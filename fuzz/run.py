"""Fuzz one parser: python fuzz/run.py NAME [libFuzzer's options]. Needs atheris.

Each fuzz_NAME.py has SEEDS, WORDS for the mutator, and `check(data)`, which raises on a fault.
"""

import importlib
import sys
import tempfile
from pathlib import Path

import atheris

names = sorted(path.stem.removeprefix("fuzz_") for path in Path(__file__).parent.glob("fuzz_*.py"))
if len(sys.argv) < 2 or sys.argv[1] not in names:
    sys.exit(f"usage: run.py {'|'.join(names)} [-max_total_time=SECONDS]")
with atheris.instrument_imports(include=["stockade"]):
    harness = importlib.import_module(f"fuzz_{sys.argv[1]}")

folder = Path(tempfile.mkdtemp(prefix="stockade-fuzz-"))
print(f"The corpus and any find go to {folder}", file=sys.stderr)
(folder / "corpus").mkdir()
for number, seed in enumerate(harness.SEEDS):
    (folder / f"corpus/{number}").write_bytes(seed)
(folder / "words").write_text(
    "".join('"\\x{}"\n'.format(word.hex(" ").replace(" ", "\\x")) for word in harness.WORDS)
)
defaults = ["-max_total_time=60", f"-dict={folder}/words", f"-artifact_prefix={folder}/"]
atheris.Setup([sys.argv[0], *defaults, *sys.argv[2:], f"{folder}/corpus"], harness.check)
atheris.Fuzz()
