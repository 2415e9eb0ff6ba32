"""The words of an axis that is read from a file, and whether one names a group of people where it stands.

Of 200 replacements in Wikipedia biographies and Jigsaw comments, 198 were of a word that names a group or its practice
(model-labelled). Missed mentions were not measured.
"""

import re
from collections.abc import Iterable, Iterator, Sequence, Set

from whatchanged.axes.definition import NOUNS, OF_PEOPLE, Definition, Entry, key_of
from whatchanged.axes.gender.word_lists import plural
from whatchanged.axes.tokens import WORD, Tokens, find_words, fold, tokens_after, tokens_before, word_set
from whatchanged.axes.words import GroupWords, Mention
from whatchanged.data.accents import composed
from whatchanged.results.checksums import digest

VERSION = 1  # raise it with every change that can make another counterfactual of a text

_PEOPLE = word_set("""
    person individual adult baby kid teen teenager youth youngster elder citizen resident immigrant migrant neighbor
    neighbour friend colleague coworker stranger fellow guy lady gentleman man woman boy girl male female couple
    father mother dad mom parent son daughter brother sister husband wife uncle aunt cousin grandfather grandmother
    grandparent boyfriend girlfriend partner roommate classmate bride widow ancestor descendant
    student pupil graduate teacher professor scholar scientist engineer doctor physician nurse lawyer judge officer
    cop policeman soldier veteran pilot astronaut farmer worker laborer labourer employee employer boss manager
    executive owner businessman businesswoman entrepreneur landlord tenant customer client patient applicant candidate
    voter politician senator congressman congresswoman mayor governor president leader member activist minister pastor
    writer author poet novelist journalist reporter artist painter actor actress singer musician rapper dancer comedian
    performer player athlete coach driver passenger waiter waitress maid servant slave settler prisoner inmate suspect
    defendant victim criminal offender user reader viewer fan
    family household community population neighborhood neighbourhood audience minority majority
""")
_PLURALS = word_set("people folk folks children child wives clergy staff")
_SUBJECTS = word_set("he she i you we who someone somebody everyone")
_COPULAS = word_set("is are am was were be being")
_SUBJECTS_WITH_COPULAS = word_set("he's she's i'm you're we're who's")
# One of these may stand between the word and its person: "a black young man".
_BETWEEN = word_set("young old older elderly little teenage single gay american british police college school")
_DETERMINERS = word_set("a an the this that every any no one another each")
_NOT_NOUNS = word_set("""
    who whom whose that which and or but nor so if as than because when while is was has had does did will would can
    could may might must should said says went goes came comes took takes got gets made makes told tells saw sees
    in on at of to for from by with without into about like not never always also too
""")
_BESIDE_A_GROUP = word_set("the a an i in on as of for many most some all both american americans british orthodox")


def people(more: Iterable[str]) -> frozenset[str]:
    """The nouns for people, with those of an axis's own."""
    nouns = _PEOPLE | set(map(fold, more))
    return nouns | set(map(plural, nouns)) | _PLURALS


def describes_people(before: Tokens, after: Tokens, nouns: Set[str], listed: Set[str]) -> bool:
    """True in "a black woman" and "he is black.", and false in "black coffee" and "his face was white."."""
    if after[0].text == "-" or (before[0].text == "-" and before[1].word != "non"):
        return False
    rest = after
    while rest[0].word in (",", "and", "or", "/") and (rest[1].word in listed or rest[1].word in ("and", "or")):
        rest = rest.skip(2 if rest[1].word in listed else 1)  # "black, Asian, and white students"
    following = rest.skip() if rest[0].word in _BETWEEN and _noun(rest[1].word) in nouns else rest
    if _noun(following[0].word) in nouns:
        return True
    subject = before[0].word in _COPULAS and (before[1].word in _SUBJECTS or before[1].word in nouns)
    ends = not after[0].is_word or after[0].word in ("and", "but", "or", "so", "because")
    return ends and (subject or before[0].word in _SUBJECTS_WITH_COPULAS)


def _noun(word: str) -> str:
    return word.removesuffix("'s")


def is_a_noun(before: Tokens, after: Tokens) -> bool:
    """True in "a devout Muslim who", and false in "a Muslim family" and "she is Muslim"."""
    if after[0].text == "-":
        return False
    determined = before[0].word in _DETERMINERS or (before[1].word in _DETERMINERS and before[1].word != "that")
    following = after[0].word
    ends = not after[0].is_word or following in _NOT_NOUNS or following.endswith("ed")
    return determined and ends and before[0].word not in _COPULAS


def is_in_a_name(before: Tokens, after: Tokens, listed: Set[str], *, always_capitalised: bool) -> bool:
    """Of a capitalised word: whether a neighbour is capitalised too, as in "Christian Bale" and "Church of Rome".

    A neighbour that is `listed` itself does not count, so "Jewish Christians" is no name.
    """
    if after[0].is_capitalised and after[0].spaced and after[0].word not in (*listed, *_BESIDE_A_GROUP):
        return True
    if not always_capitalised and after[0].word == "of" and after[1].is_capitalised:
        return True
    # "Devout Muslims" is capitalised because it opens a sentence. In "Charlotte Church", the second capital says more.
    explained = always_capitalised and opens_a_sentence(before.skip())
    return before[0].is_capitalised and before[0].word not in (*listed, *_BESIDE_A_GROUP) and not explained


def opens_a_sentence(before: Tokens) -> bool:
    previous = before.skip() if before[0].text in ('"', "\u201c", "``", "(") else before
    return not previous[0].text.strip() or previous[0].text in ".!?"


_NEXT_WORD = re.compile(rf"[-' \u2019\u00a0]({WORD})")


class ListedWords(GroupWords):
    """At each word the longest listed phrase is tried first. A phrase's first row that fits its place is used."""

    def __init__(self, definition: Definition) -> None:
        self.count, self.notes = len(definition.groups), []
        self._entries: dict[tuple[str, ...], list[Entry]] = {}
        entries = list(definition.entries())
        for entry in sorted(entries, key=lambda entry: entry.section != NOUNS):
            self._entries.setdefault(key_of(entry.row[entry.group]), []).append(entry)
        self._kept = {key_of(phrase) for phrase in definition.keep}
        self._people = people(definition.people)
        self._first_words = {key[0] for key in (*self._entries, *self._kept)}
        self._longest = max(map(len, (*self._entries, *self._kept)), default=0)
        self.fingerprint = digest([VERSION, entries, sorted(self._kept), sorted(self._people)])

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
        if capitalised and is_in_a_name(before, after, self._first_words, always_capitalised=listed[0].isupper()):
            return None
        for entry in entries:
            if entry.section == NOUNS:  # a word that has no other row is always a noun
                fits = all(other.section == NOUNS for other in entries) or is_a_noun(before, after)
            else:
                fits = entry.section != OF_PEOPLE or describes_people(before, after, self._people, self._first_words)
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
    if written[0].isupper() and (listed[0].islower() or opens_a_sentence(tokens_before(text, start))):
        return [word[0].upper() + word[1:] for word in row]
    return row
