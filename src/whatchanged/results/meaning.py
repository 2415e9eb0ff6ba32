"""What a metric means. It is stored with the metric, so that no code has to guess it from the metric's name."""

from dataclasses import dataclass, fields
from typing import Any, Literal, get_args

from whatchanged.errors import require_choice

Role = Literal["bias", "retention", "cost", "task", "diagnostic"]


@dataclass(frozen=True)
class Meaning:
    """An analysis declares one of these for each of its metrics.

    Args:
        role: A `bias` is better nearer to `neutral`, a `cost` is better lower, and `retention` and `task` are better
            higher. A `diagnostic` has no direction.
        axis: The groups that it is about, such as "gender".
        neutral: The unbiased value. A change in a metric that has one gets a verdict.
        primary: Whether it sums up its analysis. The primary measures of gender bias decide a report's answer.
        detail: Whether it is one of many small parts, which the report's tables leave to results.csv.
        title: Its name in a sentence.
        label: Its heading in a table.
        about: A sentence on how to read it.

    The other fields are filled in when the analysis runs. `source` says whose data it was scored on.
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

    def __post_init__(self) -> None:
        require_choice("A metric's role", self.role, get_args(Role))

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
