"""The types and limits of the config. Its defaults are in `conf/`, and nowhere else."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import yaml

from whatchanged.errors import UserError, require_at_least, require_choice

DATA_MODES = ("auto", "public", "starter")


def config_folder() -> Path:
    """`conf/`: inside the package when installed from a wheel, and at the root of a checkout."""
    package = Path(__file__).resolve().parent
    return package / "conf" if (package / "conf").is_dir() else package.parents[1] / "conf"


@cache
def model_presets() -> dict[str, str]:
    """Short model names and their Hub ids."""
    files = sorted((config_folder() / "model").glob("*.yaml"))
    return {file.stem: yaml.safe_load(file.read_bytes())["path"] for file in files}


def model_label(path: str) -> str:
    """What tables call a model: its short name if it has one, else its Hub id or its folder's name."""
    for name, hub_id in model_presets().items():
        if path == hub_id:
            return name
    if not (folder := Path(path).expanduser()).is_dir():
        return path
    folder = folder.resolve()
    return folder.parent.name if folder.name == "model" else folder.name


@dataclass(frozen=True)
class Plugin:
    """A metric, analysis or method: the function that its YAML file names, and its checked options."""

    name: str
    function: Callable[..., Any]
    options: dict[str, Any]


@dataclass
class ModelConfig:
    path: str
    revision: str | None


@dataclass
class TextConfig:
    name: str
    path: str | None = None
    column: str | None = None
    subset: str | None = None

    def __post_init__(self) -> None:
        require_choice("text", self.name, ("gap", "wikipedia", "file"))
        if self.name == "file" and not self.path:
            raise UserError("text=file needs the file: add text.path=YOUR_FILE.")
        if self.name == "gap" and self.path:
            raise UserError("text.path is not used by text=gap. Add text=file to train on your file.")


@dataclass
class SwapConfig:
    words: str | None
    names: bool
    two_sided: bool


@dataclass
class PretrainConfig:
    steps: int
    batch_size: int
    max_length: int
    learning_rate: float
    schedule: str
    warmup_steps: int
    weight_decay: float
    evaluate_every: int | None

    def __post_init__(self) -> None:
        least = {"steps": 1, "batch_size": 1, "max_length": 8, "learning_rate": 0, "warmup_steps": 0}
        for key, bound in (least | {"weight_decay": 0}).items():
            require_at_least(f"pretrain.{key}", getattr(self, key), bound)
        if self.evaluate_every is not None:
            require_at_least("pretrain.evaluate_every", self.evaluate_every, 1)
        require_choice("pretrain.schedule", self.schedule, ("linear", "constant"))
        if self.warmup_steps >= self.steps:
            raise UserError(f"pretrain.warmup_steps must be below pretrain.steps, which is {self.steps}.")

    @property
    def tokens(self) -> int:
        return self.steps * self.batch_size * self.max_length


@dataclass
class CorpusConfig:
    name: str

    def __post_init__(self) -> None:
        require_choice("corpus", self.name, ("none",))


@dataclass
class LoggerConfig:
    name: str
    project: str | None = None
    entity: str | None = None

    def __post_init__(self) -> None:
        require_choice("logger", self.name, ("wandb", "csv", "none"))


@dataclass
class MeasureConfig:
    """The config of `evaluate` and `mediate`."""

    # Read by pydantic, which checks the types. It holds for the nested classes too.
    __pydantic_config__: ClassVar = {"extra": "forbid", "coerce_numbers_to_str": True, "allow_inf_nan": False}

    model: ModelConfig
    metric: dict[str, Plugin]
    mediation: dict[str, Plugin]
    data: str
    logger: LoggerConfig
    trainer: dict[str, Any]
    seed: int

    def __post_init__(self) -> None:
        require_choice("data", self.data, DATA_MODES)
        require_at_least("seed", self.seed, 0)


@dataclass
class TrainConfig(MeasureConfig):
    debias: Plugin
    text: TextConfig
    swap: SwapConfig
    pretrain: PretrainConfig
    corpus: CorpusConfig
