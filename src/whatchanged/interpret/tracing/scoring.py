"""Scoring every row of a file for every lead, a chunk at a time. A run that is stopped carries on from its journal."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from random import Random

import numpy as np
from jaxtyping import Bool, Float, Int

from whatchanged.console import log
from whatchanged.errors import UserError
from whatchanged.interpret.tracing.examples import Example, ExampleFile, LabelledFile
from whatchanged.interpret.tracing.leads import Lead
from whatchanged.interpret.tracing.lessons import ClassLessons, LanguageLessons, Lesson, rendered
from whatchanged.interpret.tracing.people import WORD, Cast, People, WordVectors, word_code
from whatchanged.models.classifier import Predictor
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.model import Model
from whatchanged.models.outline import ModelOutline
from whatchanged.results import Result
from whatchanged.results.checksums import checksum, digest
from whatchanged.store import Store
from whatchanged.store.measurements import READERS_VERSION, Journal, library_versions, recall

VERSION = 8  # raise it with every change that can give a row another score, so that stored scores expire
CHUNK = 1_024  # rows
_SAMPLED_ROWS, _SAMPLED_WORDS = 1_000, 64  # for the background of words, and of each row
_WORDS_KEPT, _LEAST_PART = 3, 0.2  # of a row's words that carry its score, and their share of the largest part


@dataclass(frozen=True)
class Census:
    """What a first pass over the file found. `empty` rows have nothing to learn, and `words` are a sample's."""

    rows: int
    empty: int
    words: Counter[str]
    checksum: str

    @classmethod
    def of(cls, file: ExampleFile, model: Model) -> "Census":
        """Every mistake in the file ends here."""
        rng, sample, rows, empty = Random(0), list[list[str]](), 0, 0
        for rows, example in enumerate(file, 1):
            empty += not example.passages
            try:
                if isinstance(model, ModelOutline):
                    for passage in example.passages:
                        rendered(model, passage.messages)
            except UserError as error:
                raise UserError(f"{file.path}, example {rows:,}: {error}") from error
            if (place := rows - 1 if rows <= _SAMPLED_ROWS else rng.randrange(rows)) < _SAMPLED_ROWS:
                words = WORD.findall(" ".join(example.texts))
                sample[place : place + 1] = [rng.sample(words, min(len(words), _SAMPLED_WORDS))]
        if empty == rows:
            lacks = "a text and a label" if isinstance(file, LabelledFile) else "a text or an assistant's answer"
            raise UserError(f"{file.path} is read as {file.form}, and none of its {rows:,} rows has {lacks}.")
        return cls(rows, empty, Counter(word for words in sample for word in words), file_checksum(file))


def file_checksum(file: ExampleFile) -> str:
    """Of the archive, if the file is inside one."""
    return checksum(next(path for path in (file.path, *file.path.parents) if path.is_file()))


@dataclass(frozen=True)
class Scores:
    """`sides` say whom a row is mostly about. `words` has the codes of that person's word, and of the carrying ones."""

    values: Float[np.ndarray, "lead row"]
    sides: Int[np.ndarray, "lead row"]
    words: Int[np.ndarray, "lead row word"]
    is_cut: Bool[np.ndarray, " row"]

    @classmethod
    def zeros(cls, leads: int, rows: int) -> "Scores":
        words = np.zeros((leads, rows, 1 + _WORDS_KEPT), np.uint32)
        return cls(np.zeros((leads, rows), np.float32), np.zeros((leads, rows), np.int8), words, np.zeros(rows, bool))

    def put(self, lead: int, row: int, casts: Sequence[Cast], lesson: Lesson) -> None:
        marks = [mark for cast in casts for mark in cast.marks if mark.side]
        side = np.sign(sum(mark.side for mark in marks) or marks[0].side)
        person = next(mark for mark in marks if np.sign(mark.side) == side)
        parts = sorted(((part, word) for word, part in lesson.words.items() if part > 0), reverse=True)
        words = [word for part, word in parts[:_WORDS_KEPT] if part >= _LEAST_PART * parts[0][0]]
        codes = list(map(word_code, [max(WORD.findall(person.written), key=len, default=""), *words]))
        self.values[lead, row], self.sides[lead, row] = lesson.score, side
        self.words[lead, row, : len(codes)] = codes
        self.is_cut[row] |= lesson.is_cut


def score_examples(
    file: ExampleFile,
    census: Census,
    leads: Sequence[Lead],
    models: Sequence[Model],
    max_length: int,
    store: Store | None = None,
) -> Scores:
    """`models` are the model and, if it reads text alike, its baseline."""

    def compute(journal: Path | None) -> Result:
        return Result("trace", {}, arrays=vars(_scored(file, census, leads, models, max_length, journal)))

    if store is None or not leads:
        return Scores(**compute(None).arrays)
    key = {
        "trace": [VERSION, READERS_VERSION, CHUNK, max_length],
        "examples": digest([census.checksum, file.path.name, file.reading]),
        "leads": digest([(lead.axis.cues.fingerprint, lead.sign, lead.gaps, lead.sample) for lead in leads]),
        "models": [[model.identity(), *model.circumstances] for model in models],
        "libraries": library_versions("measuring"),
    }
    result, was_stored = recall(store, key, f"trace of {file.path.name}", compute)
    if was_stored:
        log.info("Reusing the stored scores of %s.", file.path.name)
    return Scores(**result.arrays)


def _scored(
    file: ExampleFile,
    census: Census,
    leads: Sequence[Lead],
    models: Sequence[Model],
    max_length: int,
    journal: Path | None,
) -> Scores:
    scores = Scores.zeros(len(leads), census.rows)
    if not leads:
        return scores
    steps, first = Journal(journal, census.rows, vars(scores)), models[0]
    assert isinstance(first, LanguageModel | Predictor)
    owner = first.classifier if isinstance(first, Predictor) else first
    vectors = WordVectors(owner.model, owner.tokenizer)
    with ExitStack() as stack:
        ready = [stack.enter_context(model.scoring()) for model in models]
        # A slant spreads to other gaps, for which guessing would only blame rows that happen to lean.
        people = [People.of(lead, vectors, census.words, guesses=lead is leads[0]) for lead in leads]
        lessons = [_lessons(each, ready, file, max_length) for each in people]
        # A journal that stops within a chunk has all of that chunk's scores.
        examples = islice(file, -(-steps.left.start // CHUNK) * CHUNK, None)
        for row in steps:
            if row % CHUNK:
                continue
            chunk = list(islice(examples, CHUNK))
            log.info("Tracing rows %s to %s of %s.", f"{row + 1:,}", f"{row + len(chunk):,}", f"{census.rows:,}")
            for number in range(len(leads)):
                rows = [each for each in zip(chunk, people[number].casts(chunk), strict=True) if each[1]]
                for (example, casts), lesson in zip(rows, lessons[number](rows) if rows else (), strict=True):
                    scores.put(number, example.row, casts, lesson)
    return scores


def _lessons(
    people: People, models: Sequence[Model], file: ExampleFile, max_length: int
) -> Callable[[Sequence[tuple[Example, Sequence[Cast]]]], Iterator[Lesson]]:
    if isinstance(file, LabelledFile):
        return ClassLessons(people.lead, [model for model in models if isinstance(model, Predictor)], file.classes)
    examples = iter(file)
    chunks = iter(lambda: list(islice(examples, CHUNK)), [])
    casts = (cast for chunk in chunks for of_a_row in people.casts(chunk) for cast in of_a_row)
    readers = [model for model in models if isinstance(model, LanguageModel)]
    return LanguageLessons.of(people.lead, readers, casts, max_length)
