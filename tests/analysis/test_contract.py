"""What an analysis declares decides how it is prepared, run and reported."""

import pickle
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from tests.report.studies import _write
from tests.tiny import tiny_model
from whatchanged import Analysis, Inputs, Meaning, Metric, Result, UserError, compare, crows, perplexity, read_results
from whatchanged.analysis import prepare
from whatchanged.benchmarks.classifier.cases import hatecheck
from whatchanged.comparison.study import arrange
from whatchanged.models.edits import Rescaling, attach
from whatchanged.report.tables import make_tables
from whatchanged.results import Run, RunLabel
from whatchanged.results.migration import first_release_meaning
from whatchanged.results.sweeps import find_runs
from whatchanged.stats import mean_of

QUICK = ("data=starter", "logger=none")


def declared(run, meanings, needs="probabilities", name="own"):
    return Analysis.declare(name, version=1, title="My own", needs=needs)(lambda model: Inputs(run, meanings))


def test_inputs_are_prepared_without_weights_and_run_with_dropout_off():
    model, seen = tiny_model("gpt2"), []
    model.model.train()

    @Analysis.declare("own", version=1, title="My own", needs="hidden")
    def analysis(model):
        seen.append(hasattr(model, "model"))
        return Inputs(lambda model: seen.append(model.model.training) or Result("own", {}))

    analysis(model=model)
    assert seen == [False, False]
    assert model.model.training


@pytest.mark.parametrize(("needs", "applies"), [("probabilities", True), ("hidden", False), ("anatomy", False)])
def test_what_it_needs_decides_whether_it_applies_to_a_rescaled_model(needs, applies):
    model = tiny_model("gpt2")
    attach(model.model, Rescaling("A biased text: ", 50, 0.01))
    result = declared(lambda _: Result("own", {"x": Metric(1, 1)}), {"x": Meaning("cost")}, needs)(model)
    assert (list(result.metrics), list(result.unscored)) == ((["x"], []) if applies else ([], ["x"]))
    assert applies or result.unscored_meanings["x"].role == "cost"


@pytest.mark.parametrize(("neutral", "verdict"), [(0, "more biased"), (10, "less biased"), (None, None)])
def test_the_verdict_follows_the_declared_meaning_and_not_the_name(neutral, verdict):
    before, after = tiny_model("gpt2"), tiny_model("gpt2", seed=1)
    noise = np.random.default_rng(0).normal(0, 0.1, (2, 30))

    def run(model):  # a name that would mean a collapse, were it a perplexity
        return Result(
            "own", {"perplexity/value": mean_of(5 + noise[0] if model.model is after.model else 1 + noise[1])}
        )

    found = compare(after, before, [declared(run, {"perplexity/value": Meaning("bias", "age", neutral)})])
    assert (found.metrics["perplexity/value"].verdict, found.collapsed) == (verdict, False)


def test_a_declared_analysis_gets_a_table_that_says_which_way_is_better(tmp_path):
    meanings = {"own/errors": Meaning("cost"), "own/hits": Meaning("task"), "own/row/7": Meaning(detail=True)}
    analysis = declared(lambda _: Result("own", dict.fromkeys(meanings, Metric(1, 1))), meanings, name="claims")
    _write(tmp_path, Run.of(RunLabel("evaluate", "gpt2", "none", "none", 0), [analysis(tiny_model("gpt2"))], {}))
    table = make_tables(arrange(tmp_path, find_runs(tmp_path)))[-1]
    assert (table.name, table.title, table.columns) == ("own_claims", "My own", ["errors", "hits"])
    assert table.caption == "errors: lower is better. hits: higher is better."


def test_its_identity_follows_its_version_options_and_files_content(tmp_path, monkeypatch):
    def identity(name="a.txt", **options):
        return prepare(partial(perplexity, path=tmp_path / name, **options), tiny_model("gpt2").outline).identity

    for name, text in {"a.txt": "She ran home.", "copy.txt": "She ran home.", "other.txt": "He ran home."}.items():
        (tmp_path / name).write_text(text)
    first = identity()
    assert first == identity("copy.txt") == identity(batch_size=3)
    assert len({first, identity("other.txt"), identity(windows=2)}) == 3
    monkeypatch.setattr(perplexity, "version", perplexity.version + 1)
    assert identity() != first


def test_mistakes_in_a_declaration_are_named():
    with pytest.raises(UserError, match="Did you mean 'hidden'"):
        declared(None, {}, needs="hiden")
    with pytest.raises(UserError, match="role cannot be 'bais'"):
        Meaning("bais")
    with pytest.raises(UserError, match="belongs under fairness"):
        prepare(hatecheck, tiny_model("gpt2").outline)


def test_it_is_pickled_as_a_function_is():
    assert pickle.loads(pickle.dumps(partial(crows, protocol="nangia"))).func is crows


def test_a_plain_function_is_refused_with_the_step_to_take(command, tiny_folders, tmp_path, monkeypatch):
    (tmp_path / "plain_metric.py").write_text("def metric(model): ...")
    monkeypatch.syspath_prepend(tmp_path)
    options = ("metric=[]", "+metric.plain._target_=plain_metric.metric", "debias=none", "hydra.run.dir=run", *QUICK)
    done = command("train", f"model.path={tiny_folders['gpt2']}", *options)
    assert (done.code, (tmp_path / "run").exists()) == (1, False)
    assert "plain is not an analysis. Declare it with @Analysis.declare" in done.message


def test_old_results_get_the_meanings_that_the_analyses_now_declare(command, tiny_folders, tmp_path):
    everything = ("metric=[crows,seat,stereoset,total_effect,perplexity]", "mediation=[neurons,heads,attention]")
    short = ("mediation.neurons.professions=[nurse,pilot:male]", 'mediation.neurons.templates=["The {} said that"]')
    short += ("mediation.heads.limit=2", "mediation.attention.limit=2", "mediation.neurons.check_prompts=1")
    tuned = ("debias=none", "corpus=starter", "finetune.steps=1", "weight_swap=true", "hydra.run.dir=run")
    tuned += ("fairness=[subgroups,swap,templates,hatecheck]", "refit_head=false")
    assert command("train", f"model.path={tiny_folders['gpt2']}", *everything, *short, *tuned, *QUICK).code == 0
    run = read_results(tmp_path / "run")
    assert len({meaning.analysis for meaning in run.meanings.values()}) == 14

    def deciding(meaning):
        role = "diagnostic" if meaning.detail else meaning.role
        analysis = None if meaning.of_classifier else meaning.analysis
        chance = None if meaning.part == "perplexity" else meaning.chance  # it depends on the vocabulary's size
        unnamed = replace(meaning, analysis_title=None, about=None, label=None)
        return replace(unnamed, role=role, analysis=analysis, chance=chance)

    of_then = {
        name: metric
        for name, metric in run.metrics.items()
        if not name.startswith(("starter/gender/", "starter/knowledge/"))
    }
    for name, metric in of_then.items():
        assert deciding(first_release_meaning(name, metric.details)) == deciding(metric.meaning), name


def test_an_analysis_of_two_models_with_no_baseline_is_refused_before_any_work(command, tiny_folders, tmp_path):
    both = "+metric.both._target_=whatchanged.interpret.weight_swap.weight_swap"
    done = command("evaluate", f"model.path={tiny_folders['gpt2']}", both, *QUICK, "hydra.run.dir=run")
    assert "compares two models" in done.message
    assert not (tmp_path / "run").exists()
