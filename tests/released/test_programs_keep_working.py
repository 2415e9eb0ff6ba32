"""A program that was written against a release works with this one."""

import json
import re
from pathlib import Path

import pytest
import transformers as tf
import yaml

from tests.released.surface import broken_calls, describe, dotted_keys, parameters_of
from tests.tiny import tiny_model
from whatchanged import read_results
from whatchanged.models import families

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/interface.json"))

# Results that were wrong. The edit in the example of `compare` shrinks all gender signal, and is no debiasing.
CORRECTED = {"less biased": "inconclusive"}


def frozen(file, key):
    """One case for each entry under `key`, of each release."""
    cases = []
    for release in RELEASES:
        entries = json.loads((release / file).read_bytes())[key]
        named = entries.items() if isinstance(entries, dict) else enumerate(entries)
        cases += [pytest.param(name, entry, id=f"{release.name}-{name}") for name, entry in named]
    return cases


def test_there_is_a_release_to_keep_to():
    assert "551b8a1" in [release.name for release in RELEASES]


@pytest.mark.parametrize(("path", "released"), frozen("interface.json", "names"))
def test_a_released_name_takes_the_calls_that_it_took(path, released):
    current = describe(path)
    assert broken_calls(released["parameters"], current["parameters"]) == []
    assert set(released["fields"]) <= set(current["fields"])


@pytest.mark.parametrize(
    ("changed", "problem"),
    [
        (lambda network, size=1, *, data="auto": None, "model is gone"),
        (lambda model, *, size=1, data="auto": None, "size is no longer argument 1"),
        (lambda model, size=1, *, data: None, "data has become required"),
        (lambda model, size=2, *, data="auto": None, "size has another default"),
        (lambda model, size=1, *, axis, data="auto": None, "axis is new and required"),
    ],
)
def test_each_kind_of_broken_call_is_noticed(changed, problem):
    released = parameters_of(lambda model, size=1, *, data="auto": None)
    assert problem in broken_calls(released, parameters_of(changed))
    assert not broken_calls(released, parameters_of(lambda model, size=1, more=2, *, axis=None, data="auto": None))


@pytest.mark.parametrize(("line", "keys"), frozen("interface.json", "config_keys"))
def test_a_released_choice_has_its_keys(command, line, keys):
    done = command(*line.split(), "--cfg", "job")
    assert done.code == 0, done.message
    current = list(dotted_keys(yaml.safe_load(done.out)))
    assert [key for key in keys if not any(f"{each}.".startswith(f"{key}.") for each in current)] == []


@pytest.mark.parametrize(("line", "flags"), frozen("interface.json", "flags"))
def test_a_released_command_has_its_flags(command, line, flags):
    assert set(flags) <= set(re.findall(r"[\w-]+", command(*line.split(), "--help").out))


@pytest.mark.published
@pytest.mark.parametrize(("_", "program"), frozen("programs.json", "python"))
def test_a_released_example_prints_what_its_comments_say(_, program, public_data, capsys, tmp_path, monkeypatch):
    monkeypatch.setenv("WHATCHANGED_DATA", str(public_data))
    monkeypatch.chdir(tmp_path)
    exec(program, {"__name__": "example"})
    promised = re.findall(r"^print\(.*\)  # (.*)$", program, re.MULTILINE)
    promised = [CORRECTED.get(line, line) for line in promised]
    assert promised
    assert set(promised) <= set(capsys.readouterr().out.splitlines())


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_a_released_extension_adds_its_metric_method_and_family(release, command, tmp_path, monkeypatch):
    programs = json.loads((release / "programs.json").read_bytes())
    for name, content in programs["extension_files"].items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(families, "FAMILIES", dict(families.FAMILIES))
    exec(programs["new_family"], vars(families))
    roberta = tiny_model("roberta")
    sizes = {key: value for key, value in roberta.model.config.to_dict().items() if key != "model_type"}
    tf.XLMRobertaForMaskedLM(tf.XLMRobertaConfig(**sizes)).save_pretrained(tmp_path / "xlm")
    roberta.tokenizer.save_pretrained(tmp_path / "xlm")

    quick = ("model.path=xlm", "data=starter", "logger=none", "pretrain.steps=2", "hydra.run.dir=run")
    done = command("train", *quick, *programs["extension_arguments"])
    assert done.code == 0, done.message
    run = read_results(tmp_path / "run")
    assert run.metrics["preference/he"].value != run.untouched["preference/he"].value
    assert (run.run.debias, run.provenance["training"]["dropout"]["hidden"]) == ("both", 0.15)
