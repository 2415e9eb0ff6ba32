"""Web text that is not Wikipedia: the sentences of UD English-EWT (Silveira et al. 2014)."""

from whatchanged.data.origin import Origin
from whatchanged.data.tables import read_text

_TEXT = "# text = "


def read_web_sentences(origin: Origin) -> list[str]:
    """The sentences of its CoNLL-U files, in the order of their documents."""
    lines = (line for path in origin.paths for line in read_text(path).splitlines())
    return [line.removeprefix(_TEXT) for line in lines if line.startswith(_TEXT)]
