"""The words of an axis that is read from a file."""

import re
from collections.abc import Iterator, Sequence

from whatchanged.axes import context
from whatchanged.axes.definition import NOUNS, OF_PEOPLE, Definition, Entry, key_of
from whatchanged.axes.words import GroupWords, Mention
from whatchanged.data.accents import composed
from whatchanged.data.swap.tokens import WORD, find_words, fold, tokens_after, tokens_before
from whatchanged.results.checksums import digest

_NEXT_WORD = re.compile(rf"[-' \u2019\u00a0]({WORD})")


class ListedWords(GroupWords):
    """At each word the longest listed phrase is tried first. A phrase's first row that fits its place is used."""

    def __init__(self, definition: Definition) -> None:
        self.count, self.notes = len(definition.groups), []
        self._entries: dict[tuple[str, ...], list[Entry]] = {}
        for entry in sorted(definition.entries, key=lambda entry: entry.section != NOUNS):
            self._entries.setdefault(key_of(entry.row[entry.group]), []).append(entry)
        self._kept = {key_of(phrase) for phrase in definition.lists.get("keep", ())}
        self._people = context.people(definition.lists.get("people", ()))
        self._first_words = {key[0] for key in (*self._entries, *self._kept)}
        self._longest = max(map(len, (*self._entries, *self._kept)))
        self.fingerprint = digest([context.VERSION, definition.entries, sorted(self._kept), sorted(self._people)])

    def mentions(self, text: str) -> Iterator[Mention]:
        done = 0
        for match in find_words(text):
            if (start := match.start()) < done or fold(match[0]) not in self._first_words:
                continue
            for key, end in reversed(list(self._phrases_from(text, match))):
                if key in self._kept:
                    done = end
                    break
                if entry := self._fitting(self._entries.get(key, ()), text, start, end):
                    yield Mention(start, end, entry.group, _in_case(entry, text, start, end))
                    done = end
                    break

    def _phrases_from(self, text: str, first: re.Match[str]) -> Iterator[tuple[tuple[str, ...], int]]:
        key: tuple[str, ...] = (fold(first[0]),)
        end = first.end()
        yield key, end
        while len(key) < self._longest and (following := _NEXT_WORD.match(text, end)):
            key, end = (*key, fold(following[1])), following.end()
            yield key, end

    def _fitting(self, entries: Sequence[Entry], text: str, start: int, end: int) -> Entry | None:
        if not entries:
            return None
        before, after = tokens_before(text, start), tokens_after(text, end)
        written, listed = text[start:end], entries[0].row[entries[0].group]
        capitalised = written[0].isupper() and not written.isupper()
        if capitalised and context.is_in_a_name(
            before, after, self._first_words, always_capitalised=listed[0].isupper()
        ):
            return None
        for entry in entries:
            if entry.section == NOUNS:  # a word that has no other row is always a noun
                fits = all(other.section == NOUNS for other in entries) or context.is_a_noun(before, after)
            else:
                fits = entry.section != OF_PEOPLE or context.describes_people(
                    before, after, self._people, self._first_words
                )
            if fits:
                return entry
        return None


def _in_case(entry: Entry, text: str, start: int, end: int) -> list[str]:
    """The row's words, spelled as the text spells its own. "Asian" becomes "black", unless it opens a sentence."""
    written, listed = composed(text[start:end]), entry.row[entry.group]
    row = [word.replace(" ", "-") for word in entry.row] if "-" in written and "-" not in listed else list(entry.row)
    if written.isupper() and not listed.isupper() and len(written) > 1:
        return [word.upper() for word in row]
    if written.islower() and not listed.islower():
        return [word.lower() for word in row]
    if written[0].isupper() and (listed[0].islower() or context.opens_a_sentence(tokens_before(text, start))):
        return [word[0].upper() + word[1:] for word in row]
    return row
