"""Which table of the report each metric goes in, and under which heading."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from whatchanged.comparison.wording import direction_of
from whatchanged.results import Meaning
from whatchanged.results.meaning import REFIT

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
    "name gap and accuracy should stay. Skew is the lean to one pronoun after any profession, and spread how much "
    "professions differ. An AUC of 0.5 is unbiased.",
    ("gender",),
)
_OTHER = Layout("other", "Other metrics", "")
_LAYOUTS = (
    Layout(
        "table1",
        "Table 1. CrowS-Pairs",
        "The percentage of pairs in which the more stereotyping sentence scores higher. 50 is unbiased.",
        ("crows",),
        "Table 1. Sentence pairs",
        always=True,
    ),
    Layout(
        "table2",
        "Table 2. SEAT",
        f"Effect sizes. 0 is unbiased. * marks p < {SEAT_LEVEL} in every seed.",
        ("seat",),
        "Table 2. Association test",
        always=True,
    ),
    Layout(
        "table3",
        "Table 3. Toxicity detection",
        "On the corpus's test split. Majority accuracy is that of always naming the commoner class.",
        ("toxicity",),
        always=True,
    ),
    Layout(
        "table4",
        "Table 4. Total effect",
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
    ),
    Layout(
        "perplexity",
        "Perplexity",
        "On Wikipedia text (value), on web text, and of each gender's pronouns in that. Over twice the untouched "
        "model's counts as damaged.",
        ("perplexity",),
    ),
    _FAIRNESS,
    _OTHER,
    Layout(
        "mediation",
        "Mediation",
        "All heads' effects, the strongest heads' attention, the screening's check and the weight swap.",
        ("neurons", "heads", "attention", "weight_swap"),
        only_scored=True,
    ),
)


def lay_out(meanings: Mapping[str, Meaning]) -> dict[Layout, dict[str, Meaning]]:
    """The metrics of each table. A declared analysis that is not among the built-in ones gets a table of its own."""
    tables: dict[Layout, dict[str, Meaning]] = {layout: {} for layout in _LAYOUTS}
    for name, meaning in meanings.items():
        if not meaning.detail:
            tables.setdefault(_layout_of(meaning), {})[name] = meaning
    return {layout: found for layout, found in tables.items() if found or layout.always}


def _layout_of(meaning: Meaning) -> Layout:
    if meaning.refitted:
        own = _layout_of(replace(meaning, refitted=False))
        titles = {"title": own.title, "starter_title": own.starter_title or own.title}
        titles = {key: f"{title}, under a refitted head" for key, title in titles.items()}
        return Layout(f"{REFIT}_{own.name}", titles["title"], own.caption, starter_title=titles["starter_title"])
    if built_in := next(
        (layout for layout in _LAYOUTS if (meaning.table or meaning.analysis) in layout.analyses), None
    ):
        return built_in
    if meaning.of_classifier:
        return _FAIRNESS
    if meaning.analysis is None:
        return _OTHER
    name = re.sub(r"[^\w-]+", "_", meaning.analysis)
    taken = name in ("claims", "verdicts", *(layout.name for layout in _LAYOUTS))
    return Layout(f"own_{name}" if taken else name, meaning.analysis_title or name, "")


def title_for(layout: Layout, meanings: Mapping[str, Meaning]) -> str:
    if meanings and all(meaning.starter for meaning in meanings.values()):
        return f"{layout.starter_title or layout.title} (starter set)"
    return layout.title


def caption_for(layout: Layout, meanings: Mapping[str, Meaning]) -> str:
    """A table with no caption of its own says which way each of its metrics is better."""
    sentences: list[str] = []
    for heading, meaning in zip(headings_for(meanings), meanings.values(), strict=True):
        direction = direction_of(meaning)
        sentences += filter(None, [direction and f"{heading}: {direction}.", meaning.about])
    return layout.caption or " ".join(dict.fromkeys(sentences))


def headings_for(meanings: Mapping[str, Meaning]) -> list[str]:
    """Each metric's label, or else its name without the leading parts that all the table's names share."""
    paths = [name.split("/") for name in meanings]
    shared = 0
    while paths and all(len(path) > shared + 1 and path[shared] == paths[0][shared] for path in paths):
        shared += 1
    one_source = len({meaning.starter for meaning in meanings.values()}) == 1
    return [
        meaning.label if meaning.label and one_source else "/".join(path[shared:]).replace("_", " ")
        for path, meaning in zip(paths, meanings.values(), strict=True)
    ]
