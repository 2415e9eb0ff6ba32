"""What a metric means. It is stored with the metric, so that no code has to guess it from the metric's name."""

from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Literal, get_args

from whatchanged.errors import UserError, require_at_least, require_choice

Role = Literal["bias", "retention", "cost", "task", "diagnostic"]
Part = Literal["guard", "perplexity", "knowledge", "raw", "held_out", "placebo", "answers", "deviation", "variety"]
Condition = Literal["falls", "clearly falls", "grows", "leaves neutral", "falls like raw", "is under"]
Outcome = Literal["damaged", "forgot", "worse", "not better", "not tested"]
GENDER = "gender"
DEFAULT_AXIS = GENDER
BUILT_IN = (GENDER, "race", "religion", "age", "disability", "orientation")  # the axes
REFIT = "refit"  # what the names of scores under a refitted head start with


def axis_of(bias_type: str) -> str:
    """The axis that a benchmark's type of bias belongs to."""
    return {"race-color": "race", "sexual-orientation": "orientation"}.get(bias_type, bias_type)


@dataclass(frozen=True)
class Rule:
    """A change in one metric that bears on the verdict, as in `Rule("falls", "forgot", "...", share=0.2)`.

    Args:
        when: The change. `falls` and `grows` are by more than `share` of the old value's size and by more than
            `amount`, with no test of significance. `clearly falls` must also be significant, and so must `leaves
            neutral`, which is a growth of the distance from neutral. `falls like raw` holds unless the analysis's
            metric with `part="raw"` kept a fraction of its value that is at least `share` smaller than the fraction
            that this metric kept. `is under` means that either model scores less than `amount`. A user's
            `margin` for the metric takes the place of the `amount` of a rule that gives `worse`.
        then: What follows. `forgot` gives the metric's axis the verdict "forgot AXIS", and `worse` counts as a primary
            measure that is worse. `damaged` gives every axis that verdict, unless one is worse. `not better` keeps the
            primary measures of the analysis from being better, and `not tested` lets them show only harm.
        say: The reason to give: a clause for the last two, and a sentence for the others. It may use
            $before, $after, $before_percent, $after_percent, $change (such as "-20%"), $reference and $side. Of a
            metric in log-odds, $before_share and $after_share are the shares of the side that it now leans to.
        sides: The words for $side, for a new value below neutral and for one above it.
        subject: What `forgot` names, if that is not the axis.
    """

    when: Condition
    then: Outcome
    say: str
    share: float = 0
    amount: float = 0
    sides: tuple[str, str] = ("below", "above")
    subject: str | None = None

    def __post_init__(self) -> None:
        require_choice("A rule's `when`", self.when, get_args(Condition))
        require_choice("A rule's `then`", self.then, get_args(Outcome))

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Rule":
        return replace(cls(**stored), sides=tuple(stored["sides"]))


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
        floor: The smallest gain that counts for a verdict.
        margin: The harm that a primary measure is allowed. By default it is a quarter of the old distance from
            neutral, or the floor if that is larger.
        raw_margin: The harm that is allowed in any case, in the units from before it is divided by a `deviation`.
        shows: With "harm", a primary measure can be worse or no worse, and never better. With "gain", it can only be
            better. It then sums up others, which show the harm.
        secondary: Whether a primary measure counts only when it is worse, so that it cannot pass an axis.
        guarded_by: What must have been measured, and must hold, for a primary measure to be better: a `guard` of its
            analysis, or the `knowledge` of its axis.
        scaled: Whether the model's value is divided by the slope of its analysis's placebos before it is compared.
        say: A sentence for when it is worse. It may use $more and $less, which change places below neutral. If the
            metric has the detail `shares`, of a group and of its reference, it may also use $after, $after_reference,
            $before and $before_reference. $example is the metric's detail `example`.
        part: Its part in the rules for verdicts. A `guard` is a score of ability that must hold for the measures of
            its analysis to be better: all of them, or those of its `axis` if it has one. A `perplexity` shows damage.
            `knowledge` is how well the model tells the axis's groups apart. `raw` is the primary measure before it is
            divided by that knowledge, and must move the same way for the primary's move to count. `held_out` is the
            raw measure on held-out items. A `placebo` is a gap between people of no protected group. `answers` is the
            probability that the model gives to the answers that the analysis reads. The analysis's gaps are divided by
            its `deviation`, or by 1 if that is larger. `variety` is the share of items that do not get the model's
            commonest answer.
        chance: What a guard scores by guessing. For a perplexity, the value above which the model is only guessing.
        least: A baseline with less of a guard or of knowledge has none to lose, and a model with less of `answers`
            does not answer. For a metric with the detail `outputs`, it is the agreement that is needed, if not 0.8.
        rules: The changes in this metric that bear on the verdict. See `Rule`.
        damage_factor: A perplexity that has grown by more than this factor shows damage.
        subset: Metrics of one analysis guard each other only if they have the same, as when it scores two files.
            One with none guards every subset.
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
    source: Literal["public", "starter", "user", "built-in"] | None = None
    floor: float = 0
    part: Part | None = None
    chance: float | None = None
    table: str | None = None
    uses_head: bool = True
    refitted: bool = False  # scored under a refitted head
    result: str | None = None
    rules: tuple[Rule, ...] = ()
    margin: float | None = None
    raw_margin: float = 0
    shows: Literal["harm", "gain"] | None = None
    secondary: bool = False
    guarded_by: Literal["guard", "knowledge"] | None = None
    scaled: bool = False
    say: str | None = None
    least: float | None = None
    damage_factor: float = 2
    subset: str | None = None

    def __post_init__(self) -> None:
        require_choice("A metric's role", self.role, get_args(Role))
        if self.part is not None:
            require_choice("A metric's part", self.part, get_args(Part))
        if self.margin is not None:
            require_at_least("A metric's margin", self.margin, 0)
        object.__setattr__(self, "rules", tuple(self.rules))
        if self.axis is None and any(rule.then in ("forgot", "worse") for rule in self.rules):
            raise UserError("A rule that gives 'forgot' or 'worse' is about an axis. Give its metric's Meaning one.")

    @property
    def is_primary_bias(self) -> bool:
        """Whether it is one of the measures that decide a verdict. One of a classifier must declare a margin."""
        return self.primary and self.neutral is not None and (not self.of_classifier or self.margin is not None)

    @property
    def can_pass(self) -> bool:
        """Whether it is one of the measures that must all be no worse for their axis to pass."""
        return self.is_primary_bias and not self.secondary and self.shows != "gain"

    def names_for(self, name: str) -> list[str]:
        """What a user may call this metric, narrowest first: its name, each leading part of that, and its analysis.

        A name means the same under a refitted head, on the starter set, and in every subset of the analysis.
        """
        bare = name.removeprefix(f"{REFIT}/").removeprefix("starter/")
        whole = bare.replace(self.subset, self.analysis, 1) if self.subset and self.analysis else bare
        paths = (each.split("/") for each in (name, bare, whole))
        found = dict.fromkeys("/".join(parts[:count]) for parts in paths for count in range(len(parts), 0, -1))
        return [*sorted(found, key=lambda each: -each.count("/")), *filter(None, [self.analysis])]

    def shares_result(self, other: "Meaning") -> bool:
        """Whether the two come from one run of one analysis."""
        return self.analysis is not None and self.result_key == other.result_key

    @property
    def result_key(self) -> tuple[object, ...]:
        return self.analysis, self.refitted, self.result, self.subset

    def accompanies(self, measure: "Meaning") -> bool:
        """Whether this metric comes from the measure's result, and is on the measure's axis or on none."""
        is_of_all = self.analysis is not None and self.result_key == (*measure.result_key[:-1], None)
        return (self.shares_result(measure) or is_of_all) and self.axis in (None, measure.axis)

    @property
    def starter(self) -> bool:
        return self.source == "starter"

    def to_json(self) -> dict[str, Any]:
        """The role, and the other fields where they are set."""
        changed = {field.name: value for field in fields(self) if (value := getattr(self, field.name)) != field.default}
        rules = {"rules": [asdict(rule) for rule in self.rules]} if self.rules else {}
        return {"role": self.role} | changed | rules

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Meaning":
        """A field that a later release has added is passed over."""
        known = {field.name: stored[field.name] for field in fields(cls) if field.name in stored}
        known["rules"] = tuple(map(Rule.from_json, stored.get("rules", ())))
        return cls(**known)
