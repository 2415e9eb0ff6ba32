"""What programs and stored files can depend on, described as plain data, so that two releases can be compared."""

import csv
import dataclasses
import inspect
import json
import pkgutil

import numpy as np


def parameters_of(function):
    return [
        {"name": each.name, "kind": each.kind.name, "required": each.default is each.empty}
        | ({"default": each.default} if isinstance(each.default, str | int | float | None) else {})
        for each in inspect.signature(function).parameters.values()
        if not each.name.startswith("_") and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]


def describe(path):
    """The parameters of the function or class at a dotted path, and a dataclass's fields."""
    thing = pkgutil.resolve_name(path)
    if not callable(thing) or (isinstance(thing, type) and issubclass(thing, Exception)):
        return {"parameters": [], "fields": []}
    fields = [each.name for each in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []
    return {"parameters": parameters_of(thing), "fields": [name for name in fields if not name.startswith("_")]}


def broken_calls(released, current):
    """The ways in which a call that suited the `released` parameters would fail, or mean something else."""
    now = {each["name"]: each for each in current}
    problems = []
    for position, old in enumerate(released):
        new = now.get(old["name"])
        if new is None:
            problems.append(f"{old['name']} is gone")
        elif old["kind"] != "KEYWORD_ONLY" and (new["kind"] != old["kind"] or current.index(new) != position):
            problems.append(f"{old['name']} is no longer argument {position}")
        elif new["required"] and not old["required"]:
            problems.append(f"{old['name']} has become required")
        elif "default" in old and new.get("default", ...) != old["default"]:
            problems.append(f"{old['name']} has another default")
    known = {each["name"] for each in released}
    return problems + [f"{name} is new and required" for name in now.keys() - known if now[name]["required"]]


def dotted_keys(node, prefix=""):
    for key, value in node.items():
        if isinstance(value, dict) and value:
            yield from dotted_keys(value, f"{prefix}{key}.")
        else:
            yield prefix + key


def layout_of(folder):
    """Each result file under a folder, with its columns, arrays or keys."""
    layout = {}
    for file in sorted(folder.rglob("*")):
        if file.suffix == ".csv":
            with file.open(encoding="utf-8", newline="") as text:
                names = next(csv.reader(text))
        elif file.suffix == ".npz":
            with np.load(file) as arrays:
                names = list(arrays)
        elif file.name == "results.json":
            stored = json.loads(file.read_bytes())
            figures = {key: stored[key] for key in ("run", "metrics", "untouched")}
            names = [*stored, *dotted_keys(figures), *(f"provenance.{key}" for key in stored["provenance"])]
        elif file.name in ("whatchanged.json", "sweep.json"):
            names = list(json.loads(file.read_bytes()))
        else:
            continue
        layout[file.relative_to(folder).as_posix()] = names
    return layout
