"""The Python examples in the manual run."""

import re
from pathlib import Path

import pytest
from support.place import PYTHON

ROOT = Path(__file__).parents[2]


@pytest.mark.modes("full", "guard")
@pytest.mark.parametrize(
    ("page", "shown"), [("README.md", "1 [Denial("), ("docs/python.md", "--allow-write")]
)
def test_python_examples(place, page, shown):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    results = [place.call([PYTHON, "-c", example]) for example in examples]
    assert [result.returncode for result in results] == [0] * len(examples)
    assert shown in results[0].stdout
