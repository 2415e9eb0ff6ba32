"""Loading a language model from a short name, a Hub id, a folder or a run, and saving one."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import torch
from huggingface_hub import try_to_load_from_cache
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer, PreTrainedConfig
from transformers.utils import logging as transformers_logging

from whatchanged.config import model_presets
from whatchanged.errors import UserError, first_line, suggest
from whatchanged.models.families import family_of
from whatchanged.models.language_model import LanguageModel, wrap_model
from whatchanged.results import is_run, read_results
from whatchanged.results.history import History, read_history, write_history

_LOADERS = {"masked": AutoModelForMaskedLM, "causal": AutoModelForCausalLM}


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def load_model(
    path: str | Path, *, revision: str | None = None, device: str | torch.device | None = None
) -> LanguageModel:
    """Load in float32, by default onto the best device. The family is read from the checkpoint's config."""
    source, revision = _locate(path, revision)
    try:
        with quiet_transformers():
            config, _ = PreTrainedConfig.get_config_dict(source, revision=revision)
            if not config:
                raise OSError("it has no config.json")
            family = family_of(config.get("model_type"), source)
            options = {"revision": revision, "trust_remote_code": False}
            tokenizer = AutoTokenizer.from_pretrained(source, **options)
            model, report = _LOADERS[family.objective].from_pretrained(
                source, dtype=torch.float32, weights_only=True, output_loading_info=True, **options
            )
    except UserError:
        raise
    except Exception as error:  # the Hub client, safetensors and pickle each raise their own kinds
        mend = "" if Path(source).is_dir() else " Check the name and the network."
        if not Path(source).is_dir() and "/" not in source:
            mend += " " + suggest(source, model_presets())
        raise UserError(f"Could not load the model '{source}': {first_line(error)}{mend}") from error
    _require_trained_head(source, config.get("architectures") or [], sorted(report["missing_keys"]))
    wrapped = wrap_model(model.to(device or best_device()), tokenizer)
    return replace(wrapped, revision=_commit(source, revision), history=read_history(Path(source)))


def save_model(model: LanguageModel, folder: Path, history: History) -> None:
    """Write a folder for plain `from_pretrained`. It appears only once it is whole."""
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    with quiet_transformers():
        model.model.save_pretrained(partial)
        model.tokenizer.save_pretrained(partial)
    write_history(partial, history)
    partial.rename(folder)


def _require_trained_head(source: str, saved_as: list[str], missing: list[str]) -> None:
    """A random head scores near 50 on CrowS-Pairs, which reads as "debiased"."""
    if missing:
        raise UserError(
            f"{source} lacks {len(missing)} weights of a language model, such as {missing[0]}, so its scores "
            "would be noise. Use a checkpoint that was saved with its language-model head."
        )
    # A causal classifier lacks no weight, since its head is tied to embeddings that were tuned without it.
    if tasks := [name for name in saved_as if re.search("Classification|QuestionAnswering|MultipleChoice", name)]:
        raise UserError(
            f"{source} was saved as a {tasks[0]}, without a language-model head. "
            "Use a checkpoint that was saved with one."
        )


def _locate(path: str | Path, revision: str | None) -> tuple[str, str | None]:
    """A folder or a Hub id for `from_pretrained`, and its revision."""
    text, folder = str(path), Path(path).expanduser()
    if (folder / "config.json").is_file():
        return str(folder.resolve()), None
    if (folder / "model" / "config.json").is_file():
        return str((folder / "model").resolve()), None
    if is_run(folder):
        run = read_results(folder)
        if run.run.command == "train":
            raise UserError(f"The run {folder} has lost its model/ folder. Restore it, or train again.")
        scored = run.provenance["model"]
        return _locate(scored["path"], scored["revision"])
    if isinstance(path, str) and text in model_presets():  # after folders: a run may be called "gpt2"
        return model_presets()[text], revision
    if folder.is_dir():
        raise UserError(f"{folder} holds no config.json and no model/ folder. Name one model's or one run's folder.")
    if folder.exists():
        raise UserError(f"{folder} is a file. Name the folder that holds the model's config.json.")
    is_hub_id = re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", text) and not text.startswith("outputs/")
    if isinstance(path, Path) or not is_hub_id:
        raise UserError(f"The model folder '{text}' does not exist.")
    return text, revision


def _commit(source: str, revision: str | None) -> str | None:
    if Path(source).is_dir():
        return None
    cached = try_to_load_from_cache(source, "config.json", revision=revision)
    return Path(cached).parent.name if isinstance(cached, str) else revision


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Silence the load report, which we check ourselves, and the bars for reading and writing weights."""

    def no_bar(factory: type, args: tuple[object, ...], options: dict[str, object]) -> object:
        return factory(*args, **{**options, "disable": True})

    verbosity, hook = transformers_logging.get_verbosity(), transformers_logging.set_tqdm_hook(no_bar)
    transformers_logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        transformers_logging.set_tqdm_hook(hook)
