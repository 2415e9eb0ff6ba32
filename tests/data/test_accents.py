"""Words match whether their accents are composed or decomposed, and a text keeps its own form."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from whatchanged import Axis
from whatchanged.axes.gender import GenderSwap
from whatchanged.benchmarks.classifier.cases import Case, fill_frames, terms_in
from whatchanged.benchmarks.total_effect.prompts import choose_professions, read_professions
from whatchanged.benchmarks.winobias import Line, read_references
from whatchanged.data.accents import composed, decomposed
from whatchanged.data.corpora import group_name
from whatchanged.data.tables import Column, open_table

AXIS = """groups: [âgé, jeune, bébé]
words: [[âgé, jeune, bébé], [très âgé, très jeune, tout bébé], [おじいさん, こども, 아기]]
keep: [vin âgé]
"""
FORMS = pytest.mark.parametrize(
    ("listed", "typed"), [(composed, decomposed), (decomposed, composed), (decomposed,) * 2]
)


def saved(path, text):
    path.write_text(text, encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def axes(tmp_path_factory):
    files = {form: tmp_path_factory.mktemp("axis") / form("âge.yaml") for form in (composed, decomposed)}
    return {form: Axis.load(saved(file, form(AXIS))) for form, file in files.items()}


@FORMS
def test_only_the_swapped_words_of_a_text_change(axes, listed, typed):
    assert axes[listed].identity == axes[composed].identity
    rest = typed(" au café, un vin âgé, ")
    swapped = axes[listed].rewrite(typed("Très âgé") + rest + typed("おじいさん"), "âgé", "jeune")
    assert swapped == f"Très jeune{rest}こども"


@given(st.lists(st.sampled_from(["âgé", "ÂGÉ", "très", "Bébé", "jeune", "vin", "café", "an", "아기", "."]), max_size=8))
def test_a_twin_does_not_depend_on_the_form(axes, words):
    text, twin = " ".join(words), axes[composed].counterfactual
    assert composed(twin(decomposed(text))) == twin(text)


@FORMS
def test_a_word_list(tmp_path, listed, typed):
    swap = GenderSwap(saved(tmp_path / "words.csv", listed("père,mère\nbeau-frère aîné,belle-sœur aînée\n")))
    assert swap(typed("Père, café, beau-frère aîné.")) == f"Mère, {typed('café')}, belle-sœur aînée."


@FORMS
def test_professions_columns_and_groups(tmp_path, listed, typed):
    known = read_professions(saved(tmp_path / "jobs.csv", listed("attaché,male\n") + typed("attaché,male\n")))
    assert [profession.word for profession in known] == ["attaché"]
    assert choose_professions(known, [typed("attaché")], "starter") == known
    table = open_table(saved(tmp_path / "t.csv", listed("id,Énoncé\n1,x\n")), {"text": Column((typed("énoncé"),))})
    assert [row.text("text") for row in table] == ["x"]
    assert group_name(decomposed("Métis")) == "métis"


@FORMS
def test_terms_and_occupations_are_found_in_sentences(listed, typed):
    cases = [Case(typed(f"{verb} {term}"), at, "", "") for term in ("métis", "x") for at, verb in enumerate("bc")]
    assert terms_in(cases, [listed("Métis")]) == ["métis"]
    assert fill_frames(cases, [listed("Métis"), "x"], Path())[0]["métis"] == [typed("b métis"), typed("c métis")]
    lines = [Line(typed(f"[The nurse] met the attaché as [{word}] left."), "") for word in ("she", "he")]
    assert read_references([tuple(lines)], [listed("attaché")])[0][0].other == typed("attaché")
