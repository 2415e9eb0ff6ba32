"""A program that follows the user docs of release 7bdb58a works with this one.

The programs and names are those in `7bdb58a/`. Only their models, data and budgets are replaced, so that they are
quick and need no network. Nothing here depends on a verdict or on a score.

Edit these tests, or an entry in `7bdb58a/*.json`, only for a break whose upgrade step is in `CHANGELOG.md`.
"""

import inspect
import json
import shlex
import shutil
import subprocess
import sys
import tomllib
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import yaml

import whatchanged
from tests.released import stand_ins
from tests.released.surface import dotted_keys

ROOT = Path(__file__).parents[2]
PROGRAMS, INTERFACE = (
    json.loads((Path(__file__).with_name("7bdb58a") / f"{name}.json").read_bytes())
    for name in ("programs", "interface")
)
COMMANDS = PROGRAMS["commands"]
TEMPLATES = ["The {} said that"]

# The arguments of the docs that ask for more data, steps, seeds or heads than the stand-ins have.
SMALLER = {
    "data=public": "data=starter",
    "seed=0,1,2": "seed=0",
    "pretrain.steps=200": "pretrain.steps=1",
    "pretrain.steps=30": "pretrain.steps=1",
    "pretrain.steps=10": "pretrain.steps=1",
    "finetune.steps=150": "finetune.steps=1",
    "mediation.heads.limit=20": "mediation.heads.limit=2",
    "mediation.attention.heads=[5-10]": "mediation.attention.heads=[1-2]",
    "pretrain.lora_rank=null,8,64": "pretrain.lora_rank=null,8,16",
    "[FOLDER]": "outputs/stages",
}
REMOVED = ("debias.traits", "debias.twins")  # The changelog says to leave these keys out.
# The same for the Python examples. The starter set's scores have names of their own.
SMALLER_IN_PYTHON = {
    'data="public"': 'data="starter"',
    '"crows/gender"': '"starter/pairs/gender"',
    '"total_effect/stereotype_gap"': '"starter/total_effect/stereotype_gap"',
    '"soldier", "captain"': '"engineer", "mechanic"',
    ".h[3]": ".h[1]",
}
# These commands have tests of their own, since they need a server, a cluster, or the results of another command.
APART = {
    *("README-4", "README-5", "README-7", "data-1", "methods-2", "methods-3", "methods-4", "report-1", "report-2"),
    *("scaling-1", "scaling-2", "scaling-4", "toxicity-3"),
}
QUICK = {"README-1", "README-8", "axes-2", "commands-3", "extending-1", "mediation-6"}


@pytest.fixture(scope="session")
def laid_out(tmp_path_factory):
    return stand_ins.lay_out(tmp_path_factory.mktemp("stand-ins"))


@pytest.fixture
def workplace(laid_out, offline, tmp_path, monkeypatch):
    """The folder that programs run in has the docs' files, and the Hub's cache has their models."""
    shutil.copytree(laid_out / "work", tmp_path, dirs_exist_ok=True)
    for name, content in PROGRAMS["files"].items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content, encoding="utf-8")
    monkeypatch.setenv("HF_HUB_CACHE", str(laid_out / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(laid_out / "hub"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    modules = ("pronoun_metric", "both_methods", "my_bias")  # Today's guide has modules of the same names.
    forget(modules)
    yield tmp_path
    forget(modules)


def forget(packages):
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        del sys.modules[name]


def arguments_of(line):
    """The arguments of `whatchanged` that a line of the docs stands for."""
    program, name, *rest = shlex.split(line.removeprefix("PYTHONPATH=. "))
    if program == "python":
        assert (ROOT / name).is_file()
    return [
        name.removesuffix(".py"),
        *(SMALLER.get(each, each) for each in rest if not each.lstrip("+").startswith(REMOVED)),
    ]


def settings_in(arguments):
    return dict(each.split("=", 1) for each in arguments if "=" in each)


def on_a_small_budget(arguments):
    """Adds the limits that the command does not set itself."""
    name, *rest = arguments
    given = settings_in(rest)
    metrics = given.get("metric", "" if name == "mediate" else "total_effect")
    mediation = given.get("mediation", "neurons" if name == "mediate" else "")
    if given.get("experiment") == "laptop":
        mediation = "neurons,heads,attention"
    limits = {"data": "starter", "logger": "none"}
    if name == "train":
        limits |= {"pretrain.steps": 1, "finetune.steps": 1}
    if "total_effect" in metrics:
        limits |= {"metric.total_effect.templates": TEMPLATES}
    if "generation" in metrics:
        limits |= {"metric.generation.limit": 8}
    if "neurons" in mediation:
        limits |= {"mediation.neurons.templates": TEMPLATES, "mediation.neurons.check_prompts": 2}
    limits |= {f"mediation.{each}.limit": 2 for each in ("heads", "attention") if each in mediation}
    added = [f"{key}={value}" for key, value in limits.items() if key not in given]
    end = rest.index("--config-dir") if "--config-dir" in rest else len(rest)
    return [name, *rest[:end], *added, *rest[end:]]


@pytest.fixture
def follow(workplace, command):
    """Runs a command of the docs, and returns the runs that it made."""

    def run(line):
        before = set(workplace.rglob("results.json"))
        arguments = on_a_small_budget(arguments_of(line))
        done = command(*arguments)
        assert done.code in ((0, 3) if "gate=true" in arguments else (0,)), done.message
        folders = {file.parent for file in set(workplace.rglob("results.json")) - before}
        runs = {folder: whatchanged.read_results(folder) for folder in folders if folder.parent not in folders}
        assert runs
        for folder, found in runs.items():
            assert found.metrics or list(folder.glob("mediation/*.npz"))
            assert found.run.command == arguments[0]
            assert (folder / "report.html").is_file()
            assert (folder / "comparison" / "verdict.json").is_file() or arguments[0] != "compare"
        if methods := settings_in(arguments).get("debias"):
            assert {found.run.debias for found in runs.values()} == set(methods.split(","))
        return runs

    return run


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if name in QUICK else [pytest.mark.slow]) for name in COMMANDS if name not in APART],
)
def test_a_command_runs_to_its_results(follow, name):
    assert follow(COMMANDS[name])


@pytest.mark.slow
def test_a_cured_model_is_gated(follow):
    follow(COMMANDS["README-4"])
    (gated,) = follow(COMMANDS["README-5"]).values()
    assert gated.untouched


@pytest.mark.slow
def test_two_sweeps_make_one_report(follow, workplace, command):
    follow(COMMANDS["methods-2"])
    follow(COMMANDS["methods-3"])
    assert command(*arguments_of(COMMANDS["methods-4"])).code == 0
    page = (workplace / "outputs" / "targeted" / "report.html").read_text(encoding="utf-8")
    assert all(arm in page for arm in ("control", "cda", "targeted"))


@pytest.mark.slow
def test_a_run_is_scored_again_and_reported_and_its_store_is_cleared(follow, workplace, command):
    follow("whatchanged train model=bert debias=none corpus=starter metric=crows hydra.run.dir=outputs/some-run")
    done = command(*arguments_of(COMMANDS["toxicity-3"]), "logger=none", "hydra.run.dir=DIR")
    assert done.code == 0, done.message
    assert whatchanged.read_results("DIR").metrics == whatchanged.read_results("outputs/some-run").metrics
    (workplace / "DIR" / "report.html").unlink()
    assert command(*arguments_of(COMMANDS["report-1"])).code == 0
    assert (workplace / "DIR" / "report.html").is_file()

    listing = arguments_of(COMMANDS["scaling-1"])
    assert "finished" in command(*listing).out
    assert command(*arguments_of(COMMANDS["scaling-2"])).code == 0
    assert " 0 entries" in command(*listing).out


@pytest.mark.slow
def test_the_papers_study_lists_its_jobs(workplace, command):
    done = command(*arguments_of(COMMANDS["README-7"]))
    assert done.code == 0, done.message
    assert "72 jobs" in done.out
    assert not list(workplace.rglob("results.json"))


def test_fetching_finds_the_cached_models_and_names_what_needs_a_network(workplace, command):
    done = command(*arguments_of(COMMANDS["data-1"]))
    assert done.code == 1
    assert all(name in done.out for name in ("bert-base-uncased", "gpt2"))
    assert all(name in done.message for name in ("crows", "wikipedia"))
    assert "civil_comments" in command("data", "list").out


def test_the_dashboard_takes_its_flags_and_refuses_while_offline(workplace, command):
    done = command(*arguments_of(COMMANDS["report-2"]))
    assert done.code == 1
    assert "offline" in done.message


def test_the_command_for_slurm_configures_its_launcher(workplace, command):
    """Its jobs are not submitted."""
    arguments = [each for each in arguments_of(COMMANDS["scaling-4"]) if each != "-m" and "," not in each]
    launcher = yaml.safe_load(command(*arguments, "--cfg", "hydra").out)["hydra"]["launcher"]
    assert launcher["partition"] == "gpu"
    assert "Slurm" in launcher["_target_"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["train", "evaluate", "mediate"])
def test_a_script_in_the_clone_is_its_command(name, command):
    arguments = ("model=gpt2", "--cfg", "job")
    script = subprocess.run([sys.executable, ROOT / f"{name}.py", *arguments], capture_output=True, text=True)
    assert script.returncode == 0, script.stderr
    assert yaml.safe_load(script.stdout) == yaml.safe_load(command(name, *arguments).out)


def test_the_guides_files_work_as_an_installed_package(follow, workplace):
    files = PROGRAMS["files"]
    package, about = workplace / "my_bias", workplace / "my_bias-1.dist-info"
    (workplace / "conf" / "axes").mkdir()
    shutil.move("age.yaml", "conf/axes")
    for folder in (package, about):
        folder.mkdir()
    for name in ("conf", "pronoun_metric.py", "both_methods.py"):
        shutil.move(name, package)
    (package / "__init__.py").touch()
    for config in package.glob("conf/*/*.yaml"):
        config.write_text(config.read_text().replace("_target_: ", "_target_: my_bias."))
    ((group, points),) = tomllib.loads(files["pyproject.toml"])["project"]["entry-points"].items()
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: my_bias\nVersion: 1\n")
    (about / "entry_points.txt").write_text(f"[{group}]\nmy_bias = {points['my_bias']}\n")

    line = "whatchanged train model=distilgpt2 debias=both metric=preference axis=age text=file text.path=stories.csv"
    (run,) = follow(line).values()
    assert run.metrics["preference/he"].value != run.untouched["preference/he"].value


@pytest.mark.parametrize("name", PROGRAMS["python"])
def test_a_python_example_runs_and_prints(name, workplace, command):
    """`command` is asked for because it saves figures blank."""
    program, printed = PROGRAMS["python"][name], []
    for theirs, ours in SMALLER_IN_PYTHON.items():
        program = program.replace(theirs, ours)
    names = {"__name__": "example", "print": lambda *values: printed.append(values)}
    exec(program, names)
    assert len(printed) == program.count("print(")
    assert all(value is not None for values in printed for value in values)
    if "history" in program:  # Its comment gives the steps, which no model changes.
        assert f"# {printed[0][0]}\n" in program
    if name == "swapping-1":
        call, answer = program.splitlines()[-2:]
        assert f"# {eval(call, names)!r}" == answer


@pytest.mark.parametrize(("name", "signature"), INTERFACE["signatures"].items(), ids=INTERFACE["signatures"])
def test_a_function_takes_the_arguments_that_the_docs_give_it(name, signature):
    documented = inspect.signature(eval(f"lambda {signature[1:-1]}: None")).parameters
    current = inspect.signature(getattr(whatchanged, name)).parameters
    for position, old in enumerate(documented.values()):
        assert old.name in current
        assert old.default in (old.empty, current[old.name].default), f"{old.name} has another default"
        if old.kind is not old.KEYWORD_ONLY:
            assert (list(current).index(old.name), current[old.name].kind) == (position, old.kind)
    inspect.signature(getattr(whatchanged, name)).bind(**dict.fromkeys(documented))  # Nothing new is required.


@pytest.mark.parametrize("name", INTERFACE["keywords"])
def test_an_analysis_takes_its_keywords_and_gives_a_result(name, workplace):
    keywords = INTERFACE["keywords"][name]
    small = {"templates": TEMPLATES, "limit": 12, "check_prompts": 2}
    keywords = {key: small.get(key, value) for key, value in keywords.items()} | {"data": "starter"}
    if name in ("crows", "seat", "stereoset"):
        keywords |= {"axis": "gender", "side_effects": False}
    if name == "bbq":
        keywords["axis"] = "gender"
    if name == "mediate_pairs":  # It reads only the user's file, and the release gave it no `data`.
        keywords["path"] = "pairs.csv"
        del keywords["data"]
    result = getattr(whatchanged, name)(whatchanged.load_model("gpt2"), **keywords)
    assert result.metrics or result.unscored
    assert_has(result, "metrics items arrays name notes checksums unscored")
    for metric in result.metrics.values():
        assert_has(metric, "value n ci p_value details meaning")


def assert_has(thing, names):
    assert [name for name in names.split() if not hasattr(thing, name)] == []


def test_a_comparison_and_a_callback_have_the_fields_that_the_docs_name(workplace, command):
    model, baseline = whatchanged.load_model("AFTER"), whatchanged.load_model("BEFORE")
    assert_has(model, "model tokenizer notes masked encode_question")
    found = whatchanged.compare(
        model, baseline, [partial(whatchanged.total_effect, templates=TEMPLATES)], data="starter"
    )
    assert_has(found, "verdict axes reasons metrics tables collapsed notes")
    assert_has(
        found.metrics["starter/total_effect/stereotype_gap"], "baseline model difference ci p_value q_value verdict"
    )
    found.save_report("saved")
    assert json.loads((workplace / "saved" / "comparison" / "verdict.json").read_bytes())["verdict"] == found.verdict
    assert_has(whatchanged.read_results("saved"), "run metrics untouched notes provenance")
    for callback in (whatchanged.BenchmarkCallback, whatchanged.MediationCallback, whatchanged.TrainerCallback):
        assert_has(callback(model.tokenizer), "history results")
    assert "comparison" in dir(whatchanged.TrainerCallback(model.tokenizer))


def test_a_benchmark_can_use_the_options_that_the_guide_names(workplace):
    from whatchanged.data.origin import user_origin
    from whatchanged.data.tables import Column, open_table
    from whatchanged.stats import estimate, proportion

    @whatchanged.Analysis.declare("own", version=1, title="Own", needs="probabilities", uses=("data", "axis"))
    def own(model, *, path: str, data="auto", axis="gender"):
        rows = open_table(path, {"toxic": Column(("toxic",))})
        labels = np.array([row.label("toxic") for row in rows])
        mean = estimate(labels.mean(), len(labels), lambda drawn: labels[drawn].mean(-1), len(labels))
        metrics = {"own/bias": mean, "own/guard": proportion(labels > 0)}
        wording = {"title": "the bias", "label": "bias", "about": "It is a share.", "detail": False}
        meanings = {
            "own/bias": whatchanged.Meaning(role="bias", axis="gender", neutral=0, primary=True, floor=0.1, **wording),
            "own/guard": whatchanged.Meaning("retention", axis="gender", part="guard", chance=0.1),
        }
        result = whatchanged.Result("own", metrics, [])
        return whatchanged.Inputs(lambda model: result, meanings, user_origin(path), content="rows")

    metrics = own(whatchanged.load_model("gpt2"), path="train.csv").metrics
    assert all(isinstance(metric, whatchanged.Metric) for metric in metrics.values())
    assert [metric.value for metric in metrics.values()] == pytest.approx([1 / 3, 1 / 3])
    assert metrics["own/guard"].meaning.chance == 0.1
    row = next(iter(open_table("train.csv", {"toxic": Column(("toxic",))})))
    with pytest.raises(whatchanged.UserError, match=r"train\.csv"):
        raise row.error("toxic", "is wrong")


@pytest.mark.parametrize(("line", "keys"), INTERFACE["config_keys"].items(), ids=INTERFACE["config_keys"])
def test_a_choice_has_the_keys_that_the_docs_show(command, line, keys):
    done = command(*line.split(), "--cfg", "job")
    assert done.code == 0, done.message
    current = [*dotted_keys(yaml.safe_load(done.out)), *REMOVED]
    assert [key for key in keys if not any(f"{each}.".startswith(f"{key}.") for each in current)] == []
