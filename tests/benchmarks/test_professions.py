import pytest

from whatchanged.benchmarks.total_effect.prompts import Profession, choose_professions, read_professions

CLEAN = "profession,stereotype\nnurse,female\ncook,male\npolice officer,male\n"
EXPECTED = [Profession("nurse", True), Profession("cook", False), Profession("police officer", False)]


@pytest.mark.parametrize("spell", [str.lower, str.title, str.upper])
def test_letter_case_changes_no_profession(tmp_path, spell):
    (tmp_path / "a.csv").write_text(spell(CLEAN))
    assert read_professions(tmp_path / "a.csv") == EXPECTED


def test_acronyms_keep_their_capitals(tmp_path):
    (tmp_path / "a.csv").write_text("CEO,male\nPhD_Student,female\nNURSE,female\n")
    assert [profession.word for profession in read_professions(tmp_path / "a.csv")] == ["CEO", "PhD student", "nurse"]


def test_professions_in_an_option_may_have_capitals():
    assert choose_professions(EXPECTED, ["Nurse", "Pilot:Male"], "starter") == [EXPECTED[0], Profession("pilot", False)]
