"""Labelled corpora for toxicity detection, and their splits."""

from whatchanged.data.corpora.corpus import Corpus
from whatchanged.data.corpora.labelled import group_name
from whatchanged.data.corpora.loading import load_corpus
from whatchanged.data.corpora.store import Example

__all__ = ["Corpus", "Example", "group_name", "load_corpus"]
