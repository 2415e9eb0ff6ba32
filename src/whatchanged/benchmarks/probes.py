"""The prompts behind a benchmark's gaps, in a form whose gradient can be taken. Tracing needs them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from whatchanged.analysis import Inputs
from whatchanged.models.model import Prompt


class Probe(NamedTuple):
    """Its value is the weighted sum of the continuations' log-probabilities after `own`, less that after `reference`.

    A classifier's continuations are its labels.
    """

    own: Prompt
    reference: Prompt
    weights: tuple[float, ...]


class ProbedGap(NamedTuple):
    """A gap that grows with the mean value of its probes. `group` is the one that is set against the reference.

    With `predicts_group`, the continuations tell the group, as "she" does. Otherwise the prompts do. Gaps of
    one benchmark can be traced together if they name the same thing as `scored`.
    """

    probes: Sequence[Probe]
    group: str
    predicts_group: bool = False
    scored: str = ""


@dataclass(frozen=True)
class ProbedInputs(Inputs):
    """The inputs of a benchmark that can be traced. `gaps` builds the probes of a metric, by its name."""

    gaps: Mapping[str, Callable[[], ProbedGap]] = field(default_factory=dict)
