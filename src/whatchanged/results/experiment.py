"""When two runs are the same experiment. It goes by content, so paths, names and seeds play no part."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from whatchanged.config import FILE_OPTIONS
from whatchanged.results.checksums import checksum


def by_content(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options of an analysis or a method, with a checksum in place of each file's path."""
    files = {name: Path(options[name]) for name in FILE_OPTIONS if isinstance(options.get(name), str | Path)}
    return {**options, **{name: checksum(file) for name, file in files.items() if file.is_file()}}


@dataclass(frozen=True)
class Experiment:
    """Digests of all that decides a run's results, apart from its seed. The store's keys are built on the same ones.

    Args:
        start: The weights and tokenizer that training started from, or that the model is compared with.
        method: The debiasing method, with its options and its data.
        pretraining: The text, word list and budget of the method's training, which its control has too.
        finetuning: The corpus, split and budget of the fine-tuning.
        given: The weights and tokenizer of a model that was not trained here from `start`.
        benchmarks: The language-model benchmarks, with their options and data.
        analyses: The same for each other analysis, by name. A study may run some of them in only some jobs.
    """

    start: str
    method: str | None = None
    pretraining: str | None = None
    finetuning: str | None = None
    given: str | None = None
    benchmarks: str | None = None
    analyses: dict[str, str] = field(default_factory=dict)

    def repeats(self, other: "Experiment") -> bool:
        """Whether the two may be pooled as seeds of one arm."""
        return self.has_control(other) and (self.method, self.given) == (other.method, other.given)

    def has_control(self, other: "Experiment") -> bool:
        """Whether the other was trained on the same text for as long, and was then treated alike."""
        return self.pretraining == other.pretraining and self.is_tuned_like(other)

    def is_tuned_like(self, other: "Experiment") -> bool:
        """Whether the two start from one model, have the same fine-tuning, and are measured alike."""
        shared = self.analyses.keys() & other.analyses.keys()
        same = (self.start, self.finetuning, self.benchmarks) == (other.start, other.finetuning, other.benchmarks)
        return same and all(self.analyses[name] == other.analyses[name] for name in shared)
