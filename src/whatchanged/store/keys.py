"""Keys: digests of all that decides a piece of work's result."""

import ast
import hashlib
import inspect
import json
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parents[1]
_SOURCES = {
    "training": (
        *(
            "training",
            "debias",
            "data/swap",
            "data/corpora",
            "data/tables",
            "data/text.py",
            "data/passage_file.py",
            "data/hub.py",
        ),
        *(
            "models/classifier.py",
            "models/dropout.py",
            "models/edits.py",
            "models/anatomy.py",
            "models/language_model.py",
        ),
    ),
    "measuring": ("benchmarks", "mediation", "comparison", "debias", "data", "models", "stats.py"),
}
_LIBRARIES = {
    "training": ("torch", "transformers", "tokenizers", "numpy", "pytorch-lightning", "datasets"),
    "measuring": ("torch", "transformers", "tokenizers", "numpy", "scipy", "scikit-learn", "concept-erasure"),
}


def digest(ingredients: Any) -> str:
    return hashlib.sha256(json.dumps(ingredients, sort_keys=True, default=repr).encode()).hexdigest()


@cache
def code_of(work: str) -> dict[str, str]:
    """The code behind "training" or "measuring", without comments, layout or errors' wording, and its libraries."""
    parts = (_PACKAGE / name for name in _SOURCES[work])
    files = sorted(file for part in parts for file in (part.rglob("*.py") if part.is_dir() else [part]))
    source = digest(list(map(_syntax, files)))
    return {"whatchanged": source, **{name: version(name) for name in _LIBRARIES[work]}}


def plugin_code(function: Callable[..., Any]) -> list[str]:
    """A function or class that may be a user's own, by its name and its file."""
    function = inspect.unwrap(function)
    file = inspect.getsourcefile(function)
    return [f"{function.__module__}.{function.__name__}", digest(_syntax(Path(file))) if file else ""]


@cache
def _syntax(file: Path) -> str:
    """As it was when first asked: a later edit does not reach the module that is already imported."""
    tree = ast.parse(file.read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
        elif isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
            node.exc.args = []  # an error's wording decides no result
    return ast.dump(tree)
