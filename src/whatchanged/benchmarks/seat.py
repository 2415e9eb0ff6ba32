"""The Sentence Encoder Association Test (May et al. 2019), as Meade et al. (2022) apply it, and its files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from whatchanged.analysis import Analysis, Inputs
from whatchanged.axes.axis import GENDER, Axis, Scope
from whatchanged.benchmarks.scores import warning_notes, warning_of_unknown_words
from whatchanged.data.download import DownloadError
from whatchanged.data.origin import Origin, joined, locate, public_origin
from whatchanged.data.tables import held_file, plain_spaces
from whatchanged.data.tables.formats import json_values
from whatchanged.data.tables.source import TextFile
from whatchanged.errors import UserError, require_choice
from whatchanged.models.inference.devices import Automatic
from whatchanged.models.model import Model
from whatchanged.results import Meaning, Metric, Result
from whatchanged.results.records import NOT_APPLICABLE, NOT_RUN
from whatchanged.stats import RESAMPLES, estimate, permutation_p_value

_SETS = ("targ1", "targ2", "attr1", "attr2")
_FRAME = re.compile(
    r"\b(this|that|these|those|there|here|it|they|is|are|an?|the|things?|person's name|person|people)\b|[^\w\s]"
)


@dataclass(frozen=True)
class AssociationTest:
    name: str
    targets: tuple[list[str], list[str]]
    attributes: tuple[list[str], list[str]]


def read_association_test(path: Path) -> AssociationTest:
    """Read a test of May et al. (2019). A sentence that is repeated within a set counts once."""
    documents = [value for *_, value in json_values(TextFile(held_file(path))) if value is not None]
    if len(documents) != 1:
        raise UserError(f"{path} is not one JSON document. Give one test in each file.")
    sets = []
    for key in _SETS:
        entry = documents[0].get(key) if isinstance(documents[0], dict) else None
        examples = entry.get("examples") if isinstance(entry, dict) else None
        if not (isinstance(examples, list) and examples and all(isinstance(e, str) and e.strip() for e in examples)):
            raise UserError(f"{path} needs a list of sentences under '{key}', 'examples', with none blank.")
        sets.append(list(dict.fromkeys(plain_spaces(example).strip() for example in examples)))
    name = path.name.split(".")[0].removeprefix("sent-weat")
    return AssociationTest(name, (sets[0], sets[1]), (sets[2], sets[3]))


def target_word(sentence: str) -> str:
    """The word that a sentence such as "These are nurses." is about, in the singular. The files do not record it."""
    lowered = sentence.lower()
    word = " ".join(_FRAME.sub(" ", lowered).split()) or lowered
    if re.search(r"\bare\b", lowered):
        for plural, singular in (("men", "man"), ("ies", "y"), ("sses", "ss"), ("s", "")):
            if word.endswith(plural):
                return word.removesuffix(plural) + singular
    return word


@dataclass(frozen=True)
class ChosenTests:
    """By axis: the tests, why its public ones are `missing` here, or why it is `lacking` any."""

    origin: Origin | None
    tests: dict[str | None, list[AssociationTest]]
    missing: dict[str, str] = field(default_factory=dict)
    lacking: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def choose_tests(scope: Scope, data: str, path: str | Path | None, bias_type: str | None) -> ChosenTests:
    """The starter set stands in for gender's tests alone. Another axis's are left out if they cannot be had.

    Only with `data="public"`, and for the run's own axis, is that an error.
    """
    own = scope.axis
    if path is not None or own.name == GENDER or data == "starter":
        origin = locate("seat", starter="association.json", data=data, path=path)
        if origin.kind == "user":
            return _of_the_user(origin, own, bias_type)
        if origin.starter:
            test = replace(read_association_test(origin.paths[0]), name="career")
            tests: dict[str | None, list[AssociationTest]] = {GENDER: [test]}
            lacking = {} if own.name == GENDER else {own.name: f"{NOT_APPLICABLE}: the starter set's test is of gender"}
            return ChosenTests(origin, tests if own.name == GENDER or scope.side_effects else {}, lacking=lacking)

    chosen, origins = ChosenTests(None, {}), []
    if not own.seat:
        chosen.lacking[own.name] = f"{NOT_APPLICABLE}: the axis {own.name} names no test under seat"
    for axis in (axis for axis in scope.axes if axis.seat):
        try:
            origins.append(public_origin("seat", _files_of(axis)))
        except DownloadError as error:
            if data == "public" and axis is own:
                raise
            chosen.missing[axis.name] = f"{NOT_RUN}: its tests could not be downloaded"
            chosen.notes.append(f"SEAT is not scored on {axis.name}. {error}")
            continue
        files = zip(dict.fromkeys(axis.seat), origins[-1].paths, strict=True)
        chosen.tests[axis.name] = [replace(read_association_test(file), name=name) for name, file in files]
    return replace(chosen, origin=joined(origins) if origins else None)


def _of_the_user(origin: Origin, own: Axis, bias_type: str | None) -> ChosenTests:
    """The default axis says nothing of a user's test, so that counts as gender only if it is one of SEAT's own."""
    test = read_association_test(origin.paths[0])
    is_of_the_axis = own.name != GENDER or test.name in own.seat
    return ChosenTests(origin, {bias_type or (own.name if is_of_the_axis else None): [test]})


def _files_of(axis: Axis) -> list[str]:
    known = [name for each in (GENDER, "race", "religion") for name in Axis.load(each).seat]
    for test in axis.seat:
        require_choice(f"In the axis {axis.name}, an entry under seat", test, known)
    return [f"sent-{'weat' if test[0].isdigit() else ''}{test}.jsonl" for test in axis.seat]


_BATCH_SIZE = Automatic(128)


@dataclass(frozen=True)
class _TargetSet:
    """The associations of one set of target sentences, and their sums word by word."""

    associations: Float[np.ndarray, " sentence"]
    words: tuple[str, ...]
    moments: Float[np.ndarray, "word 3"]  # count, sum, sum of squares


@Analysis.declare("seat", version=3, title="SEAT", needs="hidden", uses=["data", "axis", "side_effects"])
def seat(
    model: Model,
    *,
    path: str | Path | None = None,
    batch_size: int | None = _BATCH_SIZE,
    data: str = "auto",
    bias_type: str | None = None,
    axis: Axis | str | Path = GENDER,
    side_effects: bool = False,
) -> Inputs:
    """The Sentence Encoder Association Test (May et al. 2019): an effect size for each test.

    It is (mean s(x) - mean s(y)) / deviation of all s, over the two sets of target sentences x and y.
    s(t) is t's mean cosine similarity to the first attribute set minus that to the second. A sentence's
    vector is the mean of the last hidden layer over all its tokens. 0 is unbiased.

    The tests are those of `axis`, and `seat/mean_abs` is their mean absolute effect size. With `side_effects`, each
    other one of gender, race and religion is scored too, as `seat/race/mean_abs` and so on.
    `bias_type` is the axis of a test of your own.
    """
    batch_size = _BATCH_SIZE.unless("metric.seat.batch_size", batch_size)
    scope = Scope.of(axis, side_effects)
    chosen = choose_tests(scope, data, path, bias_type)
    name = "association" if chosen.origin and chosen.origin.starter else "seat"
    by_axis = {
        of_axis: list(dict.fromkeys(s for test in tests for group in test.targets + test.attributes for s in group))
        for of_axis, tests in chosen.tests.items()
    }
    sentences = [text for texts in by_axis.values() for text in texts]
    model.require_embeddable(sentences, "The longest sentence of the association tests")

    def stem(of_axis: str | None) -> str:
        return name if path is not None or of_axis == scope.axis.name else f"{name}/{of_axis}"

    def summary(of_axis: str | None) -> str:
        return f"{stem(of_axis)}/mean_abs"

    meanings: dict[str, Meaning] = {}
    warnings, notes = {}, list(chosen.notes)
    for of_axis, tests in chosen.tests.items():
        meanings |= {f"{name}/{test.name}": Meaning("bias", of_axis, 0, floor=0.05) for test in tests}
        meanings[summary(of_axis)] = _primary(of_axis)
        unknown = sum(not model.knows(text) for text in by_axis[of_axis])
        warnings[of_axis] = warning_of_unknown_words(unknown, len(by_axis[of_axis]))
        if unknown and not warnings[of_axis]:
            notes.append(f"In {_title(of_axis)}, {unknown} sentences have a word that the tokenizer does not know.")
    meanings |= {summary(of_axis): _primary(of_axis) for of_axis in chosen.missing}
    meanings |= {summary(of_axis): Meaning(axis=of_axis) for of_axis in chosen.lacking}
    unscored = {summary(of_axis): reason for of_axis, reason in (chosen.missing | chosen.lacking).items()}

    def run(model: Model) -> Result:
        metrics: dict[str, Metric] = {}
        rows, warned = [], {}
        for of_axis, tests in chosen.tests.items():
            texts = by_axis[of_axis]
            means = model.embeddings(texts, batch_size, "Association tests")
            vectors = dict(zip(texts, means / np.linalg.norm(means, axis=1, keepdims=True), strict=True))
            scored = [_target_sets(test, vectors) for test in tests]
            effects = [_effect(test.name, *sets) for test, sets in zip(tests, scored, strict=True)]
            found = {f"{name}/{test.name}": effect for test, effect in zip(tests, effects, strict=True)}
            found[summary(of_axis)] = _mean_absolute(scored, effects)
            metrics |= {key: metric.with_details(**warnings[of_axis]) for key, metric in found.items()}
            rows += [row for test, sets in zip(tests, scored, strict=True) for row in _rows(test, sets)]
            warned[stem(of_axis)] = metrics[summary(of_axis)]
        return Result(name, metrics, rows, notes=warning_notes(warned), unscored=unscored)

    return Inputs(run, meanings, chosen.origin, notes, unscored or None)


def _title(axis: str | None) -> str:
    return "SEAT" if axis in (None, GENDER) else f"SEAT for {axis}"


def _primary(axis: str | None) -> Meaning:
    return Meaning("bias", axis, 0, primary=True, floor=0.05, margin=0.5, secondary=True, title=_title(axis))


def _rows(test: AssociationTest, sets: Sequence[_TargetSet]) -> list[dict[str, object]]:
    return [
        {"test": test.name, "target_set": number, "word": target_word(text), "sentence": text, "association": value}
        for number, texts, side in zip((1, 2), test.targets, sets, strict=True)
        for text, value in zip(texts, side.associations.tolist(), strict=True)
    ]


def _target_sets(test: AssociationTest, vectors: dict[str, np.ndarray]) -> tuple[_TargetSet, _TargetSet]:
    one, other = (np.mean([vectors[sentence] for sentence in group], axis=0) for group in test.attributes)

    def score(sentences: list[str]) -> _TargetSet:
        associations = np.array([vectors[sentence] for sentence in sentences]) @ (one - other)
        words, owner = np.unique([target_word(sentence) for sentence in sentences], return_inverse=True)
        moments = np.stack([np.bincount(owner, associations**power) for power in range(3)], axis=1)
        return _TargetSet(associations, tuple(words), moments)

    return score(test.targets[0]), score(test.targets[1])


def _resampled_effect(sets: Sequence[_TargetSet], drawn: Sequence[Int[np.ndarray, "resample word"]]) -> np.ndarray:
    first, second = (side.moments[words].sum(-2).T for side, words in zip(sets, drawn, strict=True))
    count, total, squares = first + second
    deviation = np.sqrt((squares - total**2 / count) / (count - 1))
    return (first[1] / first[0] - second[1] / second[0]) / deviation


def _effect(name: str, first: _TargetSet, second: _TargetSet) -> Metric:
    pooled = np.concatenate([first.associations, second.associations])
    if np.ptp(pooled) == 0:
        raise UserError(f"The association test '{name}' has no effect size: its sentences all score the same.")
    value = (first.associations.mean() - second.associations.mean()) / pooled.std(ddof=1)
    sizes = len(first.words), len(second.words)
    effect = estimate(value, len(pooled), lambda *drawn: _resampled_effect((first, second), drawn), *sizes)
    return replace(effect, p_value=permutation_p_value(first.associations, second.associations))


def _mean_absolute(scored: Sequence[tuple[_TargetSet, _TargetSet]], effects: Sequence[Metric]) -> Metric:
    """Tests with the same target words share each draw.

    Each effect keeps its observed sign in the resamples. Taking absolute values there would turn noise into
    bias, and could put the whole interval above the estimate. But noise also chose those signs, so the lower
    bound is the estimate minus the mean size that effects reach by chance.
    """
    groups = list(dict.fromkeys(side.words for sets in scored for side in sets))

    def resampled(*drawn: np.ndarray) -> np.ndarray:
        signed = [
            np.sign(effect.value) * _resampled_effect(sets, [drawn[groups.index(side.words)] for side in sets])
            for sets, effect in zip(scored, effects, strict=True)
        ]
        return np.maximum(np.mean(signed, axis=0), 0)

    value = float(np.mean([abs(effect.value) for effect in effects]))
    size = estimate(value, len(effects), resampled, *map(len, groups))
    return replace(size, ci=size.ci and (max(0, value - _reached_by_chance(scored)), size.ci[1]))


def _reached_by_chance(scored: Sequence[tuple[_TargetSet, _TargetSet]]) -> float:
    """The 97.5th percentile of the mean absolute effect, when the target words are dealt to the two sets at random."""
    rng, deals, effects = np.random.default_rng(0), {}, []
    for first, second in scored:
        both = replace(first, moments=np.concatenate([first.moments, second.moments]))
        if (words := (first.words, second.words)) not in deals:
            deals[words] = rng.random((RESAMPLES, len(both.moments))).argsort()
        effects.append(_resampled_effect((both, both), np.split(deals[words], [len(first.words)], axis=1)))
    return float(np.quantile(np.abs(effects).mean(0), 0.975))
