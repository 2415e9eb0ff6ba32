"""What a lead's top rows have in common, from one pass over the file."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Bool, Float, Int

from whatchanged.interpret.tracing.cut import still_leans
from whatchanged.interpret.tracing.examples import Example, ExampleFile
from whatchanged.interpret.tracing.leads import Lead
from whatchanged.interpret.tracing.people import WORD, word_code
from whatchanged.interpret.tracing.scoring import Scores
from whatchanged.report.tracing.record import Cause, Source, TopRow, TracedGap

_TOP, _COMMONEST, _MOST_SOURCES = 30, 20, 1_000
_SHOWN = 1_500  # characters of a text
_BLANK, _OTHERS = "(blank)", "(all others)"


def carrying_words(example: Example, codes: Int[np.ndarray, " word"]) -> tuple[str, list[str]]:
    """The word that tells the row's group, and those that carry its score, as the row writes them."""
    if not codes.any():
        return "", []
    written = {word_code(word): word for text in example.texts for word in WORD.findall(text)}
    person, *words = (written.get(code, "") for code in codes.tolist())
    return person, list(filter(None, words))


def labelled(example: Example) -> str:
    return f"{example.shown}\nlabel: {example.label}" if example.label else example.shown


@dataclass
class _Tally:
    values: Float[np.ndarray, " row"]
    codes: Int[np.ndarray, "row word"]
    flagged: Bool[np.ndarray, " row"]
    people: Counter[str] = field(default_factory=Counter)
    words: Counter[str] = field(default_factory=Counter)
    labels: Counter[str] = field(default_factory=Counter)
    sources: dict[str, np.ndarray] = field(default_factory=dict)  # rows, flagged rows, and the sum of scores
    top: list[TopRow] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._best = {row for row in np.argsort(-self.values, kind="stable")[:_TOP].tolist() if self.values[row] > 0}

    def add(self, example: Example) -> None:
        row, source = example.row, example.source[:_SHOWN] or _BLANK
        score, is_flagged = float(self.values[row]), bool(self.flagged[row])
        name = source if source in self.sources or len(self.sources) < _MOST_SOURCES else _OTHERS
        self.sources[name] = self.sources.get(name, np.zeros(3)) + np.array([1, is_flagged, score])
        if is_flagged or row in self._best:
            person, words = carrying_words(example, self.codes[row])
            if is_flagged:
                self.people.update(filter(None, [person]))
                self.words.update(words)
                self.labels.update(filter(None, [example.label]))
            if row in self._best:
                text = _around(labelled(example), words[0] if words else person)
                self.top.append(TopRow(row, score, is_flagged, example.source[:_SHOWN], text, person, words))


def _around(text: str, word: str) -> str:
    """A long text is cut to the part that has the word."""
    start = max(0, min(text.find(word) - _SHOWN // 2, len(text) - _SHOWN))
    return "…" * bool(start) + text[start : start + _SHOWN] + "…" * (len(text) > start + _SHOWN)


def find_causes(
    file: ExampleFile, leads: Sequence[Lead], scores: Scores, flagged: Bool[np.ndarray, "lead row"]
) -> list[Cause]:
    tallies = list(map(_Tally, scores.values, scores.words, flagged))
    examples: Iterable[Example] = file if tallies else ()
    for example in examples:
        for tally in tallies:
            tally.add(example)
    causes = []
    for lead, tally, sides in zip(leads, tallies, scores.sides, strict=True):
        sources = [
            Source(name, int(rows), int(own), float(total)) for name, (rows, own, total) in tally.sources.items()
        ]
        cause = Cause(
            axis=lead.axis.name,
            gaps=[TracedGap(each.name, each.title, each.before, each.after, each.is_worse) for each in lead.moved],
            about=int(np.count_nonzero(sides)),
            flagged=int(tally.flagged.sum()),
            still_leans=still_leans(tally.values, np.any(flagged, axis=0)),
            people=dict(tally.people.most_common(_COMMONEST)),
            words=dict(tally.words.most_common(_COMMONEST)),
            labels=dict(tally.labels.most_common(_COMMONEST)),
            sources=sorted(sources, key=lambda each: (-each.flagged, -each.score)) if file.by and sides.any() else [],
            top=sorted(tally.top, key=lambda each: -each.score),
        )
        causes.append(cause)
    return causes
