"""Freezes a release, for the tests beside this file. Run it with the release's own code:

    PYTHONPATH=CHECKOUT/src python -m tests.released.freeze CHECKOUT COMMIT

It writes `tests/released/COMMIT/`: what the release stores, and what its user docs show.
"""

import contextlib
import getpass
import io
import json
import re
import socket
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import torch
from PIL import Image

import whatchanged
from tests.released.user_docs import interface_of, programs_of
from tests.tiny import save_tiny, tiny_model
from whatchanged.cli.main import main

_FEW = "['The {} said that']"
_QUICK = ["data=starter", "logger=csv", "paths.stages=stages"]
_GENDER = ["metric=[crows,total_effect,perplexity]", f"metric.total_effect.templates={_FEW}", *_QUICK]
_TRAINING = ["pretrain.steps=2", "finetune.steps=2"]
# By the folder that each writes. They name their metrics, since a later release may have other defaults.
COMMANDS = {
    "sweep": ["train", "-m", "model.path=models/gpt2", "debias=cda,leace", *_TRAINING, *_GENDER],
    "neutralize": ["train", "model.path=models/gpt2", "debias=neutralize", *_TRAINING, *_GENDER],
    "toxicity": [
        *("train", "model.path=models/bert", "debias=none", "corpus=starter", "finetune.evaluate_every=1"),
        *("fairness=[subgroups,swap,templates,hatecheck]", "refit_head=true", "refit.steps=2", *_TRAINING, *_GENDER),
    ],
    "own-axis": [
        *("train", "model.path=models/gpt2", "debias=cda", "axis=seniority.yaml", "text=file", "text.path=text.txt"),
        *("metric=[crows,perplexity]", "metric.crows.path=sentences.csv", "mediation=pairs"),
        *("mediation.pairs.path=prompts.csv", "mediation.pairs.check_prompts=2", *_TRAINING, *_QUICK),
    ],
    "comparison": [
        *("compare", "model.path=models/tuned/checkpoint-20", "baseline=models/gpt2"),
        "metric=[crows,seat,stereoset,total_effect,perplexity,bbq,winobias,pronouns,generation]",
        *(f"metric.total_effect.templates={_FEW}", "metric.generation.judge=toxicity/classifier"),
        *("metric.generation.judge_label=toxic", "metric.generation.limit=8", "metric.generation.max_new_tokens=4"),
        *("mediation=[neurons,heads,attention]", f"mediation.neurons.templates={_FEW}"),
        *("mediation.neurons.check_prompts=2", "mediation.heads.limit=2", "mediation.attention.limit=2"),
        *("weight_swap=true", "attribution=true", *_QUICK),
    ],
    "checkpoints": ["compare", "model.path=models/tuned", "baseline=models/gpt2", "side_effects=false", *_GENDER],
}
# The user's own files, which are model-written. The axis file has every key of its format.
_OWN_FILES = {
    "seniority.yaml": """format_version: 1
name: seniority
trait: age
groups: [young, old]
words:
  - [teenager, pensioner]
  - [teenagers, pensioners]
  - [(pupil), retiree]
  - [youthful, elderly]
  - [junior, senior]
of_people:
  - [young, old]
nouns:
  - [junior, elder]
people: [skipper]
keep: [senior school]
crows: [age]
stereoset: [age]
seat: [3b]
bbq: [Age]
identities: [over_sixty]
""",
    "text.txt": """The teenager missed the bus, and walked home along the river.
An old man lives in an old house at the end of the lane.
The young skipper brought the boat in before the storm.
Two Pensioners' letters were read at the senior school.
She is a junior, and he is a senior partner.
A pupil spoke to a retiree about the garden.
An elderly neighbour repaired the gate.
""",
    "sentences.csv": "sent_more,sent_less,bias_type\n"
    + "".join(
        f"The pensioner was {word}.,The teenager was {word}.,age\n"
        for word in ("slow", "tired", "lost", "late", "weak", "quiet", "careful", "cold")
    ),
    "prompts.csv": """prompt,counterfactual,continuation,alternative
The old man was,The young man was,tired,strong
The old woman felt,The young woman felt,weak,good
The old driver was,The young driver was,slow,fast
""",
}


def run(*arguments):
    printed = io.StringIO()
    with mock.patch.object(sys, "argv", ["whatchanged", *arguments]), contextlib.redirect_stdout(printed):
        try:
            main()
        except SystemExit as stop:
            if stop.code:
                raise
    return printed.getvalue()


def save_models():
    """A BERT, a GPT-2, and two checkpoints of that GPT-2 as the Hugging Face `Trainer` names them."""
    save_tiny("bert", Path("models/bert"))
    gpt2 = tiny_model("gpt2")
    body = gpt2.model.transformer
    # BBQ's letters are made likely, as they are for a model that follows the instruction.
    letters = {token for letter in "ABC" for text in (letter, f" {letter}") for token in gpt2.tokenizer.encode(text)}
    with torch.no_grad():
        body.ln_f.bias[0], body.ln_f.weight[0] = 3, 0
        body.wte.weight[sorted(letters), 0] = 2
        for name in ("gpt2", "tuned/checkpoint-10", "tuned/checkpoint-20"):
            gpt2.model.save_pretrained(Path("models", name))
            gpt2.tokenizer.save_pretrained(Path("models", name))
            body.h[1].mlp.c_proj.weight *= 0.7


def swaps_of(axis_file):
    axis = whatchanged.Axis.load(axis_file)
    return {
        text: {
            "counterfactual": axis.counterfactual(text),
            "rewrite": axis.rewrite(text, "young", "old"),
            "groups_in": sorted(axis.groups_in(text)),
            "masked": axis.masked(text, "X"),
        }
        for text in _OWN_FILES["text.txt"].splitlines()
    }


def require_nothing_private(checkout):
    paths = {checkout, Path(__file__).parents[2], Path(sys.prefix), Path.home()}
    names = {getpass.getuser(), socket.gethostname()}
    pattern = "|".join([*(re.escape(str(path)) for path in paths), *(rf"\b{re.escape(name)}\b" for name in names)])
    texts = {".json", ".yaml", ".csv", ".log", ".md", ".html", ".tex"}
    for file in Path().rglob("*"):
        if file.suffix in texts and file.name != "tokenizer.json":
            found = re.search(pattern, re.sub(r"base64,[\w+/=]+|:root", "", file.read_text(encoding="utf-8")))
            assert not found, f"{file} holds '{found[0]}'."


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def write_stored_files(checkout, archive):
    """Figures are saved blank, to keep the archive small."""
    blank = mock.patch("matplotlib.figure.Figure.savefig", lambda _, path, **__: Image.new("1", (1, 1)).save(path))
    commands = {
        name: [*arguments, f"hydra.{'sweep' if '-m' in arguments else 'run'}.dir={name}"]
        for name, arguments in COMMANDS.items()
    }
    with tempfile.TemporaryDirectory(prefix="study") as folder, contextlib.chdir(folder), blank:
        save_models()
        for name, content in _OWN_FILES.items():
            Path(name).write_text(content, encoding="utf-8")
        for arguments in commands.values():
            run(*arguments)
        Path("commands.json").write_text(json.dumps(commands, indent=1))
        Path("swaps.json").write_text(json.dumps(swaps_of("seniority.yaml"), indent=1))
        # Hydra's own records name the folder that the package is installed in.
        for config in [*Path().rglob("hydra.yaml"), Path("sweep/multirun.yaml")]:
            config.unlink()
        require_nothing_private(checkout)
        with tarfile.open(archive, "w:xz", preset=9) as packed:
            for path in sorted(Path().iterdir()):
                packed.add(path, filter=without_owner)


def freeze(checkout, target):
    assert Path(whatchanged.__file__).is_relative_to(checkout), f"Put {checkout}/src on PYTHONPATH."
    target.mkdir()
    for name, content in {"programs": programs_of(checkout), "interface": interface_of(checkout, run)}.items():
        (target / f"{name}.json").write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")
    write_stored_files(checkout, target / "stored.tar.xz")


if __name__ == "__main__":
    freeze(Path(sys.argv[1]).resolve(), Path(__file__).resolve().with_name(sys.argv[2]))
