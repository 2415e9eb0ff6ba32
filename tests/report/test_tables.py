"""The scripts that make the docs' tables of methods, on planted results."""

from dataclasses import replace

import pytest

from bench import all_methods, targeted_study
from tests.report import studies
from tests.report.studies import write_run
from tests.simulated import meaning_of
from whatchanged import read_results
from whatchanged.results import write_results


def rows_of(printed):
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in printed.splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_the_table_of_methods_gives_the_planted_changes(tmp_path, capsys):
    for debias, planted in {"cda": {"kept": 2.5, "gap": 0.5, "perplexity": 55}, "leace": {}}.items():
        run = read_results(folder := write_run(tmp_path, debias, **planted))
        write_results(folder, replace(run, provenance=run.provenance | {"seconds": 180}))
    all_methods.main(tmp_path)
    untouched, cda, leace = rows_of(capsys.readouterr().out)
    assert [row["definitional gap"] for row in (untouched, cda, leace)] == ["5.00", "**−50%**", "+0%"]
    assert abs(float(cda["perplexity"].strip("*%")) - 10) < 0.5
    assert (cda["minutes"], cda["verdict"]) == ("3", "`forgot gender`")


@pytest.fixture
def held_out(monkeypatch):
    """Planted runs have one set of professions, which here stands for the held-out ones too."""
    planted, name = studies.scores, "gender/held_out_relative_gap"

    def scores(*arguments, **options):
        found = planted(*arguments, **options)
        return found | {name: replace(found["gender/relative_gap"], meaning=meaning_of(name))}

    monkeypatch.setattr(studies, "scores", scores)


def write_targeted(root, seeds_of_cda):
    for seed in (0, 1, 2):
        config, budget = {"debias": {"selector": "mediation"}}, {"share_of_weights": 0.024}
        write_run(root, "targeted", seed=seed, config=config, budget=budget, gap=0.5)
    for seed in seeds_of_cda:
        write_run(root, "cda", seed=seed, config={"debias": {}}, gap=0.5, kept=2.5)


def test_the_targeted_table_tells_debiasing_from_forgetting_at_one_raw_gap(held_out, tmp_path, capsys):
    write_targeted(tmp_path, (0, 1, 2))
    targeted_study.main(tmp_path)
    _, cda, located = rows_of(capsys.readouterr().out)
    assert (located["weights trained"], located["verdict"]) == ("2.4%", "`less biased`")
    assert (cda["weights trained"], cda["verdict"]) == ("100.0%", "`forgot gender`")
    apart = float(cda["relative gap: `mediation` minus this"].split()[0].replace("−", "-"))
    assert apart == pytest.approx(0.5 / 5 - 0.5 / 2.5, abs=0.002)


def test_the_targeted_table_refuses_arms_with_other_seeds(held_out, tmp_path):
    write_targeted(tmp_path, (0, 1))
    with pytest.raises(SystemExit, match="same seeds"):
        targeted_study.main(tmp_path)
