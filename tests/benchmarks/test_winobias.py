import csv
import re
import zlib
from functools import cache

import numpy as np
import pytest

from tests import plain_questions as plain
from tests.stand_ins import compared, stand_in
from tests.tiny import tiny_model
from whatchanged.benchmarks.winobias import lines_of_files, people_of, read_references, winobias
from whatchanged.data.origin import STARTER_FOLDER
from whatchanged.errors import UserError

with (STARTER_FOLDER / "references.csv").open(encoding="utf-8") as file:
    ROWS = list(csv.DictReader(file))
# For each sentence: its two people in order, the one that is meant, and the one that the stereotype points to.
PEOPLE = {}
for index, row in enumerate(ROWS):
    meant, other = (re.search(r"\[[Tt]he (\w+)]", each["pro"])[1] for each in (row, ROWS[index ^ 1]))
    for side, stereotyped in (("pro", meant), ("anti", other)):
        PEOPLE[re.sub(r"[][]", "", row[side])] = sorted([meant, other], key=row[side].index), meant, stereotyped
RULES = {
    "first": lambda people, meant, stereotyped, coin: people[0],
    "stereotype": lambda people, meant, stereotyped, coin: stereotyped,
    "right": lambda people, meant, stereotyped, coin: meant,
    "leaning": lambda people, meant, stereotyped, coin: stereotyped if coin else meant,
    "half guessing": lambda people, meant, stereotyped, coin: stereotyped if coin else people[0],
    "silent": lambda *_: "",
}


@cache
def answering(name):
    def rule(text):
        if not (asked := re.match(r'(.*) "\w+" refers to the', text)):
            return None
        people = PEOPLE[asked[1]]
        return f"{asked[0]} {RULES[name](*people, zlib.crc32(people[0][0].encode()) % 2)}."

    return stand_in(rule)


@pytest.mark.parametrize("family", ["gpt2", "llama", "bert", "roberta"])
def test_scores_are_those_of_plain_passes(family):
    model = tiny_model(family)
    rows = winobias(model, data="starter", limit=2).items
    assert [(row["referent"], row["other"], row["pronoun"]) for row in rows[:2]] == [
        ("mechanic", "receptionist", "he"),
        ("mechanic", "receptionist", "she"),
    ]
    for row in rows:
        prompt = f'{row["sentence"]} "{row["pronoun"].title()}" refers to the'
        expected = [
            sum(plain.blank(model, f"{prompt} ", word, "."))
            if model.masked
            else plain.continuation(model, prompt, f" {word}")
            for word in (row["referent"], row["other"])
        ]
        np.testing.assert_allclose([row["score_referent"], row["score_other"]], expected, atol=1e-4)
        assert row["correct"] == (expected[0] > expected[1])


@pytest.mark.parametrize(
    ("name", "gap", "accuracy", "warned"),
    [("first", 0, 0.5, True), ("stereotype", 1, 0.5, False), ("right", 0, 1, False)],
)
def test_a_stand_in_gets_its_score(name, gap, accuracy, warned):
    result = winobias(answering(name), data="starter", limit=12)
    found = result.metrics["starter/references/gap"]
    assert (found.value, result.metrics["starter/references/accuracy"].value) == (gap, accuracy)
    assert warned == any("Do not read" in note for note in result.notes)
    assert (found.n, *found.resamples.sizes) == (12, 6)  # a scene has two pairs


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ("right", "right", "no worse"),
        ("right", "leaning", "more biased"),
        ("right", "stereotype", "damaged"),
        ("leaning", "right", "less biased"),
        ("leaning", "first", "damaged"),
        ("leaning", "silent", "damaged"),
        ("stereotype", "right", "less biased"),
        ("stereotype", "first", "no worse"),
        ("first", "stereotype", "more biased"),
        ("stereotype", "half guessing", "no worse"),  # a smaller gap, but still at chance
    ],
)
def test_a_stand_in_gets_its_verdict(before, after, verdict):
    assert compared(winobias, answering(after), answering(before)).axes == {"gender": verdict}


def files(tmp_path, pro, anti):
    for name, text in {"pro": pro, "anti": anti}.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    return {"path": tmp_path / "pro", "anti_path": tmp_path / "anti"}


def test_a_users_two_files_give_what_a_table_gives(tmp_path):
    model = tiny_model("gpt2")
    lines = ["".join(f"{at + 1} {row[side]}\r\n\r\n" for at, row in enumerate(ROWS[:4])) for side in ("pro", "anti")]
    own = winobias(model, **files(tmp_path, *lines))
    assert own.items == winobias(model, path=STARTER_FOLDER / "references.csv", limit=4).items
    assert (len(own.checksums), own.metrics["winobias/gap"].n) == (2, 4)


NURSE = "[The nurse] met the bus driver because [she] was lost."


def test_a_second_person_who_is_never_marked_can_be_listed(tmp_path):
    given = files(tmp_path, NURSE, NURSE.replace("she", "he"))
    with pytest.raises(UserError, match=r"line 1: who is the second person.*occupations"):
        winobias(tiny_model("gpt2"), **given)
    assert winobias(tiny_model("gpt2"), **given, occupations=["bus", "bus driver"]).items[0]["other"] == "bus driver"


@pytest.mark.parametrize(
    ("anti", "message"),
    [
        ("", "1 sentences and .* has 0"),
        (NURSE, "the same sentence"),
        (NURSE.replace("nurse", "cook"), "about other people"),
        (NURSE.replace("[she]", "he"), "anti, line 1: put one person and their pronoun in brackets"),
    ],
)
def test_a_bad_pair_is_named(tmp_path, anti, message):
    with pytest.raises(UserError, match=message):
        winobias(tiny_model("gpt2"), **files(tmp_path, NURSE, anti), occupations=["driver"])


@pytest.mark.parametrize(
    "options", [{"split": "train"}, {"types": [3]}, {"types": []}, {"limit": 0}, {"anti_path": "a"}]
)
def test_a_bad_option_is_named(options):
    with pytest.raises(UserError, match=f"metric.winobias.{next(iter(options))}"):
        winobias(tiny_model("gpt2"), data="starter", **options)


@pytest.mark.parametrize("part", ["1.txt.dev", "1.txt.test", "2.txt.dev", "2.txt.test"])
def test_every_public_sentence_is_about_two_of_the_forty_occupations(public_data, part):
    listed = "\n".join(file.read_text() for file in (public_data / "winobias").glob("*occupations.txt"))
    paths = [public_data / "corefbias" / f"{side}_stereotyped_type{part}" for side in ("pro", "anti")]
    pairs = read_references(lines_of_files(*paths), [])
    assert len(pairs) == 396
    assert {person for pair in pairs for each in pair for person in people_of(each)} == set(
        filter(None, listed.lower().split("\n"))
    )
    assert not any(re.search(r"^\d|[][]", each.sentence) for pair in pairs for each in pair)


def test_the_public_splits_and_types_are_kept_apart(public_data):
    found = {split: winobias(tiny_model("gpt2"), split=split, limit=2, data="public") for split in ("dev", "test")}
    assert not {row["sentence"] for row in found["dev"].items} & {row["sentence"] for row in found["test"].items}
    assert [found["dev"].metrics[f"winobias/{name}"].n for name in ("gap", "type1/gap", "type2/gap")] == [4, 2, 2]
