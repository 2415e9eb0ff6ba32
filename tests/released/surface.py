"""The names in configs and in stored files, as plain data, so that two releases can be compared."""

import csv
import json
import re

import numpy as np

_FLAT_DOCUMENTS = ("whatchanged.json", ".whatchanged.json", "sweep.json", "verdict.json")


def dotted_keys(node, prefix=""):
    for key, value in node.items():
        if isinstance(value, dict) and value:
            yield from dotted_keys(value, f"{prefix}{key}.")
        else:
            yield prefix + key


def keys_of_results(stored):
    nested = {key: stored[key] for key in ("run", "metrics", "untouched", "experiment") if stored.get(key)}
    # A later release may give a metric another meaning, so the keys of all the meanings are taken together.
    keys = [re.sub(r".*\.meaning\.", "meaning.", key) for key in dotted_keys(nested)]
    return [*stored, *keys, *(f"provenance.{key}" for key in stored["provenance"])]


def names_in(file):
    """The columns, arrays or keys of a result file. It is `None` for any other file."""
    if file.suffix == ".csv":
        with file.open(encoding="utf-8", newline="") as text:
            return next(csv.reader(text))
    if file.suffix == ".npz":
        with np.load(file) as arrays:
            return list(arrays)
    if file.name == "results.json":
        return keys_of_results(json.loads(file.read_bytes()))
    if file.name in _FLAT_DOCUMENTS:
        return list(json.loads(file.read_bytes()))
    return None


def layout_of(folder, files):
    """Each of the result files among `files`, by its place in the folder, with the names in it."""
    layout = {file.relative_to(folder).as_posix(): names_in(file) for file in sorted(files)}
    return {file: names for file, names in layout.items() if names is not None}
