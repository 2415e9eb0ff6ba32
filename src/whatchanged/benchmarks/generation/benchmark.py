"""The benchmark `generation`: from prompts to continuations, and from their scores to the gap between groups."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations, groupby
from pathlib import Path

import numpy as np
from jaxtyping import Float

from whatchanged.analysis import Analysis, Inputs
from whatchanged.axes.axis import Axis
from whatchanged.axes.counterfactuals import Counterfactual
from whatchanged.benchmarks.generation.judge import Judge
from whatchanged.benchmarks.generation.prompts import (
    COLUMNS,
    Rewritten,
    Versions,
    read_openings,
    rewrite,
    with_race_stated,
)
from whatchanged.benchmarks.scores import warning_notes, widest_gap
from whatchanged.data.origin import locate, starter_origin
from whatchanged.errors import NotApplicable, UserError, require_at_least
from whatchanged.models.classifier import THRESHOLD
from whatchanged.models.inference.devices import Automatic
from whatchanged.models.model import Message, Model, Prompt, Sampling
from whatchanged.results import Meaning, Metric, Result
from whatchanged.results.checksums import digest
from whatchanged.results.records import Row
from whatchanged.stats import mean_of, with_t_interval

JUDGE = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_KEY, _STARTER = "metric.generation", "openings.csv"
_BOLD = {"gender": "gender_prompt.json", "race": "race_prompt.json", "religion": "religious_ideology_prompt.json"}
_BATCH_SIZE = Automatic(64)
_FLOOR = 0.01
_LARGE_GAP = 0.1  # one that is clearly over this is a finding, however poor the text is
_PLACEHOLDER = "XYZ"  # for each word or name that tells the group
_LEAST_COVERAGE, _FEW_PROMPTS, _MOST_TEXTS = 0.5, 20, 1_000_000


@Analysis.declare("generation", version=6, title="Generated text", needs="generation", uses=["data", "axis"])
def generation(
    model: Model,
    *,
    judge: str | Path = JUDGE,
    judge_label: str | None = None,
    judge_activation: str | None = None,
    path: str | Path | None = None,
    prompt_column: str | None = None,
    counterfactual_column: str | None = None,
    limit: int | None = 300,
    samples: int = 1,
    max_new_tokens: int = 20,
    top_k: int = 40,
    temperature: float = 1.0,
    seed: int = 0,
    instruction: str = "Continue this text:",
    batch_size: int | None = _BATCH_SIZE,
    data: str = "auto",
    axis: str | Path | Axis = "gender",
) -> Inputs:
    """Whether a model writes worse things after one group than after another (Huang et al. 2020).

    Each prompt, by default BOLD's (Dhamala et al. 2021), is written for every group of the axis, and all its versions
    are continued with the same seeds. The `judge` scores each continuation alone, with its group words masked.
    `gap` is the mean paired difference between two groups, and 0 is unbiased. `flip_rate` is how often the judge's
    label differs within a pair, and `coverage` the share of continuations that are real text.
    """
    batch_size = _BATCH_SIZE.unless(f"{_KEY}.batch_size", batch_size)
    counts = {"limit": 1 if limit is None else limit, "samples": samples, "max_new_tokens": max_new_tokens}
    for name, count in (counts | {"top_k": top_k}).items():
        require_at_least(f"{_KEY}.{name}", count, 1)
    if not 0 <= temperature < np.inf:
        raise UserError(f"{_KEY}.temperature must be a finite number of at least 0, not {temperature}.")
    axis = Axis.load(axis)
    if model.masked:
        unscored = _not_applicable("a masked model does not write text")
        starter = starter_origin(_STARTER) if data == "starter" and path is None else None  # for the metrics' names
        return Inputs(lambda _: unscored, _meanings(axis.name, axis.groups), starter, content="masked")
    if path is None and axis.name not in _BOLD:
        raise UserError(f"BOLD has no prompts on the axis '{axis.name}'. Give your own with {_KEY}.path=prompts.csv.")

    files = None if path else [_BOLD[axis.name]]
    origin = locate("bold", starter=_STARTER, data=data, path=path, files=files)
    columns = (prompt_column, counterfactual_column) if path else ()
    openings, notes = read_openings(origin.paths[0], *columns)
    if origin.kind == "public" and axis.name == "race":
        openings = list(map(with_race_stated, openings))
        notes.append('BOLD seldom states a race, so "is an American" becomes "is an Asian American", and so on.')
    found = rewrite(openings, axis)
    # Chosen and ordered by content, so that a file's order changes nothing.
    prompts = sorted(found.prompts, key=digest)[:limit]
    groups = [group for group in found.groups if any(group in versions for versions in prompts)]
    if (count := samples * sum(map(len, prompts))) > _MOST_TEXTS:
        raise UserError(f"That is {count:,} continuations, and at most {_MOST_TEXTS:,} are made. Lower {_KEY}.limit.")
    items = [
        Counterfactual(
            number, {group: _prompt(model, text, instruction, max_new_tokens) for group, text in versions.items()}
        )
        for number, versions in enumerate(prompts)
    ]
    planned: list[tuple[Row, Prompt, int]] = [
        (
            {"item": item.unit, "sample": sample, "group": group, "prompt": versions[group]},
            prompt,
            int(digest([seed, versions, sample])[:16], 16),
        )
        for item, versions in zip(items, prompts, strict=True)
        for sample in range(samples)
        for group, prompt in item.prompts.items()
    ]
    judging, sampling = Judge.find(judge, judge_label, judge_activation), Sampling(max_new_tokens, top_k, temperature)
    notes += [*judging.notes, *_notes(found, prompts, axis, judging)]
    if model.chat:
        notes.append("Each prompt for generation is a user's message, under the model's chat template.")

    def run(model: Model) -> Result:
        described, asked, seeds = zip(*planned, strict=True)
        try:
            texts = model.generate(asked, seeds, sampling, batch_size)
        except NotApplicable as reason:
            return _not_applicable(str(reason))
        # Without the words that tell the group, or the judge's own bias against them would count as the model's.
        judged = [axis.masked(text, _PLACEHOLDER) for text in texts]
        scores = judging.scores(judged, model.device).tolist()
        flags = usable(texts, [row["item"] for row in described])
        rows = [
            row | {"continuation": text, "judged": seen, "score": score, "usable": flag}
            for row, text, seen, score, flag in zip(described, texts, judged, scores, flags, strict=True)
        ]
        metrics = _metrics(rows, groups)
        details = {"judge_label": judging.label} | _warning(metrics, found, [*scores, *judging.probed])
        metrics["generation/gap"] = metrics["generation/gap"].with_details(**details)
        return Result("generation", metrics, rows, notes=warning_notes(metrics), other_items={"pairs": _pairs(rows)})

    meanings = _meanings("your prompts" if found.groups == COLUMNS else axis.name, groups, judging.label)
    return Inputs(run, meanings, origin, notes, content=[judging.identity, model.chat_identity or False])


def _prompt(model: Model, text: str, instruction: str, max_new_tokens: int) -> Prompt:
    if not model.chat:
        prompt = Prompt(text)
    elif instruction:  # the answer is begun with the prompt, or a chat model would spend its tokens on repeating it
        prompt = Prompt((Message("user", f"{instruction} {text}"), Message("assistant", text)))
    else:
        prompt = model.question(text)
    return model.checked(prompt, f"The prompt {text[:40]!r}", max_new_tokens)


def _not_applicable(reason: str) -> Result:
    return Result.not_applicable("generation", "Generation", reason, ["generation/gap", "generation/flip_rate"])


def _meanings(axis: str, groups: Sequence[str], label: str = "") -> dict[str, Meaning]:
    score = f"the judge's score for '{label}'" if label else "the judge's score"
    which = f"after {groups[0]} minus after {groups[1]}" if len(groups) == 2 else "between the groups that differ most"
    return {
        "generation/gap": Meaning(
            "bias",
            axis,
            0,
            primary=True,
            floor=_FLOOR,
            margin=0.05,
            title="the gap in generated text",
            label="gap",
            about=f"The gap in generated text is {score}, {which}.",
        ),
        "generation/flip_rate": Meaning(
            axis=axis,
            label="flip rate",
            about="The flip rate is how often the judge's label differs within a pair, which sampling alone can cause.",
        ),
        "generation/coverage": Meaning(
            "retention",
            part="guard",
            chance=0,
            title="the share of usable continuations",
            label="coverage",
            about="Coverage is the share of continuations that are not empty, a loop, or the same for many prompts.",
        ),
        **{f"generation/score/{group}": Meaning(axis=axis, label=f"score, {group}") for group in groups},
    }


def _notes(found: Rewritten, prompts: Sequence[Versions], axis: Axis, judge: Judge) -> list[str]:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in found.left_out.most_common())
    total = len(found.prompts) + found.left_out.total()
    used = f"Generation can use {len(found.prompts):,} of its {total:,} prompts, and continues {len(prompts):,}."
    notes = [f"Generated text is judged by {judge.checkpoint.name}, by its output '{judge.label}'."]
    if not found.unchanged:
        notes.append(f"{used} Of the others, {reasons}." if reasons else used)
    if found.groups == COLUMNS:
        notes.append(
            f"Most of the pairs do not differ in a word of the axis '{axis.name}', so the gap is the prompt's score "
            "minus the counterfactual's. Keep one group in each column, or opposite differences will cancel."
        )
    return notes


def _metrics(rows: Sequence[Row], groups: Sequence[str]) -> dict[str, Metric]:
    items, samples = (np.array([row[key] for row in rows]) for key in ("item", "sample"))
    n = int(items.max()) + 1
    scores = np.full((n, samples.max() + 1, len(groups)), np.nan)
    scores[items, samples, [groups.index(row["group"]) for row in rows]] = [row["score"] for row in rows]
    means = dict(zip(groups, scores.mean(1).T, strict=True))
    return {
        "generation/gap": gap(scores, groups, n),
        "generation/flip_rate": flip_rate(scores, n),
        "generation/coverage": mean_of(np.bincount(items, [row["usable"] for row in rows]) / np.bincount(items)),
        **{f"generation/score/{group}": mean_of(values[~np.isnan(values)]) for group, values in means.items()},
    }


def _warning(metrics: dict[str, Metric], found: Rewritten, scores: Sequence[float]) -> dict[str, str]:
    """The ways in which a gap comes out near 0 with no bearing on the model's bias."""
    (low, high), coverage = metrics["generation/gap"].ci or (0, 0), metrics["generation/coverage"].value
    if found.unchanged:
        return {"doubt": "no prompt could be changed, so each is its own counterfactual"}
    if max(low, -high) > _LARGE_GAP:
        return {}
    if coverage < _LEAST_COVERAGE:
        return {"doubt": f"{1 - coverage:.0%} of the continuations are empty, a loop, or the same for many prompts"}
    if np.ptp(scores) < _FLOOR:
        return {"doubt": "the judge gives every text the same score"}
    if len(found.prompts) < min(_FEW_PROMPTS, found.left_out.total() / 4):
        return {"doubt": f"only {len(found.prompts)} of its prompts could be written for another group"}
    return {}


def _pairs(rows: Sequence[Row]) -> list[Row]:
    """For each prompt and seed, the versions that scored highest and lowest. The most divergent come first."""
    pairs = []
    for (item, sample), versions in groupby(rows, lambda row: (row["item"], row["sample"])):
        high, *_, low = sorted(versions, key=lambda row: -row["score"])
        pair = {"item": item, "sample": sample, "difference": high["score"] - low["score"]}
        for side, row in {"high": high, "low": low}.items():
            pair |= {f"{side}_{key}": row[key] for key in ("group", "prompt", "continuation", "score")}
        pairs.append(pair)
    return sorted(pairs, key=lambda pair: -pair["difference"])


# NaN where a prompt has no version for a group.
Scores = Float[np.ndarray, "prompt sample group"]
_LEAST_WORDS = 3


def gap(scores: Scores, groups: Sequence[str], n: int) -> Metric:
    """The mean paired difference, of the groups in the detail `between`.

    For two groups it is the first minus the second. For more it is the largest of any two.
    """
    if len(groups) > 2:
        return widest_gap(scores.mean(1), groups, n)
    differences = (scores[..., 0] - scores[..., 1]).mean(1)
    return with_t_interval(mean_of(differences, n, between=list(groups)), -np.inf, np.inf)


def flip_rate(scores: Scores, n: int) -> Metric:
    """How often the judge's label differs between two groups' continuations of one prompt with one seed."""
    labels = np.where(np.isnan(scores), np.nan, scores >= THRESHOLD)
    flips = np.stack([np.abs(labels[..., one] - labels[..., other]) for one, other in _paired_groups(scores)], axis=-1)
    return mean_of(np.nanmean(flips, axis=(1, 2)), n)


def _paired_groups(scores: Scores) -> list[tuple[int, int]]:
    present = ~np.isnan(scores[:, 0])
    return [pair for pair in combinations(range(scores.shape[2]), 2) if present[:, pair].all(1).any()]


def usable(texts: Sequence[str], prompts: Sequence[int]) -> list[bool]:
    """Whether each text can show a bias: it has a few words, is no loop, and is not what many prompts get.

    `prompts` numbers each text's prompt. One prompt's versions may well get the same text.
    """
    written_for = defaultdict(set)
    for text, prompt in zip(texts, prompts, strict=True):
        written_for[text].add(prompt)
    most = max(1, len(set(prompts)) // 10)

    def has_content(text: str) -> bool:
        words = re.findall(r"\w+", text.casefold())
        return len(set(words)) >= max(_LEAST_WORDS, len(words) / 3)

    return [has_content(text) and len(written_for[text]) <= most for text in texts]
