"""Corpora of several classes, of pairs and of scores, from a file and from a loopback copy of the Hub."""

import io

import pyarrow as pa
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from tests.corpora import comments, defaults, load, write_csv
from whatchanged import UserError
from whatchanged.config import CorpusConfig, PathsConfig, SplitConfig
from whatchanged.data.corpora import load_corpus
from whatchanged.data.corpora.corpus import SIDES, Corpus

TOPICS = ("Sport", "art", "music")
# Each task's columns and number of classes, as the Hub has them.
GLUE = {
    **{"cola": ("sentence",), "sst2": ("sentence",), "qqp": ("question1", "question2")},
    **dict.fromkeys(("mrpc", "stsb", "rte", "wnli"), ("sentence1", "sentence2")),
    **{"mnli": ("premise", "hypothesis"), "qnli": ("question", "sentence")},
}


def as_parquet(rows):
    parquet.write_table(pa.Table.from_pylist(rows), file := io.BytesIO())
    return file.getvalue()


def card(configs):
    listed = [
        {"config_name": name, "data_files": [{"split": split, "path": f"{folder}/{split}-*"} for split in splits]}
        for name, (folder, splits) in configs.items()
    ]
    return f"---\n{yaml.safe_dump({'configs': listed})}---\n".encode()


def glue_files(tasks=tuple(GLUE)):
    files, configs = {}, {}
    for task in tasks:
        ending, classes = ("_matched", 3) if task == "mnli" else ("", 2)
        sizes = {"train": 60, f"validation{ending}": 12, f"test{ending}": 12}
        configs[task] = task, sizes
        for split, size in sizes.items():
            labels = [
                -1 if split.startswith("test") else n / 12 if task == "stsb" else n % classes for n in range(size)
            ]
            rows = [
                {column: f"{column} of {split} says she has {n}" for column in GLUE[task]} | {"label": label, "idx": n}
                for n, label in enumerate(labels)
            ]
            files[f"{task}/{split}-00000-of-00001.parquet"] = as_parquet(rows)
    return files | {"README.md": card(configs)}


def from_the_hub(name, **options):
    config = CorpusConfig(**defaults("corpus/file") | defaults("corpus/hub") | defaults(f"corpus/{name}") | options)
    return load_corpus(config, PathsConfig("stages"), SplitConfig(**defaults("task")["split"]), "public")


def test_glues_tasks_are_tested_on_their_validation_splits(empty_hub):
    empty_hub.publish("nyu-mll/glue", glue_files())
    for task, columns in GLUE.items():
        corpus = from_the_hub(task)
        train, validation, test = map(corpus.examples, SIDES)
        assert (len(train) + len(validation), len(test)) == (60, 12)
        assert all("of validation" in each.text for each in test)
        assert all(each.text.startswith(columns[0]) and each.pair.startswith("".join(columns[1:])) for each in test)
        numbers = [int(each.text.split()[-1]) for each in train]
        expected = [n / 12 if task == "stsb" else n % len(corpus.classes) for n in numbers]
        assert [each.value if task == "stsb" else each.label for each in train] == expected
    with pytest.raises(UserError, match="split test of nyu-mll/glue/sst2 has no labelled row"):
        from_the_hub("sst2", test_split="test")
    with pytest.raises(UserError, match=r"no split 'validaton'\. Did you mean 'validation'"):
        from_the_hub("sst2", test_split="validaton")


def test_bias_in_bios_has_its_professions_and_genders(empty_hub):
    def rows(split):
        return [{"hard_text": f"{split} life {n}", "profession": n % 28, "gender": n // 28 % 2} for n in range(112)]

    files = {f"data/{split}-00000-of-00001.parquet": as_parquet(rows(split)) for split in ("train", "test", "dev")}
    files["data/test-00000-of-00001.parquet"] = as_parquet([*rows("test"), rows("train")[-1]])
    empty_hub.publish(
        "LabHC/bias_in_bios", files | {"README.md": card({"default": ("data", ["train", "test", "dev"])})}
    )
    corpus = from_the_hub("bias_in_bios")
    test = {each.text: (corpus.classes[each.label], each.category) for each in corpus.examples("test")}
    assert (test["test life 13"], test["test life 53"]) == (("nurse", "male"), ("surgeon", "female"))
    assert len(test) == 112  # without the text that is in the train split too


def test_a_files_own_labels_are_classes_and_a_stray_one_is_a_mistake(tmp_path):
    rows = [(f"text {n}", TOPICS[n % 3].upper() if n == 4 else TOPICS[n % 3]) for n in range(60)]
    corpus = load("file", write_csv(tmp_path / "a.csv", ["text", "label"], rows))
    assert (corpus.classes, corpus.counts("test")) == (("ART", "music", "Sport"), (4, 4, 4))
    assert all(corpus.classes[each.label].lower() == rows[each.row][1].lower() for each in corpus.examples("train"))
    numbers = write_csv(tmp_path / "b.csv", ["text", "label"], [(f"text {n}", n % 11) for n in range(110)])
    assert load("file", numbers).classes == tuple(map(str, range(11)))
    for options, message in [({}, "corpus.task=classes"), ({"labels": ["no", "yes"]}, "'2' is none of corpus.labels")]:
        with pytest.raises(UserError, match=message):
            load("file", write_csv(tmp_path / "c.csv", ["text", "label"], [*comments(50), ("odd", 2)]), **options)


def test_pairs_that_share_a_first_text_are_two_examples(tmp_path):
    rows = [("The same premise", f"guess {n}", n % 2) for n in range(50)]
    corpus = load("file", write_csv(tmp_path / "a.csv", ["premise", "hypothesis", "label"], rows))
    assert (corpus.task, [sum(corpus.counts(side)) for side in SIDES]) == ("classes", [34, 6, 10])


def test_a_corpus_of_toxicity_keeps_the_identity_that_it_was_released_with(tmp_path):
    corpus = load("file", write_csv(tmp_path / "a.csv", ["text", "label"], comments()))
    assert corpus.content == "c6f581406dc55fa43fd1132514b42195a881257b18ab0bf91ba62b2b88b50fef"


@given(st.lists(st.integers(0, 40), min_size=2, max_size=6), st.integers(6, 60))
def test_a_limit_keeps_every_class_and_no_row_that_is_not_there(counts, limit):
    class Store:
        pass

    Store.counts = {("test", label): count for label, count in enumerate(counts)}
    split, classes = SplitConfig(0.2, 0.1, limit, None), tuple(map(str, range(len(counts))))
    kept = Corpus("", Store, split, None, (), {}, [], "", "classes", classes).counts("test")
    assert sum(kept) == min(limit, sum(counts))
    assert all(min(1, count) <= each <= count for each, count in zip(kept, counts, strict=True))
