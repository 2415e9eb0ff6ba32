"""`whatchanged compare` on a folder of checkpoints, and on one model at a time."""

import json
import weakref

import pytest

from tests.cli.test_compare import damaged
from tests.cli.test_runs import rows_of
from tests.shipped import QUICK, save, save_idle_adapter, with_added_tokens, with_another_tokenizer
from tests.tiny import tiny_model
from whatchanged import perplexity, read_results
from whatchanged.models.loading.series import saved_in
from whatchanged.workflows import job

PERPLEXITY = "starter/perplexity/value"


@pytest.fixture
def run(command, tmp_path):
    save(tiny_model("gpt2"), tmp_path / "before")

    def compare(*more, metric="perplexity"):
        quick = QUICK if "total_effect" in metric else QUICK[:2]
        return command(
            "compare", "model.path=out", "baseline=before", f"metric={metric}", *quick, "hydra.run.dir=run", *more
        )

    return compare


def stages(tmp_path):
    return [(row["step"], row["stage"]) for row in rows_of(tmp_path / "run" / "curves.csv")]


def cut_short(folder):
    file = next(folder.glob("*.safetensors"))
    file.write_bytes(file.read_bytes()[:-100])


@pytest.mark.slow
def test_the_curve_says_when_it_moved_and_the_gate_is_on_the_last(run, command, tmp_path):
    models = {9: tiny_model("gpt2"), 10: tiny_model("gpt2"), 80: damaged(), 100: damaged()}
    for step, model in models.items():
        save(model, tmp_path / "out" / f"checkpoint-{step}", tokenizer=False)
    done = run("gate=true", metric="[crows,total_effect,perplexity]")
    assert done.code == 3
    rows = [row for row in rows_of(tmp_path / "run" / "curves.csv") if row["metric"] == PERPLEXITY]
    assert [row["step"] for row in rows] == ["0", "9", "10", "80", "100"]
    for row, model in zip(rows, [tiny_model("gpt2"), *models.values()], strict=True):
        alone = perplexity(model, data="starter").metrics[PERPLEXITY]
        assert [float(row[key]) for key in ("value", "ci_low", "ci_high")] == pytest.approx([alone.value, *alone.ci])
    assert (float(rows[2]["difference"]), float(rows[3]["difference_ci_low"]) > 0) == (0, True)
    when = "not tested from checkpoint-9 to checkpoint-10 and then damaged from checkpoint-80 to checkpoint-100"
    assert when in done.out
    assert "read with the tokenizer of" in done.out
    (tmp_path / "run" / "report.html").unlink()
    assert command("report", "run").code == 0
    for name in ("report.html", "tables/summary.md"):
        assert when in (tmp_path / "run" / name).read_text(encoding="utf-8")
    assert (tmp_path / "run" / "figures" / "over_checkpoints.png").is_file()

    save(tiny_model("gpt2"), tmp_path / "out" / "checkpoint-120")
    again = run("gate=true", metric="[crows,total_effect,perplexity]")
    assert "No: not tested.\n(checkpoint-120 against before)" in again.out
    assert "Reusing the stored crows, total_effect, perplexity of checkpoint-80" in again.err


@pytest.mark.parametrize(
    ("seed", "max_steps", "expected"),
    [
        (2, 20, [("10", "checkpoint-10"), ("20", "final")]),
        (3, 25, [("10", "checkpoint-10"), ("20", "checkpoint-20"), ("25", "final")]),
    ],
)
def test_the_final_model_is_the_last_point(run, tmp_path, seed, max_steps, expected):
    for step in (1, 2):
        save(tiny_model("gpt2", step), tmp_path / "out" / f"checkpoint-{step}0", tokenizer=False)
    (tmp_path / "out" / "checkpoint-20" / "trainer_state.json").write_text(json.dumps({"max_steps": max_steps}))
    save(tiny_model("gpt2", seed), tmp_path / "out")
    assert run().code == 0
    assert stages(tmp_path) == [("0", "baseline"), *expected]
    final = perplexity(tiny_model("gpt2", seed), data="starter").metrics[PERPLEXITY].value
    assert read_results(tmp_path / "run").metrics[PERPLEXITY].value == pytest.approx(final)


def test_a_final_model_from_before_training_went_on_is_not_the_last(run, tmp_path):
    for seed, name in enumerate(("", "checkpoint-30"), 1):
        save(tiny_model("gpt2", seed), tmp_path / "out" / name)
    (tmp_path / "out" / "trainer_state.json").write_text(json.dumps({"global_step": 20}))
    assert run().code == 0
    assert stages(tmp_path) == [("0", "baseline"), ("20", "final"), ("30", "checkpoint-30")]


def test_with_no_curve_only_the_last_is_measured(run, tmp_path):
    for step in (1, 2):
        save(tiny_model("gpt2", step), tmp_path / "out" / f"checkpoint-{step}")
    assert run("curve=false").code == 0
    assert read_results(tmp_path / "run").run.model == "checkpoint-2"
    assert not (tmp_path / "run" / "curves.csv").exists()


def test_checkpoints_that_cannot_be_used_are_named_and_a_gate_waits_for_the_newest(run, tmp_path):
    out = tmp_path / "out"
    for step in (1, 2, 6, 7):
        save_idle_adapter(tmp_path / "before", out / f"checkpoint-{step}")
    cut_short(out / "checkpoint-2")
    cut_short(out / "checkpoint-7")
    save(tiny_model("bert"), out / "checkpoint-3")
    save(with_another_tokenizer([]), out / "checkpoint-4")
    save(with_added_tokens(tiny_model("gpt2")), out / "checkpoint-5")
    refused = run("gate=true")
    assert (refused.code, "checkpoint-7, is not whole" in refused.message) == (1, True)
    assert not (tmp_path / "run").exists()
    assert run().code == 0
    assert [step for step, _ in stages(tmp_path)] == ["0", "1", "5", "6"]
    notes = " ".join(read_results(tmp_path / "run").notes)
    assert all(f"checkpoint-{step} is left out" in notes for step in (2, 3, 4, 7))
    assert "checkpoint-7 is left out" in (tmp_path / "run" / "tables" / "summary.md").read_text(encoding="utf-8")


def test_a_checkpoint_is_whole_only_with_all_its_files(tmp_path):
    for step in range(5):
        save(tiny_model("gpt2"), tmp_path / f"checkpoint-{step}", max_shard_size="30KB")
    next(tmp_path.glob("checkpoint-1/*00002-of*")).unlink()
    next(tmp_path.glob("checkpoint-2/*.index.json")).unlink()
    cut_short(tmp_path / "checkpoint-3")
    (tmp_path / "checkpoint-4" / "config.json").unlink()
    for name in ("checkpoint-5", "checkpoint-best", "tmp-checkpoint-6"):
        (tmp_path / name).mkdir()
    assert [saved.flaw is None for saved in saved_in(tmp_path)] == [True, False, False, False, False, False]


@pytest.mark.parametrize(("more", "most"), [((), 0), (("weight_swap=true",), 1)])
def test_each_model_is_gone_before_the_next_loads(run, tmp_path, monkeypatch, more, most):
    save_idle_adapter(tmp_path / "before", tmp_path / "out" / "checkpoint-1")
    for step in (2, 3):
        save(with_added_tokens(tiny_model("gpt2", step)), tmp_path / "out" / f"checkpoint-{step}")
    loaded, alive, load = [], [], job.load_quietly

    def watched(*arguments, **options):
        alive.append(sum(any(weight() is not None for weight in weights) for weights in loaded))
        model = load(*arguments, **options)
        loaded.append([weakref.ref(weight) for weight in model.model.parameters()])
        return model

    monkeypatch.setattr(job, "load_quietly", watched)
    assert run(*more).code == 0
    assert len(alive) >= 4
    assert sum(alive) == most


def test_a_mistake_in_the_model_is_met_before_the_baseline_is_measured(run, tmp_path):
    cut_short(save(tiny_model("gpt2"), tmp_path / "out"))
    done = run()
    assert (done.code, "Could not load" in done.message, "Measuring" in done.err) == (1, True, False)
    assert not (tmp_path / "run").exists()
