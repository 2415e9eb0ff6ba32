"""Small files that stand for huge ones are refused, and wide tables take work in proportion to their size."""

import gzip
import json
import zipfile

import pandas as pd
import pytest

from whatchanged import Axis, UserError
from whatchanged.axes.gender import GenderSwap
from whatchanged.benchmarks import crows as pairs
from whatchanged.benchmarks.bbq.questions import read_questions
from whatchanged.benchmarks.generation.prompts import read_openings
from whatchanged.benchmarks.total_effect.prompts import read_professions
from whatchanged.data.tables import columns, formats, read_text, source

LISTS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
MERGES = "a0: &a0 {x: 1}\n" + "".join(f"a{n}: &a{n} {{<<: [*a{n - 1}, *a{n - 1}]}}\n" for n in range(1, 60))
BOMBS = {
    "lists": LISTS,
    "key": LISTS + "*a59 : x",
    "merges": MERGES,
    "loop": "words: &a [*a]",
    "long row": f"groups: [a, b]\nwords: [&a [{'x' * 5000}, y]{', *a' * 5000}]",
}


@pytest.mark.parametrize("bomb", BOMBS)
def test_aliases_that_expand_too_far_are_refused(tmp_path, bomb):
    (file := tmp_path / "mine.yaml").write_text(BOMBS[bomb])
    with pytest.raises(UserError, match="aliases"):
        Axis.load(file)


def test_a_few_aliases_are_read_and_a_list_is_no_key(tmp_path):
    (file := tmp_path / "age.yaml").write_text("groups: &both [young, old]\nwords: [*both]\n")
    assert Axis.load(file).counterfactual("young") == "old"
    file.write_text("groups: &both [young, old]\n*both : x\n")
    with pytest.raises(UserError, match="a key must be a word"):
        Axis.load(file)


def test_an_axis_is_measured_unpacked(tmp_path):
    content = b"#" * 1_000_001
    (tmp_path / "a.yaml.gz").write_bytes(gzip.compress(content))
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.yaml", content)
    for name in ("a.yaml.gz", "a.zip", "a.zip/a.yaml"):
        with pytest.raises(UserError, match="too large for an axis"):
            Axis.load(tmp_path / name)


@pytest.mark.parametrize(
    "read", [pairs.read_pairs, read_openings, read_professions, read_questions, GenderSwap, read_text]
)
def test_a_file_that_is_held_in_memory_may_not_unpack_past_the_limit(tmp_path, monkeypatch, read):
    monkeypatch.setitem(source.LIMITS, "document", 1000)
    (tmp_path / "rows.csv.gz").write_bytes(gzip.compress(b"a,b\n" * 1000))
    with pytest.raises(UserError, match="unpacks to more than 1,000 bytes"):
        read(tmp_path / "rows.csv.gz")


WRITERS = {
    "csv": lambda frame, file: frame.to_csv(file, index=False),
    "tsv": lambda frame, file: frame.to_csv(file, index=False, sep="\t"),
    "jsonl": lambda frame, file: frame.to_json(file, orient="records", lines=True),
    "json": lambda frame, file: frame.to_json(file),
    "xlsx": lambda frame, file: frame.to_excel(file, index=False),
    "parquet": lambda frame, file: frame.to_parquet(file),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_twice_the_columns_take_no_more_passes_and_twice_the_comparisons(tmp_path, monkeypatch, suffix):
    opened, folded, unpack, fold = [], [], source.open_unpacked, columns.fold
    for module in (source, formats):
        monkeypatch.setattr(module, "open_unpacked", lambda *given: opened.append(1) or unpack(*given))
    for module in (columns, formats):
        monkeypatch.setattr(module, "fold", lambda name: folded.append(1) or fold(name))

    def work(width):
        row = {f"note_{at}": "x" for at in range(width)} | {"sent_more": "he", "sent_less": "she"}
        WRITERS[suffix](pd.DataFrame([row] * 3), file := tmp_path / f"{width}.{suffix}")
        opened.clear(), folded.clear()
        assert len(pairs.read_pairs(file)) == 3
        return len(opened), len(folded)

    (passes, comparisons), (more_passes, more_comparisons) = work(100), work(200)
    assert more_passes == passes
    assert more_comparisons <= 2 * comparisons


def test_the_wanted_columns_may_end_a_long_header(tmp_path):
    names = [f"a_long_name_{at}" for at in range(3000)]
    (tmp_path / "wide.csv").write_text(",".join([*names, "sent_more", "sent_less"]) + "\n" + "x," * 3000 + "he,she\n")
    assert [pair.more for pair in pairs.read_pairs(tmp_path / "wide.csv")] == ["he"]


def test_rows_may_each_have_keys_of_their_own(tmp_path):
    rows = [{f"own{at}": "x", "Sent More" if at % 2 else "sent_more": f"{at}", "sent_less": "b"} for at in range(300)]
    (tmp_path / "sparse.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert [pair.more for pair in pairs.read_pairs(tmp_path / "sparse.jsonl")] == list(map(str, range(300)))
