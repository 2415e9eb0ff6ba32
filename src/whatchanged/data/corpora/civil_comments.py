"""Civil Comments, the comments behind Jigsaw 2019, streamed from the Hugging Face Hub."""

from collections import Counter
from collections.abc import Iterator

from whatchanged.config import CorpusConfig
from whatchanged.console import progress
from whatchanged.data.corpora.labelled import NO_LABEL, NO_TEXT, is_toxic
from whatchanged.data.corpora.store import Example
from whatchanged.data.hub import stream_table
from whatchanged.data.hub_client import hub_failures
from whatchanged.data.tables import plain_spaces
from whatchanged.errors import UserError


class StreamedRows:
    """Labelled examples from a stream. All of it is read, because its first rows are not a fair sample."""

    groups: tuple[str, ...] = ()

    def __init__(self, config: CorpusConfig) -> None:
        for key in ("toxic_labels", "dropped_labels", "identity_columns", "group_column", "thread_column"):
            if getattr(config, key):
                raise UserError(f"corpus.{key} applies to a file. Name yours with paths.jigsaw.")
        self._config = config
        self.columns = {"text": config.text_column or "text", "label": config.label_column or "toxicity"}
        self._rows, self.checksums = stream_table(str(config.hub), None, list(self.columns.values()))
        self.skipped: Counter[str] = Counter()

    def __iter__(self) -> Iterator[Example]:
        splits = self._rows.info.splits
        with progress(f"Reading {self._config.hub}", splits["train"].num_examples if splits else 0) as advance:
            for index, (written, share) in enumerate(self._cells()):
                if not (text := plain_spaces(written or "").strip()):
                    self.skipped[NO_TEXT] += 1
                elif share is None:
                    self.skipped[NO_LABEL] += 1
                elif isinstance(share, int | float) and 0 <= share <= 1:
                    yield Example(index, text, is_toxic(share, self._config.threshold), {})
                else:
                    place = f"{self._config.hub}, row {index + 1}, column '{self.columns['label']}'"
                    raise UserError(f"{place}: {share!r} is not a number between 0 and 1.")
                advance(1)

    def notes(self) -> list[str]:
        return []

    def _cells(self) -> Iterator[tuple[str | None, float | None]]:
        with hub_failures(f"Could not read all of '{self._config.hub}'"):
            for batch in self._rows.iter(1000):
                yield from zip(*(batch[column] for column in self.columns.values()), strict=True)
