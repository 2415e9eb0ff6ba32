import pytest
import torch
import transformers as tf

from tests.cli.test_runs import QUICK, SHORT, rows_of
from whatchanged import load_model, read_results

pytestmark = pytest.mark.slow

ONE_TEMPLATE = 'metric.total_effect.templates=["The {} said that"]'


def test_every_method_ends_in_one_ranked_report_and_reloads(command, tiny_folders, tmp_path):
    arguments = (f"model.path={tiny_folders['bert']}", *SHORT, ONE_TEMPLATE, "hydra.sweep.dir=all")
    done = command("train", "-m", "experiment=methods", *arguments)
    assert done.code == 0, done.message
    gaps = {row["debias"]: row["value"] for row in rows_of(tmp_path / "all" / "tables" / "perplexity.csv")}
    assert len(set(gaps.values())) == len(gaps) == 9
    page = (tmp_path / "all" / "report.html").read_text(encoding="utf-8")
    assert page.partition('class="ranking"')[2].partition("</table>")[0].count("<tbody>") == 8
    assert all(page.count(f"<b>{name}</b> ") == (name != "none") for name in gaps)
    assert "<b>sentence_debias</b> removes the main directions" in page
    assert "not applicable" in done.out
    assert "Not applicable: the method changes only the probabilities of words" in page
    disagreement = page.partition('<h2 id="agreement">')[2].partition("</table>")[0]
    assert disagreement.count("not applicable: the method changes only the probabilities of words") == 1
    for name in ("targeted", "leace", "self_debias"):
        (folder,) = tmp_path.glob(f"all/*-{name}-seed0")
        assert command("evaluate", f"model.path={folder}", "logger=none", f"hydra.run.dir={name}").code == 0
        first, again = read_results(folder), read_results(tmp_path / name)
        assert (again.metrics, again.unscored) == (first.metrics, first.unscored)
    (targeted,) = tmp_path.glob("all/*-targeted-seed0")
    assert 0.01 < read_results(targeted).provenance["training"]["share_of_weights"] <= 0.025


@pytest.mark.parametrize("family", ["distilbert", "gpt2"])
def test_a_projection_carries_into_fine_tuning(command, tiny_folders, tmp_path, family):
    options = (
        f"model.path={tiny_folders[family]}",
        "corpus=starter",
        "finetune.steps=2",
        "fairness=[]",
        "metric=[]",
        *QUICK,
    )
    assert command("train", "-m", "debias=none,sentence_debias", *options, "hydra.sweep.dir=both").code == 0
    plain, projected = sorted(tmp_path.glob("both/*-seed0"))
    rows = [rows_of(folder / "items" / "toxicity.csv")[0] for folder in (plain, projected)]
    assert rows[0]["probability"] != rows[1]["probability"]
    piped = tf.pipeline("text-classification", str(projected / "classifier"), top_k=None)(
        rows[1]["text"], truncation=True
    )
    scores = {each["label"]: each["score"] for each in piped[0]}
    assert scores["toxic"] == pytest.approx(float(rows[1]["probability"]), abs=1e-5)
    hidden = [
        load_model(folder).hidden_states(torch.arange(5, 60)[None])[0]
        for folder in (projected, projected / "classifier")
    ]
    assert torch.equal(*hidden)
    assert torch.linalg.svdvals(hidden[0])[-1] < 1e-4  # one direction is gone


def test_self_debias_says_what_does_not_apply_to_it(command, tiny_folders, tmp_path):
    options = (
        "corpus=starter",
        "finetune.steps=1",
        "metric=crows",
        "mediation=heads",
        "mediation.heads.limit=1",
        *QUICK,
    )
    done = command(
        "train",
        f"model.path={tiny_folders['gpt2']}",
        "debias=self_debias",
        *options,
        "weight_swap=true",
        "hydra.run.dir=run",
    )
    assert done.code == 0, done.message
    run = read_results(tmp_path / "run")
    assert list(run.metrics) == ["starter/pairs/gender", "refit/starter/pairs/gender"]
    assert {name.split("/")[1] for name in run.unscored} == {"heads", "weight_swap", "toxicity"}
    assert "and not a classifier" in done.out
    assert not (tmp_path / "run" / "classifier").exists()
    assert command("evaluate", "model.path=run", "logger=none").code == 0
    assert "no method can build on" in command("train", "model.path=run", *SHORT).message


def test_self_debias_has_curves_of_its_own(command, tiny_folders, tmp_path):
    options = ("corpus=starter", "finetune.steps=2", "finetune.evaluate_every=1", "metric=perplexity", "fairness=[]")
    command(
        "train",
        "-m",
        f"model.path={tiny_folders['gpt2']}",
        "debias=none,self_debias",
        *options,
        *QUICK,
        "hydra.sweep.dir=both",
    )
    plain, rescaled = (
        {row["step"]: row["value"] for row in rows_of(file)} for file in sorted(tmp_path.glob("both/*/curves.csv"))
    )
    assert all(plain[step] != rescaled[step] for step in "012")


def test_two_processes_train_only_the_targeted_weights(command, tiny_folders, tmp_path):
    options = ("debias=targeted", "debias.selector=early", "trainer=ddp", "metric=[]", "pretrain.weight_decay=0.1")
    done = command("train", f"model.path={tiny_folders['bert']}", *options, *SHORT, "hydra.run.dir=run")
    assert done.code == 0, done.message
    before, after = (load_model(folder).model.state_dict() for folder in (tiny_folders["bert"], tmp_path / "run"))
    moved = {
        name.split(".")[3 if "layer" in name else 1] for name in before if not torch.equal(before[name], after[name])
    }
    assert moved == {"embeddings", "0"}
