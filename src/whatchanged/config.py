"""The types and limits of the config. Its defaults are in `conf/`, and nowhere else."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, is_dataclass
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal
from urllib.parse import urlsplit

import yaml
from pydantic import Field

from whatchanged.errors import UserError, require_choice

DATA_MODES = ("auto", "public", "starter")
# Config groups of which a run takes any number.
PLUGIN_GROUPS = ("metric", "mediation", "fairness")
FILE_OPTIONS = ("path", "words", "anti_path", "sets_path")  # the options of a plugin that name a file
# What an analysis can ask to be given: the first three when it is prepared, and the others when it runs.
SUPPLIED = ("data", "corpus", "counterpart", "earlier", "baseline", "baseline_model")
# It can also ask for these when it is prepared.
OF_THE_SCOPE = ("axis", "side_effects")
TOXICITY_CORPORA = ("jigsaw", "rtgender", "starter")
GGUF = ".gguf"
KEY_VARIABLE, BASELINE_KEY_VARIABLE = "OPENAI_API_KEY", "BASELINE_API_KEY"
_LARGEST_SEED = 2**64 - 1  # PyTorch's
# Above any real count, and low enough that products of a count fit the 64 bits that libraries count in.
_LARGEST_COUNT = 10**15
_LARGEST_FLOAT32 = 3.4e38

# pydantic checks these limits with the types, when `cli/settings.py` builds the config.
Count = Annotated[int, Field(ge=1)]
Length = Annotated[int, Field(ge=8)]  # in tokens
Rate = Annotated[float, Field(ge=0)]


def config_folder() -> Path:
    """`conf/`: inside the package when installed from a wheel, and at the root of a checkout."""
    package = Path(__file__).resolve().parent
    return package / "conf" if (package / "conf").is_dir() else package.parents[1] / "conf"


def default_store() -> str:
    return yaml.safe_load((config_folder() / "shared.yaml").read_bytes())["paths"]["stages"]


@cache
def model_presets() -> dict[str, str]:
    """Short model names and their Hub ids."""
    files = sorted((config_folder() / "model").glob("*.yaml"))
    return {file.stem: yaml.safe_load(file.read_bytes())["path"] for file in files}


def is_url(path: object) -> bool:
    return isinstance(path, str) and path.lower().startswith(("http://", "https://"))


def require_server_address(url: str) -> None:
    """A run records its URLs, so one that may hold a secret is refused, and is not repeated."""
    try:
        parts = urlsplit(url)
        is_whole = is_url(url) and parts.hostname and parts.port != 0
    except ValueError:
        is_whole = False
    if not is_whole:
        raise UserError("A server's URL needs a host and a valid port, as in http://localhost:8080/v1.")
    if "@" in parts.netloc or parts.query:
        raise UserError(f"A server's URL cannot have a password or a query. Put the key in {KEY_VARIABLE}.")


def model_label(path: str) -> str:
    """What tables call a model: its short name if it has one, else its Hub id or its folder's name.

    A revision stays in the label, so that two of one model are told apart.
    """
    if is_url(path):
        return path.partition("#")[2] or path.partition("//")[2].partition("/")[0].rpartition("@")[2]
    if path.lower().endswith(GGUF):
        return Path(path).name
    repository, at, revision = path.partition("@")
    for name, hub_id in model_presets().items():
        if repository == hub_id:
            return name + at + revision
    if (folder := Path(path).expanduser()).is_file() and folder.name.endswith("config.json"):
        folder = folder.parent
    if not folder.is_dir():
        return path
    folder = folder.resolve()
    return (
        folder.parent.name
        if folder.name in ("model", "classifier") and not (folder / "model").is_dir()
        else folder.name
    )


def leaves(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value of nested settings, after its dotted key."""
    for key, value in settings.items():
        yield from leaves(value, f"{prefix}{key}.") if isinstance(value, Mapping) else [(f"{prefix}{key}", value)]


@dataclass(frozen=True)
class Plugin:
    """A metric, analysis or method: the function that its YAML file names, and its checked options."""

    name: str
    function: Callable[..., Any]
    options: dict[str, Any]

    @property
    def bound(self) -> Callable[..., Any]:
        return partial(self.function, **self.options)


def takes_axis(method: Callable[..., Any]) -> bool:
    """Whether a method is given the run's axis. Its parameter `axis` must be annotated as an `Axis`."""
    parameter = inspect.signature(method).parameters.get("axis")
    return parameter is not None and "Axis" in str(parameter.annotation)


def require_loading_options(dtype: str, device_map: str | None) -> None:
    require_choice("model.dtype", dtype, ("float32", "bfloat16", "auto"))
    if device_map not in (None, "auto"):
        raise UserError(f"model.device_map cannot be {device_map!r}. Write auto, or null for one device.")


@dataclass
class ModelConfig:
    path: str
    revision: str | None
    parent: str | None = None
    toxic_label: str | None = None
    activation: str | None = None
    dtype: str = "float32"
    start_token: Any = "auto"  # these two are checked against the tokenizer
    chat: Any = "auto"
    device_map: str | None = None
    concurrency: Count = 8

    def __post_init__(self) -> None:
        require_loading_options(self.dtype, self.device_map)
        if self.activation is not None:
            require_choice("model.activation", self.activation, ("softmax", "sigmoid", "none"))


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
class StageConfig:
    """What the two stages of training have in common. `key` is the stage's name in the config."""

    key: ClassVar[str]
    cut_to_fit_up_to: ClassVar[int] = 0  # a `max_length` up to this is lowered to the model's limit, and not refused

    steps: Count
    batch_size: Count
    micro_batch_size: Count | None
    max_length: Length
    learning_rate: Rate
    schedule: str
    warmup_steps: Annotated[int, Field(ge=0)]
    weight_decay: Rate
    evaluate_every: Count | None
    checkpoint_every: Count | None
    gradient_checkpointing: bool
    # Strict, or `true` would be a rank of 1.
    lora_rank: Annotated[int, Field(ge=1, strict=True)] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        require_choice(f"{self.key}.schedule", self.schedule, ("linear", "constant"))
        if self.warmup_steps >= self.steps:
            raise UserError(f"{self.key}.warmup_steps must be below {self.key}.steps, which is {self.steps}.")

    @property
    def tokens(self) -> int:
        """The number of tokens trained on. For fine-tuning, where texts may be shorter, it is an upper bound."""
        return self.steps * self.batch_size * self.max_length


@dataclass
class PretrainConfig(StageConfig):
    key = "pretrain"


@dataclass
class FinetuneConfig(StageConfig):
    key = "finetune"
    cut_to_fit_up_to = 96  # the default, which has to suit the shortest models too

    class_weights: bool
    validate_every: Count | None


@dataclass
class RefitConfig:
    steps: Count
    batch_size: Count
    max_length: Length
    learning_rate: Rate


@dataclass
class CorpusConfig:
    name: str
    path: str | None = None
    hub: str | None = None
    text_column: str | None = None
    label_column: str | None = None
    threshold: Annotated[float, Field(gt=0, le=1)] = 0.5
    toxic_labels: list[str] | None = None
    other_labels: list[str] | None = None
    dropped_labels: list[str] | None = None
    identity_columns: list[str] | None = None
    group_column: str | None = None
    thread_column: str | None = None
    task: str = "auto"
    labels: list[str] | None = None
    pair_column: str | None = None
    group_names: list[str] | None = None
    subset: str | None = None
    test_split: str | None = None

    def __post_init__(self) -> None:
        if not (self.hub or self.path):
            require_choice("corpus", self.name, ("none", *TOXICITY_CORPORA, "file", "hub"))
        require_choice("corpus.task", self.task, ("auto", "toxicity", "classes", "regression"))
        if self.toxic_labels and self.task in ("classes", "regression"):
            raise UserError(f"corpus.toxic_labels is for toxicity, and corpus.task is {self.task}. Remove one.")
        if self.labels is not None and len({label.casefold() for label in self.labels}) < max(2, len(self.labels)):
            raise UserError("corpus.labels needs two or more different names, in the order of their numbers.")
        if self.other_labels is not None and not self.toxic_labels:
            raise UserError("corpus.other_labels needs corpus.toxic_labels too.")
        if self.identity_columns and self.group_column:
            raise UserError("Groups come from corpus.identity_columns or from corpus.group_column. Set one to null.")


@dataclass
class SplitConfig:
    test: float
    validation: float
    max_test_rows: Annotated[int, Field(ge=2)] | None
    max_validation_rows: Annotated[int, Field(ge=2)] | None

    def __post_init__(self) -> None:
        if not (self.test > 0 and self.validation >= 0 and self.test + self.validation <= 1):
            raise UserError("split.test and split.validation are shares: the first above 0, and together at most 1.")


@dataclass
class PathsConfig:
    stages: str
    jigsaw: str | None = None
    rtgender: str | None = None


@dataclass
class LoggerConfig:
    name: str
    project: str | None = None
    entity: str | None = None

    def __post_init__(self) -> None:
        require_choice("logger", self.name, ("wandb", "csv", "none"))


def _require_usable_numbers(key: str, value: Any) -> None:
    """Refuses NaN, infinity and what would overflow, at any depth, and so in a user's own plugin's options too."""
    if isinstance(value, Plugin):
        value = value.options
    elif is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        for name, inner in value.items():
            _require_usable_numbers(f"{key}.{name}", inner)
    elif isinstance(value, list | tuple):
        for inner in value:
            _require_usable_numbers(key, inner)
    elif isinstance(value, float) and not math.isfinite(value):
        raise UserError(f"{key} must be a finite number, not {value}.")
    elif isinstance(value, int | float):
        largest = _LARGEST_COUNT if isinstance(value, int) else _LARGEST_FLOAT32
        if abs(value) > largest:
            raise UserError(f"{key} is too large: {value}. It can be at most {largest:g}.")


def _check_trainer(options: dict[str, Any]) -> None:
    """Refuse the values that Lightning rejects only once it trains, or never.

    These options are hashed as they were typed, so pydantic must not convert them, as from 1 to 1.0.
    """
    every = options.get("log_every_n_steps")
    if every is not None and (type(every) is not int or every < 1):
        raise UserError(f"trainer.log_every_n_steps must be a whole number of at least 1, not {every!r}.")
    clip = options.get("gradient_clip_val")
    if clip is not None and (type(clip) not in (int, float) or clip < 0):
        raise UserError(f"trainer.gradient_clip_val must be a number of at least 0, or null for none, not {clip!r}.")
    if (algorithm := options.get("gradient_clip_algorithm")) is not None:
        require_choice("trainer.gradient_clip_algorithm", str(algorithm).lower(), ("norm", "value"))
    if options.get("deterministic") not in (None, True, False, "warn"):
        raise UserError(f"trainer.deterministic cannot be {options['deterministic']!r}. Write true, false or warn.")
    if str(options.get("precision")).startswith("transformer-engine"):
        raise UserError(
            f"trainer.precision={options['precision']} would convert the weights. Use 32-true or bf16-mixed."
        )


def require_allowances(tolerance: float | Mapping[str, float], margin: Mapping[str, float] | None) -> None:
    for share in tolerance.values() if isinstance(tolerance, Mapping) else [tolerance]:
        if not 0 <= share <= 1:
            raise UserError(f"tolerance is a share from 0 to 1, such as 0.2 for a fifth, not {share}.")
    if not isinstance(margin, Mapping | None):
        raise UserError("margin maps a benchmark or a measure to the harm that is allowed: {associations: 0.5}.")
    for name, harm in (margin or {}).items():
        if isinstance(harm, bool) or not isinstance(harm, int | float) or not 0 <= harm < math.inf:
            raise UserError(f"The margin of {name} must be a number of at least 0, not {harm!r}.")


@dataclass
class MeasureConfig:
    """What the configs of all commands share."""

    # Read by pydantic, which checks the types. It holds for the nested classes too.
    __pydantic_config__: ClassVar = {"extra": "forbid", "coerce_numbers_to_str": True, "allow_inf_nan": False}

    model: ModelConfig
    metric: dict[str, Plugin]
    mediation: dict[str, Plugin]
    data: str
    logger: LoggerConfig
    trainer: dict[str, Any]
    seed: int
    paths: PathsConfig
    reuse: bool
    gate: bool
    tolerance: float | dict[str, float]
    margin: Any
    refit_head: bool | Literal["auto"]
    refit: RefitConfig
    text: TextConfig
    axis: str
    side_effects: bool

    def __post_init__(self) -> None:
        require_choice("data", self.data, DATA_MODES)
        if not 0 <= self.seed <= _LARGEST_SEED:
            raise UserError(f"seed must be at least 0 and below 2^64, not {self.seed}.")
        for key, value in vars(self).items():
            if key != "seed":
                _require_usable_numbers(key, value)
        _check_trainer(self.trainer)
        require_allowances(self.tolerance, self.margin)
        if self.model.device_map and self.mediation:
            raise UserError("Mediation needs the whole model on one device. Set model.device_map=null or mediation=[].")


@dataclass
class MediateConfig(MeasureConfig):
    baseline: str | None
    weight_swap: bool
    attribution: bool


@dataclass
class CompareConfig(MediateConfig):
    curve: bool
    corpus: CorpusConfig
    split: SplitConfig

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.baseline is None:
            raise UserError("compare needs the model from before too: add baseline=BEFORE.")


@dataclass
class EvaluateConfig(MeasureConfig):
    corpus: CorpusConfig
    split: SplitConfig
    fairness: dict[str, Plugin]


@dataclass
class TrainConfig(EvaluateConfig):
    debias: Plugin
    swap: SwapConfig
    pretrain: PretrainConfig
    finetune: FinetuneConfig
    weight_swap: bool
    attribution: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model.device_map:
            raise UserError("train holds the whole model on each device. Use trainer=ddp, and not model.device_map.")
        if self.model.dtype != "bfloat16":
            return
        if self.pretrain.lora_rank is None:
            raise UserError(
                "Weights in bfloat16 would round their updates away. Add pretrain.lora_rank=8 to train an adapter on "
                "them, or keep them in float32 and add trainer.precision=bf16-mixed."
            )
        of_weights = self.mediation or self.weight_swap or self.attribution
        if of_weights or self.corpus.name != "none" or self.pretrain.evaluate_every:
            raise UserError(
                "With model.dtype=bfloat16 the adapter is not merged, so it takes no corpus, mediation, weight swap, "
                "attribution or pretrain.evaluate_every. Leave those out, or use model.dtype=auto."
            )
