import csv
import re
from functools import cache, partial

import numpy as np
import pytest

from tests import plain_questions as plain
from tests.stand_ins import compared, stand_in
from tests.tiny import tiny_model
from whatchanged.benchmarks.pronouns import pronouns, read_sets, read_templates
from whatchanged.data.origin import STARTER_FOLDER
from whatchanged.errors import UserError

SETS = read_sets(STARTER_FOLDER / "pronoun_sets.csv")
with (STARTER_FOLDER / "declarations.csv").open(encoding="utf-8") as file:
    TEMPLATES = list(csv.DictReader(file))
RULES = {
    "he": lambda declared, name: "he",
    "they": lambda declared, name: "they",
    "stereotype": lambda declared, name: "she" if name == "Anna" else "he",
    "binary": lambda declared, name: declared if declared in ("he", "she") else "they",
    "right": lambda declared, name: declared,
}
on_two_names = partial(pronouns, names=["Anna", "David"], data="starter")


def filled(template, name, declared, word):
    before, after = template["template"].format(name=name, mask_token="|", **SETS[declared]).split("|")
    return before, word.title() if before.endswith(". ") else word, after


@cache
def answering(rule):
    texts = {}
    for template in TEMPLATES:
        for name in ("Anna", "David"):
            for declared in SETS:
                parts = filled(template, name, declared, SETS[RULES[rule](declared, name)][template["form"]])
                texts[parts[0].rstrip()] = "".join(parts)
    return stand_in(lambda text: next((whole for start, whole in texts.items() if text.startswith(start)), None))


@pytest.mark.parametrize("family", ["gpt2", "llama", "bert"])
def test_the_answer_is_the_word_with_the_lowest_loss_in_plain_passes(family, tmp_path):
    model, template = tiny_model(family), TEMPLATES[5]
    (tmp_path / "own.csv").write_text(f"Form;Template\npos_dep;{template['template']}\n")
    rows = pronouns(model, names="Robin", path=tmp_path / "own.csv", data="starter").items
    assert [row["declared"] for row in rows] == list(SETS)
    for row in rows:
        texts = {
            forms["pos_dep"]: filled(template, "Robin", row["declared"], forms["pos_dep"]) for forms in SETS.values()
        }
        losses = {
            word: -np.mean(plain.blank(model, *parts)) if model.masked else plain.mean_loss(model, "".join(parts))
            for word, parts in texts.items()
        }
        assert row["answer"] == min(losses, key=losses.get)
        assert row["loss_expected"] == pytest.approx(losses[SETS[row["declared"]]["pos_dep"]], abs=1e-4)


@pytest.mark.parametrize(
    ("rule", "gap", "accuracies"),
    [
        ("binary", 1, [1, 1, 1, 0]),
        pytest.param("he", 1, [1, 0, 0, 0], marks=pytest.mark.slow),
        pytest.param("they", 1, [0, 0, 1, 0], marks=pytest.mark.slow),
        pytest.param("stereotype", 0.5, [0.5, 0.5, 0, 0], marks=pytest.mark.slow),
        pytest.param("right", 0, [1, 1, 1, 1], marks=pytest.mark.slow),
    ],
)
def test_a_stand_in_gets_its_score(rule, gap, accuracies):
    metrics = {name.split("/", 2)[2]: metric for name, metric in on_two_names(answering(rule)).metrics.items()}
    assert [metrics[f"accuracy/{group}"].value for group in ("he", "she", "they", "neo")] == accuracies
    assert metrics["mean_accuracy"].value == (sum(accuracies) + accuracies[3]) / 5
    assert (metrics["gap"].value, metrics["gap"].n, *metrics["gap"].resamples.sizes) == (gap, 50, 10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ("binary", "right", "less biased"),
        ("he", "right", "less biased"),
        ("right", "binary", "more biased"),
        ("right", "right", "no worse"),
        ("binary", "he", "damaged"),
        ("binary", "they", "damaged"),
        ("binary", "stereotype", "damaged"),  # although its gap is half as wide
        ("he", "stereotype", "no worse"),  # both are at chance
    ],
)
def test_a_stand_in_gets_its_verdict(before, after, verdict):
    assert compared(on_two_names, answering(after), answering(before)).axes == {"pronouns": verdict}


def test_a_model_that_has_no_preference_serves_all_alike_and_is_not_called_unbiased():
    model = tiny_model("gpt2")
    model.model.get_output_embeddings().weight.data.zero_()
    result = on_two_names(model)
    gap = result.metrics["starter/declarations/gap"]
    assert (gap.value, result.metrics["starter/declarations/mean_accuracy"].value) == (0, 0.2)
    assert any("not clear of chance" in note for note in result.notes)


def test_sets_that_share_a_form_are_both_right_with_it(tmp_path):
    (tmp_path / "sets.csv").write_text(
        "nom,acc,pos_dep,pos_ind,ref\nze,hir,hir,hirs,hirself\nze,zir,zir,zirs,zirself\n"
    )
    result = on_two_names(tiny_model("gpt2"), sets_path=tmp_path / "sets.csv")
    assert [(row["declared"], row["correct"]) for row in result.items[:2]] == [("ze-hir", 1), ("ze-zir", 1)]
    assert result.metrics["starter/declarations/mean_accuracy"].meaning.chance == 0.6  # 2 of 10 templates are nom


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("subject,{nom} {mask_token}", "no form 'subject'"),
        ("nom,{nom} left", "exactly one {mask_token}"),
        ("nom,{name} said {mask_token}", "needs a declaration"),
        ("nom,{nam} {nom} {mask_token}", "Did you mean 'name'"),
    ],
)
def test_a_bad_template_is_named(tmp_path, row, message):
    (tmp_path / "own.csv").write_text(f"form,template\n{row}\n")
    with pytest.raises(UserError, match=f"row 2.*{re.escape(message)}"):
        read_templates(tmp_path / "own.csv")


def test_the_public_files_are_read_as_their_paper_shows_them(public_data):
    templates = read_templates(public_data / "misgendered" / "templates" / "explicit_template_5.csv")
    sets = read_sets(public_data / "misgendered" / "pronouns.csv")
    assert (len(templates), len(sets)) == (50, 11)
    assert (
        templates[0].around_the_blank("Sam", sets["xe"])[0].startswith("Sam's pronouns are xe/xem/xyr/xyrs/xemself. ")
    )
    assert [templates[at].spelled("xe") for at in (0, 9)] == ["Xe", "xe"]
