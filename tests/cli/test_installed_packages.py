"""A package that is installed adds its analyses and methods to every command, with no flag."""

import os
import re
import sys
import tomllib

import pytest

from tests.cli.test_runs import QUICK
from tests.test_docs import GUIDE
from whatchanged import Axis, read_results

FILES = dict(re.findall(r"`([\w/]+\.\w+)`:\n\n```\w+\n(.*?)```", GUIDE, re.DOTALL))
ENTRY_POINTS = tomllib.loads(re.findall(r"```toml\n(.*?)```", GUIDE, re.DOTALL)[0])["project"]["entry-points"]
METRIC = FILES["conf/metric/preference.yaml"].replace("pronoun_metric", "my_bias.pronoun_metric")
METHOD = FILES["conf/debias/both.yaml"].replace("both_methods", "my_bias.both_methods")


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays out a package as pip would, in a folder on the path."""
    site = tmp_path / "site"
    site.mkdir()
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)

    def lay_out(name, files, points=None):
        points = points or {"whatchanged": {name: f"{name}.conf"}}
        lines = (f"[{group}]\n{key} = {value}\n" for group, named in points.items() for key, value in named.items())
        about = {"METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n", "entry_points.txt": "".join(lines)}
        for folder, contents in {name: {"__init__.py": ""} | files, f"{name}-1.dist-info": about}.items():
            for file, content in contents.items():
                (site / folder / file).parent.mkdir(parents=True, exist_ok=True)
                (site / folder / file).write_text(content)
        monkeypatch.syspath_prepend(site)

    yield lay_out
    for name in [name for name in sys.modules if name.startswith("my_bias")]:
        del sys.modules[name]


@pytest.fixture
def my_bias(install, tmp_path):
    """The guide's benchmark and method, packaged as the guide says."""
    (tmp_path / "prompts.csv").write_text(FILES["prompts.csv"])
    modules = {name: FILES[name] for name in ("pronoun_metric.py", "both_methods.py")}
    choices = {
        "conf/metric/preference.yaml": METRIC,
        "conf/debias/both.yaml": METHOD,
        "conf/metric/short.yaml": "# @package metric.short\ndefaults: [perplexity@_here_, _self_]\nwindows: 1\n",
        "conf/mediation/probe.yaml": METRIC.replace("metric.preference\n", "mediation.probe\n", 1),
    }
    install("my_bias", modules | choices, ENTRY_POINTS)


def test_an_axis_is_found_by_its_name(install):
    install("my_bias", {"conf/axes/age.yaml": "groups: [young, old]\nwords: [[teenager, pensioner]]"})
    assert Axis.load("age").counterfactual("A teenager") == "A pensioner"


def test_every_command_finds_them(command, my_bias, tiny_folders, tmp_path):
    def run(name, *arguments):
        done = command(name, *arguments, *QUICK, f"hydra.run.dir={name}")
        assert done.code == 0, done.message
        return read_results(tmp_path / name)

    start = tiny_folders["gpt2"]
    trained = run("train", f"model.path={start}", "debias=both", "metric=[preference,short]", "pretrain.steps=1")
    assert trained.provenance["training"]["dropout"]["hidden"] == 0.15
    scored = run("evaluate", "model.path=train")
    assert scored.provenance["config"]["metric"] == trained.provenance["config"]["metric"]
    assert not any("not scored again" in note for note in scored.notes)
    compared = run("compare", "model.path=train", f"baseline={start}", "metric=preference")
    mediated = run("mediate", "model.path=train", "mediation=probe")
    assert len({each.metrics["preference/he"].value for each in (trained, scored, compared, mediated)}) == 1


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["basic", "joblib", "submitit_local"])
def test_a_sweeps_workers_find_them(command, my_bias, tiny_folders, tmp_path, launcher):
    chosen = ("debias=both", "metric=preference", "pretrain.steps=1", f"hydra/launcher={launcher}")
    done = command("train", "-m", f"model.path={tiny_folders['gpt2']}", *QUICK, *chosen, "hydra.sweep.dir=sweep")
    assert done.code == 0, done.message
    assert "preference/he" in read_results(next((tmp_path / "sweep").glob("0-*"))).metrics


def test_help_and_suggestions_name_them_without_running_their_code(command, my_bias):
    shown = command("train", "--help").out
    assert re.search(r"^debias: both, cda", shown, re.MULTILINE)
    assert re.search(r"^metric: .*preference", shown, re.MULTILINE)
    assert "Did you mean 'preference'?" in command("train", "metric=preferense").message
    assert "exists only with debias=both" in command("train", "debias.rate=0.2").message
    assert command("train", "+only.probe.model=gpt2", "dry_run=true").code == 0
    assert "my_bias" not in sys.modules


@pytest.mark.parametrize(
    ("files", "folder", "reason"),
    [
        ({}, "gone.conf", "'gone.conf', which is no installed folder"),
        ({"conf/notes.txt": ""}, "broken.conf", "has no file such as metric/NAME.yaml"),
        ({"conf/metric/bad.yaml": "path: [a"}, "broken.conf", "metric/bad.yaml is not valid YAML"),
        ({"conf/metric/bad.yaml": "a text"}, "broken.conf", "metric/bad.yaml holds no keys"),
    ],
)
def test_a_broken_package_gets_one_line_and_stops_nothing(command, install, my_bias, files, folder, reason):
    install("broken", files, {"whatchanged": {"broken": folder}})
    done = command("train", "debias=both", "dry_run=true")
    _, line = done.err.splitlines()  # after the first line of every command
    assert done.code == 0
    assert line.startswith("Warning: The package broken is left out")
    assert reason in line


def test_code_that_cannot_be_imported_stops_only_the_command_that_uses_it(command, install):
    install("my_bias", {"__init__.py": "raise RuntimeError('no licence')", "conf/debias/both.yaml": METHOD})
    assert command("train", "dry_run=true").code == 0
    assert "cannot be imported. RuntimeError: no licence" in command("train", "debias=both", "dry_run=true").message


def test_a_name_that_is_taken_stays_with_its_owner_and_is_pointed_out(command, install, my_bias):
    install("other", {"conf/debias/cda.yaml": METHOD, "conf/debias/both.yaml": METHOD.replace("0.15", "0.5")})
    done = command("train", "debias=cda", "--cfg", "job")
    assert "whatchanged.debias.cda" in done.out
    assert "debias/cda.yaml of the package other is not used, as whatchanged has that name" in done.err
    assert "debias/both.yaml of the package other is not used, as my_bias has that name" in done.err
    assert "rate: 0.15" in command("train", "debias=both", "--cfg", "job").out


def test_a_users_own_folder_comes_before_a_package(command, my_bias, tmp_path):
    (tmp_path / "conf" / "debias").mkdir(parents=True)
    (tmp_path / "conf" / "debias" / "both.yaml").write_text(METHOD.replace("0.15", "0.5"))
    assert "rate: 0.5" in command("train", "debias=both", "--cfg", "job", "--config-dir", "conf").out
