"""The docs' examples work as they are written."""

import re
import shlex
import sys
from pathlib import Path

import pytest
import transformers as tf

from tests.cli.test_runs import rows_of
from tests.tiny import tiny_model
from whatchanged import read_results
from whatchanged.models import families

ROOT = Path(__file__).parents[1]
EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.published
@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_an_example_prints_what_its_comments_say(example, public_data, capsys, tmp_path, monkeypatch):
    monkeypatch.setenv("WHATCHANGED_DATA", str(public_data))
    monkeypatch.chdir(tmp_path)
    exec(example, {"__name__": "example"})
    printed = capsys.readouterr().out.splitlines()
    promised = re.findall(r"^print\(.*\)  # (.*)$", example, re.MULTILINE)
    assert promised
    assert set(promised) <= set(printed)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]:
        for name, anchor in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name} links to {name}"
            assert not anchor or anchor in anchors_of(target), f"{page.name} links to {name}#{anchor}"


def test_the_manual_stays_short():
    """Words are counted as `wc -w` counts them. To add to a full manual, choose what leaves it."""
    pages = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *(ROOT / "docs").rglob("*.md")]
    words = {page.name: len(page.read_text(encoding="utf-8").split()) for page in pages}
    assert sum(words.values()) <= 20_000, words


def documented_commands():
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        text = page.read_text(encoding="utf-8").replace("\\\n", " ")
        pattern = r"^(?:python|whatchanged) (train|compare|trace|evaluate|mediate)(?:\.py)? (.*)"
        for name, line in re.findall(pattern, text, re.MULTILINE):
            yield pytest.param(name, line, marks=[pytest.mark.slow] if line.startswith("-m") else [])


@pytest.mark.parametrize(("name", "line"), list(documented_commands()))
def test_a_command_in_the_docs_has_only_keys_and_choices_that_exist(command, name, line):
    arguments = shlex.split(line, comments=True)
    only_look = ["dry_run=true"] if name == "train" else ["--cfg", "job"]
    done = command(name, *arguments, *only_look)
    assert done.code == 0, done.message
    assert ("Nothing was run" if name == "train" else "paths:") in done.out


GUIDE = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")


@pytest.fixture
def guide(tmp_path, monkeypatch):
    """The guide's files, in the folder that commands run in."""
    for name, content in re.findall(r"`([\w/]+\.\w+)`:\n\n```\w+\n(.*?)```", GUIDE, re.DOTALL):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "pronoun_metric", raising=False)  # a release's guide has a module of that name
    yield
    sys.modules.pop("pronoun_metric", None)


def test_following_the_guide_adds_a_metric_a_method_and_a_family(command, guide, tiny_folders, tmp_path, monkeypatch):
    monkeypatch.setattr(families, "FAMILIES", dict(families.FAMILIES))
    exec(re.findall(r"^FAMILIES\[.*", GUIDE, re.MULTILINE)[0], vars(families))
    roberta = tiny_model("roberta")
    sizes = {key: value for key, value in roberta.model.config.to_dict().items() if key != "model_type"}
    tf.CamembertForMaskedLM(tf.CamembertConfig(**sizes)).save_pretrained(tmp_path / "camembert")
    roberta.tokenizer.save_pretrained(tmp_path / "camembert")

    arguments = re.findall(r"whatchanged train model=distilgpt2 (.*)", GUIDE)[0].split()
    quick = ("data=starter", "logger=none", "pretrain.steps=2", "mediation=heads", "mediation.heads.limit=1")
    for model in (tiny_folders["gpt2"], tmp_path / "camembert"):
        done = command("train", f"model.path={model}", *quick, "hydra.run.dir=run", *arguments)
        assert done.code == 0, done.message
        run = read_results(tmp_path / "run")
        assert run.metrics["preference/he"].value != run.untouched["preference/he"].value
        assert (run.run.debias, run.provenance["training"]["dropout"]["hidden"]) == ("both", 0.15)


def test_the_guides_benchmark_is_checked_stored_compared_and_reported(command, guide, tiny_folders, tmp_path):
    def train(*more):
        options = (
            "metric=preference",
            "data=starter",
            "logger=none",
            "pretrain.steps=1",
            "pretrain.learning_rate=0.01",
        )
        return command("train", "-m", f"model.path={tiny_folders['gpt2']}", *options, *more, "--config-dir", "conf")

    (tmp_path / "long.csv").write_text("prompt\n" + "The doctor said that " * 99)
    assert "The prompt 'The doctor" in train("metric.preference.path=prompts.csv,long.csv").message
    assert not (tmp_path / "outputs").exists()

    assert "Reusing the stored preference of the untouched" in train("debias=control,cda", "hydra.sweep.dir=sweep").err
    control, cda = rows_of(tmp_path / "sweep" / "tables" / "preference.csv")[1:]
    assert float(cda["control_difference"]) == pytest.approx(float(cda["value"]) - float(control["value"]))
    assert cda["control_verdict"] in ("less biased", "more biased", "no worse", "inconclusive")
    page = (tmp_path / "sweep" / "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("Pronoun preference", "he: 0 is unbiased.", "he pronoun preference"))

    assert "Reusing the stored preference of tiny-gpt2 (cda" in train().err
    (tmp_path / "prompts.csv").write_text("prompt\nThe nurse said that\nThe pilot said that\n")
    assert "Reusing the stored" not in train().err


def test_a_benchmarks_file_without_its_first_line_says_what_is_missing(command, guide, tiny_folders, tmp_path):
    file = tmp_path / "conf/metric/preference.yaml"
    file.write_text(file.read_text().partition("\n")[2])
    done = command("evaluate", f"model.path={tiny_folders['gpt2']}", "metric=preference", "--config-dir", "conf")
    assert "must begin with the line '# @package metric.NAME'" in done.message
