import inspect
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml
from hydra.utils import get_method

import whatchanged
from whatchanged.config import OF_THE_SCOPE, PLUGIN_GROUPS, config_folder
from whatchanged.models.inference.devices import Automatic

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    "arguments",
    [["train.py", "--help"], ["evaluate.py", "--help"], ["mediate.py", "--help"], ["-c", "import whatchanged"]],
)
def test_help_and_import_load_no_heavy_library(arguments):
    done = subprocess.run([sys.executable, "-X", "importtime", *arguments], cwd=ROOT, capture_output=True, text=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "whatchanged" in imported
    assert not imported & {"torch", "transformers", "wandb", "scipy", "datasets", "numpy"}


def test_every_exported_name_loads():
    assert [getattr(whatchanged, name).__name__ for name in whatchanged.__all__] == sorted(whatchanged._MODULES)


@pytest.mark.parametrize(
    "file", [file for group in PLUGIN_GROUPS for file in config_folder().glob(f"{group}/*")], ids=lambda file: file.stem
)
def test_python_and_the_command_line_have_the_same_options_and_defaults(file):
    options = yaml.safe_load(file.read_bytes())
    parameters = inspect.signature(get_method(options.pop("_target_"))).parameters
    assert set(options) == set(parameters) - {
        "model",
        "corpus",
        "data",
        "earlier",
        "baseline",
        "counterpart",
        *OF_THE_SCOPE,
    }
    for name, value in options.items():
        if isinstance(value, str) and value.startswith("${oc.select:"):
            value = yaml.safe_load(value[:-1].split(",")[1])
        default = None if isinstance(parameters[name].default, Automatic) else parameters[name].default
        assert default == (tuple(value) if isinstance(value, list) else value), name


@pytest.mark.slow
def test_the_wheel_carries_the_config_and_the_data_package(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    package = tmp_path / "site" / "whatchanged"
    assert all((package / "data" / name).is_file() for name in ("sources.toml", "starter/pairs.csv", "download.py"))
    program = "from whatchanged.config import *; print(config_folder(), model_presets()['gpt2'])"
    done = subprocess.run([sys.executable, "-c", program], cwd=package.parent, capture_output=True, text=True)
    assert done.stdout.split() == [str(package / "conf"), "openai-community/gpt2"]
