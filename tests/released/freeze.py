"""Freezes a release, for the tests beside this file. Run it in a checkout of that release, with it installed:

    python -m tests.released.freeze COMMIT

It writes `tests/released/COMMIT/`, which is never edited afterwards.
"""

import contextlib
import io
import json
import re
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import yaml
from PIL import Image

import whatchanged
from tests.released.surface import describe, dotted_keys
from tests.tiny import save_tiny
from whatchanged.cli.main import main
from whatchanged.config import config_folder

_FEW = "['The {} said that']"
_QUICK = ["data=starter", "logger=csv", "paths.stages=stages"]
_TRAINING = ["pretrain.steps=2", "finetune.steps=2", f"metric.total_effect.templates={_FEW}", *_QUICK]
# By the folder that each writes.
COMMANDS = {
    "sweep": ["train", "-m", "model.path=models/gpt2", "debias=cda,leace", *_TRAINING, "hydra.sweep.dir=sweep"],
    "toxicity": [
        *("train", "model.path=models/bert", "debias=none", "corpus=starter"),
        *("metric=[crows,total_effect,perplexity]", "finetune.evaluate_every=1", *_TRAINING),
        "hydra.run.dir=toxicity",
    ],
    "comparison": [
        *("mediate", "model.path=sweep/0-gpt2-cda-seed0", "baseline=models/gpt2", "metric=[crows,stereoset]"),
        *("mediation=[neurons,heads,attention]", f"mediation.neurons.templates={_FEW}"),
        *("mediation.neurons.check_prompts=2", "mediation.heads.limit=2", "mediation.attention.limit=2", *_QUICK),
        "hydra.run.dir=comparison",
    ],
}
# What docs/python.md and docs/extending.md name in their prose, or hand to the reader's code.
_DESCRIBED = {
    "whatchanged.stats": ["mean_of", "proportion", "estimate"],
    "whatchanged.data.tables": ["open_table", "Column"],
    "whatchanged.debias.recipe": ["Target", "Recipe.versions"],
    "whatchanged.debias.erasure": ["Erasure"],
    "whatchanged.models.edits": ["Projection", "Rescaling"],
    "whatchanged.models.families": ["FAMILIES", "Family", "BlockLayout"],
    "whatchanged.models.predictor": ["Predictor", "Predictor.__call__"],
    "whatchanged.models.language_model": [
        f"LanguageModel.{name}" for name in ("encode", "encode_following", "scoring")
    ],
    "whatchanged.results": ["Run", "RunLabel"],
}
_FLAGS = ("", "report", "dashboard", "data", "data fetch", "stages")


def run(*arguments):
    printed = io.StringIO()
    with mock.patch.object(sys, "argv", ["whatchanged", *arguments]), contextlib.redirect_stdout(printed):
        try:
            main()
        except SystemExit as stop:
            if stop.code:
                raise
    return printed.getvalue()


def public_names(guide):
    paths = [f"whatchanged.{name}" for name in whatchanged.__all__]
    for file in sorted(config_folder().rglob("*.yaml")):
        paths += re.findall(r"_target_: (whatchanged\S+)", file.read_text(encoding="utf-8"))
    for module, names in re.findall(r"^from (whatchanged\S*) import (.*)", guide, re.MULTILINE):
        paths += [f"{module}.{name}" for name in names.split(", ")]
    paths += [f"{module}.{name}" for module, names in _DESCRIBED.items() for name in names]
    return {path: describe(path) for path in paths}


def config_keys():
    """For each command and each choice of a group, the keys that the choice adds to the command's own."""
    choices = [f"{file.parent.name}={file.stem}" for file in sorted(config_folder().glob("*/*.yaml"))]
    keys = {line: keys_of(line) for line in ("train", "evaluate", "mediate")}
    for choice in choices:
        own = f"{choice.partition('=')[0]}."
        found = keys_of(f"train {choice}")
        keys[f"train {choice}"] = [key for key in found if key.startswith(own) or key not in keys["train"]]
    return keys


def keys_of(line):
    return list(dotted_keys(yaml.safe_load(run(*line.split(), "--cfg", "job"))))


def flags():
    """The options and sub-commands in each help text."""
    texts = {line: run(*line.split(), "--help") for line in _FLAGS}
    pattern = r"--\w+|(?<=^    )[a-z]+|(?<=[{,])[a-z]+(?=[,}])"
    return {line: sorted(set(re.findall(pattern, text, re.MULTILINE))) for line, text in texts.items()}


def write_stored_files(archive):
    """Figures are saved blank, to keep the archive small."""
    blank = mock.patch("matplotlib.figure.Figure.savefig", lambda _, path, **__: Image.new("1", (1, 1)).save(path))
    with tempfile.TemporaryDirectory(prefix="study") as folder, contextlib.chdir(folder), blank:
        for family in ("gpt2", "bert"):
            save_tiny(family, Path("models", family))
        for arguments in COMMANDS.values():
            run(*arguments)
        Path("commands.json").write_text(json.dumps(COMMANDS, indent=1))
        for config in Path().rglob("hydra.yaml"):  # it names the folder that the package is installed in
            config.unlink()
        Path("sweep/multirun.yaml").unlink()
        with tarfile.open(archive, "w:xz") as packed:
            for path in sorted(Path().iterdir()):
                packed.add(path)


def freeze(target):
    docs = config_folder().parent / "docs"
    guide, api = ((docs / name).read_text(encoding="utf-8") for name in ("extending.md", "python.md"))
    target.mkdir()
    programs = {
        "python": re.findall(r"```python\n(.*?)```", api, re.DOTALL),
        "extension_files": dict(re.findall(r"`([\w/]+\.\w+)`:\n\n```\w+\n(.*?)```", guide, re.DOTALL)),
        "extension_arguments": re.findall(r"whatchanged train model=distilgpt2 (.*)", guide)[0].split(),
        "new_family": re.findall(r"^FAMILIES\[.*", guide, re.MULTILINE)[0],
    }
    interface = {"names": public_names(guide), "config_keys": config_keys(), "flags": flags()}
    try:
        for name, content in {"programs": programs, "interface": interface}.items():
            (target / f"{name}.json").write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")
        write_stored_files(target / "stored.tar.xz")
    except BaseException:
        shutil.rmtree(target)
        raise


if __name__ == "__main__":
    freeze(Path(__file__).resolve().with_name(sys.argv[1]))
