"""CSV, TSV and word lists."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from whatchanged.data.tables.columns import locate
from whatchanged.data.tables.decoding import text_lines
from whatchanged.data.tables.header import SEARCHED_LINES, SPACES, find_heading
from whatchanged.data.tables.layout import (
    BLANK_ROWS,
    REPEATED_HEADERS,
    SAMPLE_ROWS,
    TITLE_LINES,
    Layout,
    Place,
    Record,
    Request,
)
from whatchanged.data.tables.splitting import Fields, split_line, split_quoted, split_spaces, split_tabs
from whatchanged.data.tables.tab_quoting import uses_quoting
from whatchanged.errors import UserError


def delimited_layout(request: Request, suffix: str) -> Layout:
    file = _DelimitedFile(request, suffix)
    return Layout(file.found, file.records, semicolons=file.separator == ";")


class _DelimitedFile:
    def __init__(self, request: Request, suffix: str) -> None:
        self.request = request
        top = list(islice(text_lines(request.path), SEARCHED_LINES))
        heading = find_heading(request, top, suffix)
        self.separator, self.names = heading.separator, heading.names
        self.first_line = heading.titles + 1 + (self.names is not None)
        self.quoted_header = self.names is not None and '"' in top[heading.titles] and '"' not in "".join(self.names)
        self.above = Counter(
            TITLE_LINES if line.replace(self.separator, "").strip('"\n\t ') else BLANK_ROWS
            for line in top[: heading.titles]
        )
        if self.names is None:
            self.positions = {key: index for index, key in enumerate(request.columns)}
            widest = max((len(split_line(line, "\t")) for line in top[heading.titles :]), default=1)
            self.width = len(request.columns)
            self.tab_width = min(widest, self.width)
            self.least_width = request.required_width
        else:
            self.positions = locate(request.path, request.columns, self.names)
            self.width = self.tab_width = len(self.names)
            required = (index for key, index in self.positions.items() if request.columns[key].required)
            self.least_width = max(required, default=0) + 1

        sample = [fields for _, fields in islice(self._fields(), SAMPLE_ROWS) if "".join(fields).strip()]
        # A blank field past the header is harmless if every row has it. In one row, it means shifted cells.
        self.padded_width = max(self.width, min(map(len, sample), default=0))
        if self.names is None:
            filled = (index + 1 for fields in sample for index, field in enumerate(fields) if field.strip())
            self.found = request.numbered_headers(max([self.least_width, *filled]))
        else:
            self.found = {key: self.names[index].strip() for key, index in self.positions.items()}

    def records(self, skipped: Counter[str]) -> Iterator[Record]:
        skipped.update(self.above)
        for place, fields in self._fields():
            if not any(map(str.strip, fields)):
                skipped[BLANK_ROWS] += 1
            elif fields == self.names and self.width > 1 and not self.request.headerless:
                skipped[REPEATED_HEADERS] += 1
            else:
                count = len(fields)
                if count != self.width:
                    self._check_width(place, fields)
                if self.names is None:
                    self._check_filled(place, fields)
                yield place, {key: fields[index] for key, index in self.positions.items() if index < count}

    def _lines(self) -> Iterator[str]:
        return islice(text_lines(self.request.path), self.first_line - 1, None)

    def _fields(self) -> Iterator[Fields]:
        if self.separator == SPACES:
            return split_spaces(self._lines(), self.first_line, phrases=self.request.required_width == 1)
        if self.separator == "\t":
            return split_tabs(self.request.path, self._lines(), self.first_line, lambda: self._tabs_quoted)
        return split_quoted(self.request.path, self._lines(), self.separator, self.first_line)

    @cached_property
    def _tabs_quoted(self) -> bool:
        return self.quoted_header or uses_quoting(self.request.path, self._lines(), self.first_line, self.tab_width)

    def _check_width(self, place: Place, fields: list[str]) -> None:
        if len(fields) < self.least_width:
            mend = "Complete the row, and put any text that has a line break in quotes."
        elif self.separator == SPACES and len(fields) > self.width:
            mend = "Separate the fields with commas or tabs if they have spaces in them."
        elif len(fields) > self.padded_width or "".join(fields[self.width :]).strip():
            mend = f"Put any field that contains {self.separator!r} in quotes."
        else:
            return
        expected = f"the header has {self.width}"
        if self.names is None:
            expected = f"the columns are {', '.join(self.request.columns)}"
        count = f"{len(fields)} field{'' if len(fields) == 1 else 's'}"
        raise UserError(f"{self.request.path}, {place}: the row has {count}, but {expected}. {mend}")

    def _check_filled(self, place: Place, fields: list[str]) -> None:
        """With no header to stand above, a title looks like a row with blank cells."""
        for (key, column), field in zip(self.request.columns.items(), fields, strict=False):
            if column.required and not field.strip():
                raise UserError(
                    f"{self.request.path}, {place}, column '{key}': the cell is blank. "
                    "Fill it in, or remove the row if it is a title."
                )
