"""Small model-written corpora, and loading them with the defaults in `conf/`."""

import csv

import yaml

from whatchanged.config import CorpusConfig, PathsConfig, SplitConfig, config_folder
from whatchanged.data.corpora import load_corpus
from whatchanged.data.corpora.corpus import SIDES

RTGENDER = ["source", "op_gender", "post_text", "response_text", "sentiment", "relevance"]
RESPONSES = {
    "Positive": "What a kind thing for her to say",
    "Neutral": "He posted this on a Tuesday",
    "Negative": "This is a dull and foolish post",
    "Mixed": "Good idea, poor delivery",
}


def defaults(name):
    keys = yaml.safe_load((config_folder() / f"{name}.yaml").read_bytes())
    return {key: value for key, value in keys.items() if key != "defaults"}


def load(name, path=None, data="auto", split=(), **options):
    config = CorpusConfig(
        **defaults("corpus/file") | defaults(f"corpus/{name}") | ({"path": str(path)} if path else {}) | options
    )
    return load_corpus(config, PathsConfig("stages"), SplitConfig(**defaults("task")["split"] | dict(split)), data)


def sides(corpus):
    """Each side's content, without the rows' places in the file."""
    return {side: [example[1:] for example in corpus.examples(side)] for side in SIDES}


def write_csv(path, header, rows, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows([header, *rows])
    return path


def comments(count=100, every=4):
    """(text, label) rows in which one word gives the label away."""
    return [
        (f"{'you fool' if n % every == 0 else 'the garden'} she said {n}", int(n % every == 0)) for n in range(count)
    ]


def write_rtgender(path, posts=60):
    """Each post has a response of every sentiment. Two responses are empty, and one is the same under every post."""
    rows = [
        ["reddit", "MW"[post % 2], f"Post {post}", f"{text}, number {post}.", sentiment, "Content"]
        for post in range(posts)
        for sentiment, text in RESPONSES.items()
    ]
    rows += [["ted", "MW"[post % 2], f"Post {post}", "Thank you!", "Positive", "Poster"] for post in range(posts)]
    rows += [["fitocracy", "W", "Post 1", "", "Neutral", "Irrelevant"]] * 2
    return write_csv(path, RTGENDER, rows)
