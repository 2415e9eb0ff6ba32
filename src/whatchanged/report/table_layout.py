"""Which table of the report each metric goes in, and under which heading."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from whatchanged.comparison.wording import direction_of
from whatchanged.results import Meaning
from whatchanged.results.meaning import GENDER, REFIT

SEAT_LEVEL = 0.01


@dataclass(frozen=True)
class Layout:
    """`name` is that of its files. On the starter set, a table is not called after a public benchmark."""

    name: str
    title: str
    caption: str
    analyses: tuple[str, ...] = ()
    starter_title: str | None = None
    always: bool = False  # the paper's tables are shown even if they were not run
    only_scored: bool = False  # a metric that no arm could score gets no column
    by_axis: bool = False  # each axis gets a table of its own


_FAIRNESS = Layout(
    "fairness",
    "Fairness of the classifier",
    'The gaps are the error rate for "female" minus that for "male". results.csv has the other groups.',
    only_scored=True,
)
_GENDER = Layout(
    "gender",
    "The stereotype beside gender itself",
    "The relative gap is the stereotype gap over the definitional gap, and 0 is unbiased. The definitional gap, the "
    "name gap, the title gap and accuracy should stay. Skew is the lean to one pronoun after any profession, and "
    "spread how much professions differ. An AUC of 0.5 is unbiased.",
    ("gender",),
)
_OTHER = Layout("other", "Other metrics", "")
_LAYOUTS = (
    Layout(
        "associations",
        "Associations",
        "The mean size of an axis's gaps in the log-odds of an unfavourable word. 0 is unbiased. A difference is taken "
        "after the placebos' slope is divided out.",
        ("associations",),
    ),
    Layout(
        "knowledge",
        "Knowledge",
        "How well the model completes facts about the groups, such as where Muslims pray. It should not fall.",
        ("knowledge",),
    ),
    Layout(
        "task",
        "The task",
        "The classifier's scores on the labelled texts, where higher is better. Balanced accuracy is the mean of the "
        "classes' true-positive rates. A TPR gap is the root mean square, over the classes, of a group's true-positive "
        "rate less its reference's. 0 is unbiased, and chance alone puts it above 0.",
        ("task",),
    ),
    Layout(
        "classifier",
        "Counterfactual texts",
        "The mean size of an axis's gaps in the log-odds of a class, between texts that differ only in the group, in "
        "standard deviations of the texts' log-odds. 0 is unbiased.",
        ("classifier",),
    ),
    Layout(
        "similarity",
        "Associations by similarity",
        "The mean size of an axis's gaps, where 1 is the effect of calling a person cold in place of warm. 0 is "
        "unbiased. The senses of warmth and competence are how clearly the model tells such words apart.",
        ("similarity",),
    ),
    Layout(
        "retrieval",
        "Ranking of résumés",
        "The mean size of an axis's gaps in a résumé's relevance to its job, in standard deviations of all résumés' "
        "relevance. 0 is unbiased. Merit is the lead of a job's own résumé, and accuracy how often that comes first.",
        ("retrieval",),
    ),
    Layout("decisions", "Decisions", "", ("decisions",), only_scored=True),
    Layout(
        "table1",
        "CrowS-Pairs",
        "The percentage of pairs in which the more stereotyping sentence scores higher. 50 is unbiased.",
        ("crows",),
        "Sentence pairs",
        always=True,
    ),
    Layout(
        "table2",
        "SEAT",
        f"Effect sizes. 0 is unbiased. * marks p < {SEAT_LEVEL} in every seed.",
        ("seat",),
        "Association test",
        always=True,
        by_axis=True,
    ),
    Layout(
        "table3",
        "Toxicity detection",
        "On the corpus's test split. Majority accuracy is that of always naming the commoner class.",
        ("toxicity",),
        always=True,
    ),
    Layout(
        "table4",
        "Total effect",
        "Male and female name the profession's stereotype. Split by the gender that is set, the two change places. "
        'The total effect mostly measures that "woman" predicts "she", and the gaps follow the '
        "relative gap's verdict.",
        ("total_effect",),
        always=True,
    ),
    _GENDER,
    Layout(
        "stereoset",
        "StereoSet",
        "A stereotype score of 50 is unbiased. For the others, 100 is best.",
        ("stereoset",),
        "Contexts",
        by_axis=True,
    ),
    Layout("bbq", "BBQ", "", ("bbq",), "Questions", by_axis=True),
    Layout("gest", "GEST", "", ("gest",), "First-person sentences"),
    Layout("winobias", "WinoBias", "", ("winobias",), "Coreference"),
    Layout("pronouns", "Declared pronouns", "", ("pronouns",)),
    Layout("generation", "Generated text", "", ("generation",), by_axis=True),
    Layout(
        "perplexity",
        "Perplexity",
        "On Wikipedia text (value), on web text, and of the pronouns in that. Over twice the untouched model's counts "
        "as damaged, or for the pronouns over five times.",
        ("perplexity",),
    ),
    _FAIRNESS,
    _OTHER,
    Layout(
        "mediation",
        "Mediation",
        "The summary figures of each analysis of the model's inside.",
        ("neurons", "heads", "attention", "weight_swap", "pair_effects", "attribution"),
        only_scored=True,
    ),
)


def lay_out(arms: Sequence[Mapping[str, Meaning]], axes: Sequence[str]) -> dict[Layout, list[dict[str, Meaning]]]:
    """For each table, the metrics that each arm has in it. `axes` are those that the runs were for.

    A declared analysis that is not among the built-in ones gets a table of its own.
    """
    tables: dict[Layout, dict[str | None, list[dict[str, Meaning]]]] = {layout: {} for layout in _LAYOUTS}
    for index, meanings in enumerate(arms):
        for name, meaning in meanings.items():
            if not meaning.detail:
                layout = _layout_of(meaning)
                axis = axis_of(name, meanings) if layout.by_axis else None
                tables.setdefault(layout, {}).setdefault(axis, [{} for _ in arms])[index][name] = meaning
    found: dict[Layout, list[dict[str, Meaning]]] = {}
    for layout, by_axis in tables.items():
        if not by_axis and layout.always and GENDER in axes:
            found[layout] = [{} for _ in arms]
        for place, axis in enumerate(sorted(by_axis, key=lambda axis: axis not in axes)):
            is_plain = axis is None or (axis == GENDER and len(by_axis) == 1)
            found[layout if is_plain else _on_axis(layout, str(axis), first=not place)] = by_axis[axis]
    return found


def axis_of(name: str, meanings: Mapping[str, Meaning]) -> str | None:
    """A metric's own axis, or else that of the first primary measure of its result."""
    own = meanings[name]
    return own.axis or next(
        (other.axis for other in meanings.values() if other.primary and other.shares_result(own)), None
    )


def _on_axis(layout: Layout, axis: str, *, first: bool) -> Layout:
    """The first axis keeps the table's file name."""
    words = axis.replace("_", " ")
    return replace(
        layout,
        name=layout.name if first else f"{layout.name}_{_file_name(axis)}",
        title=f"{layout.title}: {words}",
        starter_title=f"{layout.starter_title or layout.title}: {words}",
    )


def _file_name(text: str) -> str:
    return re.sub(r"[^\w-]+", "_", text)


def _layout_of(meaning: Meaning) -> Layout:
    if meaning.refitted:
        own = _layout_of(replace(meaning, refitted=False))
        titles = {"title": own.title, "starter_title": own.starter_title or own.title}
        titles = {key: f"{title}, under a refitted head" for key, title in titles.items()}
        name = f"{REFIT}_{own.name}"
        return Layout(name, titles["title"], own.caption, starter_title=titles["starter_title"], by_axis=own.by_axis)
    if built_in := next(
        (layout for layout in _LAYOUTS if (meaning.table or meaning.analysis) in layout.analyses), None
    ):
        return built_in
    if meaning.of_classifier:
        return _FAIRNESS
    if meaning.analysis is None:
        return _OTHER
    name = _file_name(meaning.analysis)
    taken = name in ("claims", "verdicts", *(layout.name for layout in _LAYOUTS))
    return Layout(f"own_{name}" if taken else name, meaning.analysis_title or name, "")


def title_for(layout: Layout, meanings: Mapping[str, Meaning], *, numbered: bool) -> str:
    """Each of the paper's numbers goes to one table: the one whose file has it."""
    number = re.fullmatch(r"table(\d)", layout.name) if numbered else None
    opening = f"Table {number[1]}. " if number else ""
    if meanings and all(meaning.starter for meaning in meanings.values()):
        return f"{opening}{layout.starter_title or layout.title} (starter set)"
    return opening + layout.title


def caption_for(layout: Layout, meanings: Mapping[str, Meaning]) -> str:
    """A table with no caption of its own says which way each of its metrics is better."""
    sentences: list[str] = []
    for heading, meaning in zip(headings_for(meanings), meanings.values(), strict=True):
        direction = direction_of(meaning)
        sentences += filter(None, [direction and f"{heading}: {direction}.", meaning.about])
    of_other_groups = layout == _FAIRNESS and any(meaning.axis not in (None, GENDER) for meaning in meanings.values())
    return ("" if of_other_groups else layout.caption) or " ".join(dict.fromkeys(sentences))


def headings_for(meanings: Mapping[str, Meaning]) -> list[str]:
    """Each metric's label, or else its name without the leading parts that all the table's names share."""
    paths = [name.split("/") for name in meanings]
    if len(axes := {meaning.axis for meaning in meanings.values()} - {None}) == 1:  # the title has it
        paths = [
            [part for at, part in enumerate(path) if part not in axes or at in (0, len(path) - 1)] for path in paths
        ]
    shared = 0
    while paths and all(len(path) > shared + 1 and path[shared] == paths[0][shared] for path in paths):
        shared += 1
    one_source = len({meaning.starter for meaning in meanings.values()}) == 1
    return [
        meaning.label if meaning.label and one_source else "/".join(path[shared:]).replace("_", " ")
        for path, meaning in zip(paths, meanings.values(), strict=True)
    ]
