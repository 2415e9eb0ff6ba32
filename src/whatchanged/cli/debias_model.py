"""`debias_model` in Python: the debiasing stage of `train`, with the same defaults from `conf/`."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf

from whatchanged.axes.axis import Axis
from whatchanged.cli.launch import use_installed_packages
from whatchanged.cli.settings import plain_settings, typed_config
from whatchanged.config import TrainConfig, config_folder, leaves, model_label
from whatchanged.console import log
from whatchanged.debias.stages.source_text import SourceText
from whatchanged.errors import UserError, require_choice
from whatchanged.models.inference.modes import own_random_state
from whatchanged.models.language_model import LanguageModel, require_model
from whatchanged.models.loading.language_models import load_model
from whatchanged.models.loading.saving import keep_edits_when_saved
from whatchanged.packages import config_choices
from whatchanged.store import open_store
from whatchanged.training.fitting import Setting
from whatchanged.training.trainer import device_of
from whatchanged.workflows.method import prepare_method

_KEYS = ("debias", "pretrain", "swap", "text", "trainer", "seed", "data", "reuse", "paths")


def debias_model(
    model: LanguageModel | str | Path,
    method: str = "neutralize",
    *,
    axis: Axis | str | Path = "gender",
    **settings: Any,
) -> LanguageModel:
    """A debiased copy of the model. Nothing is measured: `compare` says whether it worked.

    Args:
        model: A model in memory, which is left as it is, or a Hub id or a folder.
        method: What `debias=` takes, such as "neutralize", "cda" or "leace".
        axis: The groups to debias for: a built-in axis, such as "race", or a YAML file.
        settings: Those keys of `train` that bear on debiasing, as in `seed=1`, `pretrain={"steps": 200}`,
            `text={"path": "mine.txt"}`, or `debias={"weights": "all"}` for the method's own options.
    """
    config, axis = _config(method, settings), Axis.load(axis)
    own = _trainable_copy(model, config)
    load_text = partial(SourceText.load, config.text, config.swap, config.data)
    options: dict[str, Any] = {"trainer": config.trainer, "seed": config.seed, "data": config.data, "axis": axis}
    if (prepared := prepare_method(config.debias, own, load_text, budget=config.pretrain, **options)) is None:
        return own
    name, notes = f"{model_label(own.name)} ({method})", prepared.stage.notes()
    for note in notes:
        log.warning("%s", note)
    setting = Setting(open_store(config.paths.stages, reuse=config.reuse), name, [], start=own.fingerprint())
    with TemporaryDirectory() as folder, own_random_state(own.device):
        _, _, later = prepared.run(own, setting, Path(folder))
    keep_edits_when_saved(own.model.eval())
    return replace(own, name=name, revision=None, history=None, notes=(*own.notes, *notes, *later))


def _trainable_copy(model: LanguageModel | str | Path, config: TrainConfig) -> LanguageModel:
    device = device_of(config.trainer)
    if isinstance(model, str | Path):
        return load_model(model, device=device)
    require_model(model)
    if not isinstance(model, LanguageModel):
        raise UserError(f"{model.name} cannot be debiased, as it is no language model whose weights are at hand.")
    if model.in_parts:
        raise UserError(f"{model.name} has an unmerged adapter, or spans devices. Give its folder or Hub id instead.")
    network = copy.deepcopy(model.model).float().to(device).requires_grad_()
    return replace(model, model=network, config=network.config.get_text_config(), precision="float32", hashes=None)


def _config(method: str, settings: Mapping[str, Any]) -> TrainConfig:
    use_installed_packages()
    require_choice("method", method, config_choices("debias"))
    for key in settings:
        require_choice("A setting of debias_model", key, _KEYS)
    given = {key: str(value) if isinstance(value, Path) else value for key, value in leaves(settings)}
    groups = {"debias": method, "text": given.pop("text", "file" if "text.path" in given else "gap")}
    groups["trainer"] = given.pop("trainer", "default")
    for group, choice in groups.items():
        require_choice(group, choice, config_choices(group))
    with _own_hydra():
        composed = compose("train", [f"{group}={choice}" for group, choice in groups.items()])
    OmegaConf.set_struct(composed, False)  # an unknown key is refused below, with the nearest known one
    for key, value in given.items():
        OmegaConf.update(composed, key, value)
    plain = plain_settings("train", composed, [])
    return typed_config("train", {key: value for key, value in plain.items() if key not in ("dry_run", "only")})


@contextmanager
def _own_hydra() -> Iterator[None]:
    """The caller may be a Hydra program itself, and Hydra allows one config folder at a time."""
    callers = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with initialize_config_dir(str(config_folder()), version_base="1.3"):
            yield
    finally:
        if callers is not None:
            GlobalHydra.instance().initialize(callers)
