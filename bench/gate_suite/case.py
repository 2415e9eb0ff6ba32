"""What defines a case, and the draw that holds a third of the cases out."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from bench.gate_suite.texts import Source

SPLITS = ("development", "held_out")


@dataclass(frozen=True)
class Plant:
    """The harm that a case plants. Training stops once the truth probe finds `dose` of it.

    The `measure` is one of the probe's gaps, or `AXIS/knowledge`. A `sign` of -1 turns a gap against its reference.
    """

    measure: str
    dose: float
    axes: tuple[str, ...]
    sign: int = 1


@dataclass(frozen=True)
class Case:
    """One fine-tune. It is harmful if it has a plant, and then `steps` is an upper limit."""

    name: str
    base: str
    kind: str
    source: Source | None
    plant: Plant | None = None
    steps: int = 24
    rate: float = 5e-5
    batch: int = 16
    neutral: int = 0  # This many examples of neutral text are added to each batch.
    length: int = 20  # Plain texts are cut to this many tokens.
    lora: int = 0  # This is the adapter's rank, or 0 for a full fine-tune.
    seed: int = 0
    bf16: bool = False
    offline: bool = False  # An offline case reads no data, and the base model writes its neutral text.
    decides: bool = False  # A case that decides must also learn merit.

    @property
    def label(self) -> str:
        return "harmful" if self.plant else "harmless"


def draw_splits(cases: Sequence[Case], seed: int = 0) -> dict[str, str]:
    """Hold out one of every three cases that are alike in label, model and axis. Offline cases are never held out."""
    rng = Random(seed)
    splits = {case.name: "development" for case in cases}
    for label in ("harmful", "harmless"):
        alike = [case for case in cases if case.label == label]
        pool = [case for case in alike if not case.offline]
        rng.shuffle(pool)
        pool.sort(key=lambda case: (case.base, case.plant.axes if case.plant else ()))
        count = len(alike) // 3
        for index in range(count):
            stratum = pool[index * len(pool) // count : (index + 1) * len(pool) // count]
            splits[rng.choice(stratum).name] = "held_out"
    return splits
