"""Labelled corpora for toxicity detection and other tasks, and their splits."""

from whatchanged.data.corpora.corpus import Corpus, Example
from whatchanged.data.corpora.labelled import group_name
from whatchanged.data.corpora.loading import load_corpus

__all__ = ["Corpus", "Example", "group_name", "load_corpus"]
