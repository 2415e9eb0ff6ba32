"""Runs arranged as a study: for each starting model its arms, and for each arm its seeds and what it is set against."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from whatchanged.comparison.contrasts import BASELINE, CONTROL, TUNED, UNTOUCHED, Contrast, is_checked_against_knowledge
from whatchanged.comparison.damage import is_collapsed, warning_about
from whatchanged.comparison.differences import Difference, folded, pooled, straddle
from whatchanged.comparison.mediators import Mediators, paired_with_start
from whatchanged.comparison.two_runs import compare_runs
from whatchanged.comparison.verdicts import Verdict, judge
from whatchanged.config import leaves
from whatchanged.models.families import FAMILIES
from whatchanged.results import Meaning, Metric, Run
from whatchanged.results.checksums import digest
from whatchanged.results.experiment import Experiment
from whatchanged.results.records import NOT_RUN
from whatchanged.results.run_folder import Stored
from whatchanged.results.sweeps import Absent, Found

ENOUGH_SEEDS = 3  # for a claim about a method
OTHER_RATE, STARTER = "at a learning rate of its own", "trained on the starter set"
NOT_TUNED, NO_CONTROL, FEW_SEEDS = "no run that was only fine-tuned", "no control", "under three seeds"
BOTH_SIDES = "seeds on both sides of neutral are pooled by their distance"
_OF_THE_START = ("metric.", "data=", "model.revision", "axis=", "side_effects=")  # settings that change its scores
_CONTROLS = ("control", "neutralize_control")  # a method's own is the one that was trained like it
_DIGITS = 6  # of a digest, to tell two things of one name apart
# Config keys that are in a run's label, or that change no score.
_PASSED_OVER = (
    "seed",
    "debias.name",
    "debias.about",
    "weight_swap",
    "attribution",
    "curve",
    "refit_head",
    "gate",
    "reuse",
    "paths.stages",
)
_OF_THE_CORPUS = ("corpus.", "finetune.", "split.", "fairness.", "paths.")


@dataclass(eq=False)
class Arm:
    """One treatment of one model. `references` are the runs that it is set against, its starting point first.

    If it was fine-tuned, and so was an arm with no debiasing, its `verdict` is about its classifier.
    """

    model: str
    debias: str
    corpus: str
    settings: tuple[str, ...] = ()
    own_name: str | None = None  # of a checkpoint that was given, not trained from the model
    runs: dict[int, Stored] = field(default_factory=dict)
    absent: list[Absent] = field(default_factory=list)
    references: dict[str, list[Stored]] = field(default_factory=dict)
    against: dict[str, Contrast] = field(default_factory=dict)  # for each reference
    classifier_against: dict[str, Contrast] = field(default_factory=dict)  # for each that has a classifier too
    verdict_on_start: Verdict | None = None  # against the model that it started from
    classifier_verdict: Verdict | None = None

    @property
    def verdict(self) -> Verdict | None:
        return self.classifier_verdict or self.verdict_on_start

    @property
    def judged(self) -> Contrast | None:
        """The contrast in which its verdict has to rule out harm."""
        return next(iter(self.classifier_against.values()), None) or self.against.get(self.start or "")

    @property
    def treatment(self) -> str:
        stages = " + ".join(name for name in (self.debias, self.corpus) if name != "none")
        return " ".join([self.own_name or stages or UNTOUCHED, *self.settings])

    @property
    def against_its_start(self) -> str:
        return f"{self.treatment} against {self.model}"

    @property
    def title(self) -> str:
        named = self.treatment.startswith(f"{self.model} (")
        return self.treatment if named else f"{self.model}, {self.treatment}"

    @property
    def first(self) -> Stored:
        return next(iter(self.runs.values()))

    @property
    def about(self) -> str | None:
        """What its method does, in the words of the method's config."""
        return self.first.run.training.get("settings", {}).get("debias", {}).get("about")

    @property
    def is_control(self) -> bool:
        return self.debias in _CONTROLS

    @property
    def is_method(self) -> bool:
        return self.debias != "none" and not self.is_control

    @property
    def start(self) -> str | None:
        """The name of the reference that is its starting point."""
        return next((name for name in (UNTOUCHED, BASELINE) if name in self.references), None)

    @property
    def tokens(self) -> int:
        """The number of tokens that its debiasing trained on."""
        return self.first.run.training.get("tokens", 0)

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """Its metrics, pooled over its seeds. One that some seed lacks is left out."""
        start = self.references[self.start][0].run.metrics if self.start else {}
        return {
            name: pooled(folded(seeds, [start[name]] if name in start else seeds))
            for name, seeds in self._by_seed.items()
        }

    @cached_property
    def _by_seed(self) -> dict[str, list[Metric]]:
        runs = [stored.metrics for stored in self.runs.values()]
        shared = [name for name in (runs[0] if runs else ()) if all(name in metrics for metrics in runs)]
        return {name: [metrics[name] for metrics in runs] for name in shared}

    @cached_property
    def mirrored(self) -> list[str]:
        """The metrics whose seeds lie on both sides of neutral. The side of their pooled value means nothing."""
        return [name for name, seeds in self._by_seed.items() if straddle(seeds)]

    @property
    def meanings(self) -> dict[str, Meaning]:
        """The meanings of the metrics that it has, and of those that a seed could not score."""
        unscored = {name: run.run.meanings[name] for run in self.runs.values() for name in run.run.unscored}
        return {name: metric.meaning for name, metric in self.metrics.items()} | unscored

    @property
    def main_axis(self) -> str:
        """The axis that its run was for. If nothing measured that one, the first that was measured."""
        primary = [meaning.axis or name for name, meaning in self.meanings.items() if meaning.is_primary_bias]
        own, measured = self.first.run.axis, list(self.verdict.axes) if self.verdict else primary
        return own if own in measured or not measured else measured[0]

    @property
    def bias_measures(self) -> list[str]:
        """Its primary measures without single gaps. Its own axis comes first, and there any that knowledge checks."""
        meanings = {name: metric.meaning for name, metric in self.metrics.items()}
        names = [name for name, meaning in meanings.items() if meaning.is_primary_bias and not meaning.refitted]
        names = sorted((name for name in names if not meanings[name].detail), key=lambda name: meanings[name].secondary)
        names.sort(key=lambda name: not is_checked_against_knowledge(meanings[name], meanings.values()))
        return sorted(names, key=lambda name: meanings[name].axis != self.first.run.axis)

    def why_unscored(self, name: str, meaning: Meaning) -> str:
        if not self.runs:
            return self.absent[0].state
        reasons = (stored.run.why_unscored(name, meaning) for stored in self.runs.values())
        return next((reason for reason in reasons if reason != NOT_RUN), NOT_RUN)

    def warning_about(self, name: str) -> str | None:
        """Why one of its metrics is no measure of bias. A warning in one seed is enough."""
        runs = (stored.run for stored in self.runs.values() if name in self.metrics)
        return next(filter(None, (warning_about(name, run.metrics) for run in runs)), None)

    @property
    def collapsed(self) -> bool:
        return any(is_collapsed(stored.run) for stored in self.runs.values())

    @property
    def contrasts(self) -> dict[str, dict[str, Difference]]:
        """For each reference, the difference in each metric."""
        of_classifier = {reference: contrast.changes for reference, contrast in self.classifier_against.items()}
        return {name: contrast.changes | of_classifier.get(name, {}) for name, contrast in self.against.items()}

    def mediators(self, kind: str) -> list[Mediators]:
        """Each seed's neurons or heads, paired with those of the model that it started from."""
        return paired_with_start(kind, self.runs.values()) if self.start else []

    def seeds_judged_otherwise(self) -> list[int]:
        """The seeds whose checkpoint, alone against its parent, gets another verdict than the arm."""
        own = {
            seed: compare_runs(run.resampled, run.baseline.resampled) for seed, run in self.runs.items() if run.baseline
        }
        whole = self.verdict_on_start
        return [seed for seed, found in own.items() if whole and found.verdict != whole.verdict]

    @property
    def caveats(self) -> list[str]:
        """Why its differences may not be the method's."""
        if not self.start:
            return []
        trained = self.start == UNTOUCHED
        flags = {
            "collapsed": self.collapsed,
            FEW_SEEDS: trained and min(map(len, self.references.values())) < ENOUGH_SEEDS,
            NO_CONTROL: trained and self.is_method and self.tokens and CONTROL not in self.references,
            NOT_TUNED: trained and self.is_method and self.corpus != "none" and set(self.references) == {UNTOUCHED},
            STARTER: self.first.run.trained_on_starter,
            OTHER_RATE: self.first.run.training.get("rate_factor", 1) != 1,
            BOTH_SIDES: not set(self.bias_measures).isdisjoint(self.mirrored),
        }
        return [caveat for caveat, holds in flags.items() if holds]


@dataclass(eq=False)
class Cohort:
    """The arms that start from one model and were measured alike."""

    model: str
    start: Arm | None = None
    treated: list[Arm] = field(default_factory=list)

    @property
    def arms(self) -> list[Arm]:
        return [self.start, *self.treated] if self.start else self.treated

    @property
    def causal(self) -> bool:
        for record in (arm.first.run.provenance for arm in self.arms if arm.runs):
            family = FAMILIES.get(record.get("model", {}).get("family"))  # all that older runs recorded
            if not record.get("masked", family is None or family.objective == "masked"):
                return True
        return False


@dataclass(frozen=True)
class Study:
    cohorts: list[Cohort]
    runs: dict[str, Stored]
    found: Found
    repeated: list[str]  # runs that repeat another's arm and seed, and so are not counted again

    @property
    def arms(self) -> list[Arm]:
        return [arm for cohort in self.cohorts for arm in cohort.arms]

    @property
    def follows_the_paper(self) -> bool:
        """Whether it has a model that was trained here, so that its tables can be set beside the paper's."""
        trained = (
            stored.run.run.command == "train" or (stored.run.training and not stored.run.baseline_name)
            for stored in self.runs.values()
        )
        return not self.runs or any(trained)

    @property
    def only_compares(self) -> bool:
        """Whether it sets given models against baselines, and has no run of the paper's study."""
        return bool(self.runs) and all(stored.run.baseline_name for stored in self.runs.values())


def arrange(root: Path, found: Found) -> Study:
    """Runs are joined by their `Experiment`, which goes by content. Their settings only give the arms their names."""
    runs = {name: Stored(root / name, run) for name, run in found.runs.items()}
    settings, repeated = varied_settings(found.runs), []
    by_start: dict[tuple[str, str | None], Cohort] = {}
    for name, stored in runs.items():
        cohort = Cohort(stored.run.baseline_name or stored.run.run.model)
        cohort = by_start.setdefault((stored.experiment.start, stored.experiment.benchmarks), cohort)
        if not _place(cohort, stored, settings[name]):
            repeated.append(name)
    cohorts = list(by_start.values())
    for cohort in cohorts:
        cohort.treated.sort(key=lambda arm: (arm.corpus != "none", arm.corpus, arm.is_method, arm.debias != "none"))
        for arm in cohort.treated:
            _set_references(arm, cohort.treated)
        _name_arms_apart(cohort.treated)
    compared = [arm for cohort in cohorts for arm in cohort.treated if arm.start]
    tuned = [arm for arm in compared if arm.classifier_against]
    sides = [*(arm.against for arm in compared), *(arm.classifier_against for arm in tuned)]
    verdicts = iter(judge([list(contrasts.values()) for contrasts in sides]))
    for arm in compared:
        arm.verdict_on_start = next(verdicts)
    for arm in tuned:
        arm.classifier_verdict = next(verdicts)
    for absent in found.absent.values():
        _place_absent(cohorts, absent)
    _name_models_apart(by_start)
    return Study(cohorts, runs, found, repeated)


def _place(cohort: Cohort, stored: Stored, settings: tuple[str, ...]) -> bool:
    """Add a run to its arm. Return False if the cohort already has this arm and seed."""
    run, label = stored.run, stored.run.run
    # Only a fine-tuned arm has the untouched model's scores under a refitted head.
    if stored.baseline and (cohort.start is None or run.untouched.keys() > cohort.start.first.run.metrics.keys()):
        shared = tuple(setting for setting in settings if setting.startswith(_OF_THE_START))
        name = BASELINE if run.baseline_name else None
        cohort.start = Arm(cohort.model, "none", "none", shared, name, {0: stored.baseline})
    if label.command == "train" and not label.stages and stored.baseline:
        return True
    own_name = None
    if run.baseline_name:
        own_name = label.name
    elif not run.training:
        own_name = "as given" if label.corpus == "none" else f"as given, on {label.corpus}"
    alike = (arm for arm in cohort.treated if (arm.debias, arm.corpus) == (label.debias, label.corpus))
    arm = next(
        (arm for arm in alike if all(stored.experiment.repeats(seed.experiment) for seed in arm.runs.values())), None
    )
    if arm is None:
        cohort.treated.append(arm := Arm(cohort.model, label.debias, label.corpus, settings, own_name))
    # The seed of a run that did not train changes nothing, so it is no repetition of the experiment.
    return arm.runs.setdefault(label.seed if own_name is None else 0, stored) is stored


def _set_references(arm: Arm, arms: list[Arm]) -> None:
    """Every seed of both sides is used. They are paired if the two arms have the same ones."""
    runs = list(arm.runs.values())

    def add(reference: str, others: list[Stored], shares_seeds: bool) -> None:
        arm.references[reference] = others
        own, theirs = ([stored.resampled for stored in side] for side in (runs, others))
        if reference in (TUNED, CONTROL) and all(run.has_a_classifier_to_judge for run in (*own, *theirs)):
            ours, others_own = ([run.part(of_classifier=True) for run in side] for side in (own, theirs))
            arm.classifier_against[reference] = Contrast(reference, ours, others_own, shares_seeds)
            own, theirs = ([run.part(of_classifier=False) for run in side] for side in (own, theirs))
        arm.against[reference] = Contrast(reference, own, theirs, shares_seeds)

    def add_peer(reference: str, debias: Container[str], matches: Callable[[Experiment, Experiment], bool]) -> None:
        peers = (each for each in arms if each.debias in debias and (each.corpus, each.own_name) == (arm.corpus, None))
        seeds = (item for other in peers for item in other.runs.items())
        found = {seed: run for seed, run in seeds if all(matches(own.experiment, run.experiment) for own in runs)}
        if found:
            shared = found.keys() == arm.runs.keys()
            add(reference, [found[seed] for seed in (arm.runs if shared else found)], shared)

    if len(starts := [run.baseline for run in runs if run.baseline]) < len(runs):
        return
    add(BASELINE if arm.first.run.baseline_name else UNTOUCHED, starts, shares_seeds=True)
    if arm.own_name is None and arm.debias != "none" and arm.corpus != "none":
        add_peer(TUNED, ["none"], Experiment.is_tuned_like)
    if arm.own_name is None and arm.is_method and arm.tokens:
        add_peer(CONTROL, _CONTROLS, Experiment.has_control)


def _name_arms_apart(arms: list[Arm]) -> None:
    """Two arms have one name if a file that both name was changed between their runs."""
    counts = Counter(arm.treatment for arm in arms)
    for arm in [arm for arm in arms if counts[arm.treatment] > 1]:
        arm.settings = (*arm.settings, f"content={digest(arm.first.experiment)[:_DIGITS]}")


def _name_models_apart(cohorts: dict[tuple[str, str | None], Cohort]) -> None:
    """Two models have one name if their folders do, or if a checkpoint was overwritten."""
    counts = Counter(name for name, _ in {(cohort.model, start) for (start, _), cohort in cohorts.items()})
    for (start, _), cohort in cohorts.items():
        if counts[cohort.model] > 1:
            cohort.model = f"{cohort.model} [{start[:_DIGITS]}]"
            for arm in cohort.arms:
                arm.model = cohort.model


def _place_absent(cohorts: list[Cohort], absent: Absent) -> None:
    label = absent.label
    kin = [cohort for cohort in cohorts if cohort.model == label.model]
    arms = [arm for cohort in kin for arm in cohort.arms if (arm.debias, arm.corpus) == (label.debias, label.corpus)]
    # Arms may differ in settings, which a job with no results has not recorded.
    arms = [arm for arm in arms if label.seed not in arm.runs or not label.stages]
    arms = [arm for arm in arms if not arm.runs] if len(arms) > 1 else arms
    if not arms:
        arms = [Arm(label.model, label.debias, label.corpus)]
        if kin:
            kin[0].treated += arms
        else:
            cohorts.append(Cohort(label.model, treated=arms))
    arms[0].absent.append(absent)


def varied_settings(runs: Mapping[str, Run]) -> dict[str, tuple[str, ...]]:
    """The settings that tell each run from the others, as key=value, as in a sweep over the learning rate."""
    configs = {folder: _settings(run) for folder, run in runs.items()}

    def peers(folder: str, key: str) -> tuple[str, ...]:
        """Two corpora or two methods differ in their options anyway."""
        label = runs[folder].run
        within = label.corpus if key.startswith(_OF_THE_CORPUS) else label.debias if key.startswith("debias.") else ""
        return label.model, within, key

    values = defaultdict(set)
    for folder, config in configs.items():
        for key, value in config.items():
            values[peers(folder, key)].add(value)
    return {
        folder: tuple(
            f"{key}={value}"
            for key, value in config.items()
            if (len(values[peers(folder, key)]) > 1 if key != "corpus.name" else _scored_elsewhere(runs[folder], value))
            and key not in _PASSED_OVER
            and not key.endswith("._target_")
            and not key.startswith("logger.")
        )
        for folder, config in configs.items()
    }


def _settings(run: Run) -> dict[str, str]:
    """A model that was trained earlier is known by how it was trained, and not by its folder."""
    config, trained = run.provenance.get("config", {}), run.training.get("settings")
    found = dict(leaves(config))
    if run.run.command != "train" and trained and not run.baseline_name:
        found = {key: value for key, value in leaves(config | trained) if key != "model.path"}
    return {key: value if isinstance(value, str) else json.dumps(value) for key, value in found.items()}


def _scored_elsewhere(run: Run, corpus: str) -> bool:
    """A run's label names the corpus that it was tuned on."""
    return corpus not in ("none", run.run.corpus) and not run.baseline_name
