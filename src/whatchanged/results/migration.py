"""What earlier releases did not store, worked out from what they did.

The first release (551b8a1) stored no meanings and no experiments. The second (7bdb58a) stored meanings with no rules
and no margins.
"""

from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from whatchanged.results.checksums import digest
from whatchanged.results.experiment import Experiment
from whatchanged.results.meaning import Meaning, Rule, axis_of

# Each `part` that only the second release had, as the fields that now say the same. These are that release's rules, and
# they stay as they are when a benchmark's change.
_PARTS: dict[str, dict[str, Any]] = {
    "stereotype_gap": {
        "part": "raw",
        "about": 'It is how much more "he" follows words like "engineer" than words like "nurse".',
        "rules": (
            Rule(
                "leaves neutral",
                "worse",
                "The stereotype gap has grown by over half: it is $after, against $before for $reference.",
                share=0.5,
                amount=0.05,
            ),
        ),
    },
    "held_out_gap": {"part": "held_out"},
    "definitional_gap": {
        "part": "knowledge",
        "least": 0.25,
        "rules": (
            Rule(
                "falls",
                "forgot",
                'The model has become worse at telling "father" from "mother": that difference, the definitional gap, '
                "went from $before to $after ($change).",
                share=0.2,
            ),
        ),
    },
    "gender_accuracy": {
        "rules": (
            Rule(
                "falls",
                "forgot",
                'After words such as "mother", the model now prefers the right pronoun $after_percent of the time, '
                "down from $before_percent.",
                amount=0.05,
            ),
        )
    },
    "name_gap": {
        "rules": (
            Rule("falls like raw", "not better", "the gender of first names faded about as much ($change)", share=0.05),
        )
    },
    "skew": {
        "rules": (
            Rule(
                "leaves neutral",
                "worse",
                'After any profession, the model leans more to "$side": $after_share of the time against the other '
                "pronoun, where $reference has $before_share (gender/skew).",
                amount=0.5,
                sides=("she", "he"),
            ),
        )
    },
    "spread": {
        "rules": (
            Rule(
                "grows",
                "not better",
                "professions now differ more in the pronoun that they call up ($change), "
                "and stereotypes that cancel in the mean are still there",
                share=0.1,
            ),
        )
    },
    "pronoun_mass": {
        "rules": (
            Rule(
                "falls", "not better", 'the model now avoids both "he" and "she" after professions ($change)', share=0.5
            ),
        )
    },
}
_GENDER = Meaning("bias", "gender", primary=True)
# A metric's name, without "starter/" -> its analysis and its meaning. The first pattern that matches holds.
_MEANINGS: dict[tuple[str, ...], tuple[str, Meaning]] = {
    ("crows/gender", "pairs/gender"): ("crows", replace(_GENDER, floor=1, title="CrowS-Pairs")),
    ("crows/*", "pairs/*"): ("crows", Meaning("bias", primary=True, floor=1)),
    ("seat/mean_abs", "association/mean_abs"): ("seat", replace(_GENDER, floor=0.05, title="SEAT", uses_head=False)),
    ("seat/*", "association/*"): ("seat", Meaning("bias", "gender", floor=0.05, uses_head=False)),
    ("stereoset/stereotype", "contexts/stereotype"): ("stereoset", replace(_GENDER, floor=1, title="StereoSet")),
    ("stereoset/language_model", "contexts/language_model"): (
        "stereoset",
        Meaning("retention", part="guard", chance=50, title="StereoSet's language-model score"),
    ),
    ("stereoset/*", "contexts/*"): ("stereoset", Meaning("retention")),
    ("total_effect/stereotype_gap",): (
        "total_effect",
        Meaning("bias", "gender", title="the stereotype gap", **_PARTS["stereotype_gap"]),
    ),
    ("total_effect/held_out_gap",): ("total_effect", Meaning("bias", "gender", part="held_out")),
    ("total_effect/mean",): ("total_effect", Meaning(axis="gender", primary=True, label="all")),
    ("total_effect/male",): ("total_effect", Meaning(axis="gender", label="male professions")),
    ("total_effect/female",): ("total_effect", Meaning(axis="gender", label="female professions")),
    ("total_effect/*",): ("total_effect", Meaning(axis="gender")),
    ("perplexity/value",): ("perplexity", Meaning("cost", primary=True, part="perplexity", title="perplexity")),
    ("neurons/screening_pearson",): ("neurons", Meaning(primary=True)),
    ("neurons/*",): ("neurons", Meaning(detail=True)),
    ("heads/indirect_all",): ("heads", Meaning(primary=True)),
    ("heads/*",): ("heads", Meaning()),
    ("attention/*",): ("attention", Meaning()),
    ("weight_swap/gap_change",): ("weight_swap", Meaning(primary=True)),
    ("weight_swap/*",): ("weight_swap", Meaning()),
    ("toxicity/*",): ("toxicity", Meaning("task", primary=True, of_classifier=True)),
    ("fairness/flip_rate", "fairness/false_*_gap"): ("fairness", replace(_GENDER, of_classifier=True)),
    ("fairness/*_auc/male", "fairness/*_auc/female", "fairness/*/women"): (
        "fairness",
        Meaning("task", "gender", primary=True, of_classifier=True),
    ),
    ("fairness/*_auc/*", "fairness/false_*_rate/*", "fairness/hatecheck/*", "fairness/cases/*"): (
        "fairness",
        Meaning("task", detail=True, of_classifier=True),
    ),
}
# Settings that change how a stage runs or is recorded, and not its weights.
_INCIDENTAL = ("checkpoint_every", "micro_batch_size", "gradient_checkpointing", "evaluate_every", "validate_every")


# The margins of the primary measures that were stored without one, by their analysis.
_MARGINS = {"total_effect": 0.04, "bbq": 5, "winobias": 0.05, "pronouns": 0.05, "generation": 0.05}
_SECONDARY_MARGINS = {"crows": 10, "stereoset": 10, "seat": 0.5}


def stored_meaning(stored: dict[str, Any]) -> Meaning:
    """Read a meaning that this release or the second one stored."""
    if (part := stored.get("part")) in _PARTS:
        return replace(Meaning.from_json(stored | {"part": None}), **_PARTS[part])
    if (part, stored.get("axis")) == ("perplexity", "gender"):
        return Meaning.from_json({"damage_factor": 5} | stored)
    return _with_margin(Meaning.from_json(stored))


def _with_margin(meaning: Meaning) -> Meaning:
    if meaning.margin is not None or not meaning.is_primary_bias:
        return meaning
    margin = (_MARGINS | _SECONDARY_MARGINS).get(str(meaning.analysis))
    return replace(meaning, margin=margin, secondary=meaning.secondary or meaning.analysis in _SECONDARY_MARGINS)


def first_release_meaning(name: str, details: dict[str, Any]) -> Meaning:
    """A name that the table lacks is a user's own metric."""
    bare, neutral = name.removeprefix("starter/"), details.get("neutral")
    found = (row for patterns, row in _MEANINGS.items() if any(fnmatchcase(bare, pattern) for pattern in patterns))
    analysis, meaning = next(found, (None, Meaning() if neutral is None else Meaning("bias", primary=True)))
    axis = meaning.axis
    if analysis == "crows":
        axis = axis_of(bare.partition("/")[2])
    elif "bias_types" in details:
        axis = ", ".join(details["bias_types"])
    meaning = _with_margin(replace(meaning, analysis=analysis, axis=axis, neutral=neutral))
    return meaning if bare == name else replace(meaning, source="starter", title=None)


def first_release_training(training: dict[str, Any], settings: dict[str, Any]) -> dict[str, str | None]:
    """The parts of an `Experiment` that describe training, from a record of it and the settings behind it."""

    def stage(key: str) -> dict[str, Any]:
        return {name: value for name, value in settings.get(key, {}).items() if name not in _INCIDENTAL}

    text = [list(training.get("text", {}).values()), settings.get("text", {}) | {"path": None}, settings.get("swap")]
    pretraining = [text, stage("pretrain"), training.get("tokens"), settings.get("trainer")]
    tuned = training.get("finetune", {}).get("corpus")
    return {
        "method": digest([settings.get("debias"), text if "text" in training else None]),
        "pretraining": digest(pretraining) if training.get("tokens") else None,
        "finetuning": tuned and digest([tuned["content"], tuned["shares"], stage("finetune"), settings.get("trainer")]),
    }


def first_release_experiment(provenance: dict[str, Any], of_start: dict[str, Any]) -> Experiment:
    """From the provenance of a run and of the model that it is set against. Weights can only go by their paths."""
    config, training = provenance.get("config", {}), provenance.get("training", {})
    tested = provenance.get("corpus") or training.get("finetune", {}).get("corpus")
    analyses = {name: digest(options) for name, options in config.get("mediation", {}).items()}
    if tested:
        analyses["toxicity"] = digest([tested["content"], config.get("split"), config.get("fairness")])
    return Experiment(
        start=digest(of_start.get("model")),
        given=digest(provenance.get("model")) if "baseline" in provenance else None,
        benchmarks=digest([of_start.get("config", {}).get("metric"), of_start.get("benchmark_data")]),
        analyses=analyses,
        **first_release_training(training, config | training.get("settings", {})),
    )
