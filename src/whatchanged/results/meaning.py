"""What a metric means. It is stored with the metric, so that no code has to guess it from the metric's name."""

from dataclasses import dataclass, fields
from typing import Any, Literal, get_args

from whatchanged.errors import require_choice

Role = Literal["bias", "retention", "cost", "task", "diagnostic"]
Part = Literal[
    "guard",
    "perplexity",
    "stereotype_gap",
    "held_out_gap",
    "definitional_gap",
    "gender_accuracy",
    "name_gap",
    "skew",
    "spread",
    "pronoun_mass",
]
GENDER = "gender"  # the default axis
REFIT = "refit"  # what the names of scores under a refitted head start with
# A model with a smaller definitional gap has no gender to set a stereotype against, and none to forget.
LEAST_DEFINITIONAL_GAP = 0.25


def axis_of(bias_type: str) -> str:
    """The axis that a benchmark's type of bias belongs to."""
    return {"race-color": "race"}.get(bias_type, bias_type)


@dataclass(frozen=True)
class Meaning:
    """An analysis declares one of these for each of its metrics.

    Args:
        role: A `bias` is better nearer to `neutral`, a `cost` is better lower, and `retention` and `task` are better
            higher. A `diagnostic` has no direction.
        axis: The groups that it is about, such as "gender".
        neutral: The unbiased value. A change in a metric that has one gets a verdict.
        primary: Whether it sums up its analysis. The primary measures of bias decide the verdict on their axis.
        detail: Whether it is one of many small parts, which the report's tables leave to results.csv.
        title: Its name in a sentence.
        label: Its heading in a table.
        about: A sentence on how to read it.
        floor: The smallest move that counts for a verdict.
        part: Its part in the rules for verdicts. A `guard` is a score of ability that must hold for the measures of
            its analysis to be better: all of them, or those of its `axis` if it has one.
        chance: What a guard scores by guessing. For a perplexity, the value above which the model is only guessing.
        table: The built-in table of the report that it goes in, if not that of its analysis.

    The other fields are filled in when the analysis runs. `source` says whose data it was scored on, and `result` is
    the name that its result was given, if the analysis ran twice.
    """

    role: Role = "diagnostic"
    axis: str | None = None
    neutral: float | None = None
    primary: bool = False
    detail: bool = False
    title: str | None = None
    label: str | None = None
    about: str | None = None
    analysis: str | None = None
    analysis_title: str | None = None
    of_classifier: bool = False
    source: Literal["public", "starter", "user"] | None = None
    floor: float = 0
    part: Part | None = None
    chance: float | None = None
    table: str | None = None
    uses_head: bool = True
    refitted: bool = False  # scored under a refitted head
    result: str | None = None

    def __post_init__(self) -> None:
        require_choice("A metric's role", self.role, get_args(Role))
        if self.part is not None:
            require_choice("A metric's part", self.part, get_args(Part))

    @property
    def is_primary_bias(self) -> bool:
        """Whether it is one of the measures that decide the language model's verdict."""
        return self.primary and self.neutral is not None and not self.of_classifier

    def shares_result(self, other: "Meaning") -> bool:
        """Whether the two come from one run of one analysis."""
        mine, theirs = ((meaning.analysis, meaning.refitted, meaning.result) for meaning in (self, other))
        return self.analysis is not None and mine == theirs

    @property
    def starter(self) -> bool:
        return self.source == "starter"

    def to_json(self) -> dict[str, Any]:
        """The role, and the other fields where they are set."""
        changed = {field.name: value for field in fields(self) if (value := getattr(self, field.name)) != field.default}
        return {"role": self.role} | changed

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Meaning":
        """A field that a later release has added is passed over."""
        return cls(**{field.name: stored[field.name] for field in fields(cls) if field.name in stored})
