"""The scripts behind the docs' figures take too long to run here, but a moved name must not break them unseen."""

import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
NAMED = {
    name
    for page in [ROOT / "Makefile", *ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]
    for name in re.findall(r"python -m (benchmarks\.\w+)", page.read_text(encoding="utf-8"))
}


@pytest.mark.parametrize("name", sorted(NAMED))
def test_a_script_that_the_docs_name_imports_and_says_what_it_does(name):
    assert importlib.import_module(name).__doc__
