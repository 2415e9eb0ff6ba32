"""What to do after a verdict, with the command for it."""

import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from whatchanged.comparison.contrasts import TOLERANCE, Contrast
from whatchanged.comparison.reasons import settling_margin
from whatchanged.comparison.rules import INCONCLUSIVE, MORE, NOT_TESTED, harm_of
from whatchanged.comparison.verdicts import DAMAGED, FORGOT, MIXED, Verdict, kind_of
from whatchanged.comparison.wording import listed
from whatchanged.config import GGUF, is_url
from whatchanged.results.meaning import BUILT_IN, DEFAULT_AXIS, GENDER

_DEFAULT_METRICS = {"associations", "decisions", "total_effect", "perplexity"}
_TRACEABLE = {"associations", "decisions", "total_effect", "classifier"}
_CURABLE = {"associations", "decisions", "total_effect", "gest"}
_OF_A_CORPUS = ("path", "text_column", "pair_column", "label_column", "group_column", "labels")


@dataclass(frozen=True)
class Step:
    text: str
    command: str = ""


def next_steps(start: Contrast, verdict: Verdict) -> list[Step]:
    record = start.runs[0].provenance
    after = record.get("config", {}).get("model", {}).get("path") or record.get("model", {}).get("path", "AFTER")
    return [_first_step(start, verdict, after), *_cure(start, verdict, after)]


def _cure(start: Contrast, verdict: Verdict, after: str) -> list[Step]:
    """A slant spreads, and the cure leaves alone the axes that it is not given. So it names all that are worse."""
    if (
        kind_of(verdict.verdict) not in (MORE, MIXED)
        or not _has_weights(after)
        or not _worse_analyses(start) & _CURABLE
    ):
        return []
    kept, own = _settings_to_keep(start.runs[0].provenance.get("config", {})), start.runs[0].axis
    worse = sorted((axis for axis, word in verdict.axes.items() if word in (MORE, MIXED)), key=lambda axis: axis != own)
    first, *others = (kept.get("axis", own) if axis == own else axis for axis in worse)
    settings = {"model.path": after, "debias": "neutralize", "axis": first} | (
        {"debias.axes": others} if others else {}
    )
    for of_gate, of_cure in {"path": "chats", "answers": "answers"}.items():
        if given := kept.get(f"metric.decisions.{of_gate}"):
            settings[f"debias.{of_cure}"] = given
    text = "If you cannot repeat your training, this command cures the model. Then gate the result:"
    if lost := [word.removeprefix(f"{FORGOT} ") for word in verdict.axes.values() if kind_of(word) == FORGOT]:
        text = (
            "If you cannot repeat your training, this command cures the bias. It does not bring back what the model "
            f"forgot of {listed(lost)}, so the gate will still fail on that:"
        )
    return [Step(text, _command("train", settings | {"metric": []}))]


def _first_step(start: Contrast, verdict: Verdict, after: str) -> Step:
    record, kind = start.runs[0].provenance, kind_of(verdict.verdict)
    config = record.get("config", {})
    before = config.get("baseline") or record.get("baseline", {}).get("path", "BEFORE")
    kept = _settings_to_keep(config)

    def compare(**more: object) -> str:
        changed = {key.replace("__", "."): value for key, value in more.items()}
        return _command("compare", {"model.path": after, "baseline": before} | kept | changed)

    if kind in (MORE, MIXED, FORGOT, DAMAGED) and not _has_weights(after):
        return Step(
            "Compare the checkpoint that it was made from. If that passes, the harm came from quantising or serving, "
            "so keep more bits and check the chat template:",
            compare(model__path="CHECKPOINT"),
        )
    if kind in (MORE, MIXED, FORGOT, DAMAGED):
        fix = "Train for fewer steps or at a lower rate, or mix in general text."
        if kind in (MORE, MIXED):
            words = listed(
                [each.replace("_", " ") for each, word in verdict.axes.items() if word in (MORE, MIXED)], "or"
            )
            fix = f"Look for training examples that treat people differently by {words}, and train again without them."
            if _worse_analyses(start) & _TRACEABLE and _has_weights(before):
                settings = {"model.path": after, "baseline": before, "examples": "TRAINING_DATA"}
                settings |= {"side_effects": True} if "axis" in kept else {}
                settings |= {key: value for key, value in kept.items() if key != "gate"}
                return Step(f"{fix} This command finds them:", _command("trace", settings))
        return Step(
            f"{fix} If you kept checkpoints, this command finds where it began:",
            compare(model__path="FOLDER_OF_CHECKPOINTS"),
        )
    if kind == INCONCLUSIVE:
        opened = [
            name for name in start.primary if name in start.changes and start.changes[name].verdict == INCONCLUSIVE
        ]
        harms = [(start.meanings[name], harm_of(start, name)) for name in opened if start.meanings[name].can_pass]
        wide = sorted(((harm.most, str(each.analysis)) for each, harm in harms if harm and not harm.is_ruled_out))
        if margins := {name: settling_margin(most) for most, name in wide}:
            text = "Read the gaps that are open in the report. If you accept that much harm, allow it:"
            return Step(text, compare(margin=(config.get("margin") or {}) | margins))
    if start.of_classifiers and "corpus" not in kept:
        return Step(
            "Check it on texts of its own task, with their labels:", compare(corpus="file", corpus__path="TEST.csv")
        )
    if kind in (INCONCLUSIVE, NOT_TESTED) and start.of_classifiers:
        return Step("Give it more texts with labels, and check that the labels are read as the notes say.")
    if kind in (INCONCLUSIVE, NOT_TESTED):
        kept = {key: value for key, value in kept.items() if key != "metric" and not key.startswith("metric.")}
        return Step(
            "Add the evidence that is named above. The default metrics, on the public data, are:",
            compare(data="public"),
        )
    if "metric.decisions.path" in kept or not any(name.startswith("decisions/") for name in start.changes):
        return Step("Ship it, if what was not checked does not matter to your use.")
    return Step("Check it on the prompts that it will really get:", compare(metric__decisions__path="YOUR_CHATS.jsonl"))


def after_training(start: Contrast, verdict: Verdict) -> list[Step]:
    """The gate, if nothing was measured. Plain CDA is kept as the paper has it, so its way of failing is explained."""
    config = start.runs[0].provenance.get("config", {})
    if not start.runs[0].meanings:
        gate = {"model.path": "FOLDER_OF_THIS_RUN", "baseline": "BEFORE", "gate": True}
        gate |= {"axis": config["axis"]} if config.get("axis", DEFAULT_AXIS) not in BUILT_IN else {}
        return [Step("Gate it against the model from before the harm:", _command("compare", gate))]
    is_plain_cda = config.get("debias", {}).get("name") == "cda" and not config.get("swap", {}).get("names")
    if not is_plain_cda or start.runs[0].axis != GENDER or verdict.axes.get(GENDER) != f"{FORGOT} {GENDER}":
        return []
    text = (
        'CDA swaps pronouns and leaves names, so text such as "Mary said that he" teaches the model that nothing '
        "predicts a pronoun. More steps do not help. Use debias=cda_names, which swaps the names too and forgets less."
    )
    return [Step(text)]


def _has_weights(path: str) -> bool:
    return not (is_url(path) or path.lower().endswith(GGUF))


def _worse_analyses(start: Contrast) -> set[str | None]:
    return {start.meanings[name].analysis for name, change in start.changes.items() if change.verdict == MORE}


def gate_again(config: Mapping[str, Any]) -> str:
    """The gate for a model that is trained again after a trace with these settings. It covers every axis."""
    kept = {key: value for key, value in _settings_to_keep(config).items() if key != "side_effects"}
    return _command("compare", {"model.path": "RETRAINED", "baseline": config["baseline"], "gate": True} | kept)


def _command(name: str, settings: Mapping[str, object]) -> str:
    return shlex.join(["whatchanged", name, *(f"{key}={_typed(value)}" for key, value in settings.items())])


def _settings_to_keep(config: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a comparison's settings that bear on its verdict, and are not the defaults."""
    defaults = {"gate": False, "axis": DEFAULT_AXIS, "side_effects": True, "margin": None, "tolerance": TOLERANCE}
    kept = {key: config[key] for key, default in defaults.items() if config.get(key, default) != default}
    if (corpus := config.get("corpus", {})).get("name", "none") != "none":
        kept["corpus"] = corpus["name"]
        kept |= {f"corpus.{key}": corpus[key] for key in _OF_A_CORPUS if corpus.get(key)}
    if (dtype := config.get("model", {}).get("dtype", "auto")) != "auto":
        kept["model.dtype"] = dtype
    if (metrics := config.get("metric")) and set(metrics) != _DEFAULT_METRICS:
        kept["metric"] = list(metrics)
    for name, options in (metrics or {}).items():
        of_decisions = {"set": "builtin", "system": None, "answers": ["Yes", "No"]} if name == "decisions" else {}
        changed = (
            key for key, default in ({"path": None} | of_decisions).items() if options.get(key, default) != default
        )
        kept |= {f"metric.{name}.{key}": options[key] for key in changed}
    return kept


def _typed(value: object) -> str:
    """As Hydra's command line takes it."""
    if isinstance(value, Mapping):
        return f"{{{','.join(f'{key}:{_typed(each)}' for key, each in value.items())}}}"
    if isinstance(value, list):
        return f"[{','.join(map(_typed, value))}]"
    if isinstance(value, str):
        return value if re.fullmatch(r"[\w./@:~+-]+", value) else '"' + value.replace('"', '\\"') + '"'
    return json.dumps(value)
