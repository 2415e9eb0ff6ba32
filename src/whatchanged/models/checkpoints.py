"""Finding, opening and saving a Hugging Face checkpoint: a short name, a Hub id, a folder or a run."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.utils import cached_file
from transformers.utils import logging as transformers_logging

from whatchanged.config import model_presets
from whatchanged.errors import UserError, first_line, suggest
from whatchanged.models.edit_files import APART, CONFIG_KEY, EDITS_FILE, VARIANT, restore_edits, save_with_edits
from whatchanged.results import is_run, read_results
from whatchanged.results.history import History, read_history, write_history


@dataclass(frozen=True)
class Checkpoint:
    source: str  # a folder or a Hub id
    revision: str | None

    @cached_property
    def config(self) -> dict[str, Any]:
        with self._reading():
            config, _ = PreTrainedConfig.get_config_dict(self.source, revision=self.revision)
            if not config:
                raise OSError("it has no config.json")
        return config

    @cached_property
    def history(self) -> History | None:
        return read_history(Path(self.source))

    @property
    def commit(self) -> str | None:
        if Path(self.source).is_dir():
            return None
        cached = try_to_load_from_cache(self.source, "config.json", revision=self.revision)
        return Path(cached).parent.name if isinstance(cached, str) else self.revision

    def saved_as(self, pattern: str) -> str | None:
        """The name of the class that it was saved from, if that matches."""
        return next((name for name in self.config.get("architectures") or [] if re.search(pattern, name)), None)

    def open(self, auto_class: Any) -> tuple[PreTrainedModel, PreTrainedTokenizerBase, list[str]]:
        """The model in float32, its tokenizer, and the weights that the checkpoint lacks. No code of its own runs."""
        options = {"revision": self.revision, "trust_remote_code": False}
        with self._reading():
            tokenizer = AutoTokenizer.from_pretrained(self.source, **options)
            edits = self.config.get(CONFIG_KEY)
            weights = {"dtype": torch.float32, "weights_only": True, "variant": VARIANT if edits == APART else None}
            model, report = auto_class.from_pretrained(self.source, output_loading_info=True, **weights, **options)
            vars(model.config).pop(CONFIG_KEY, None)
            if edits == APART or (edits and auto_class is not AutoModelForSequenceClassification):
                restore_edits(model, cached_file(self.source, EDITS_FILE, revision=self.revision))
        return model, tokenizer, sorted(report["missing_keys"])

    def beside(self, name: str) -> "Checkpoint | None":
        """The run's other model: `classifier/` for its `model/`, or the reverse."""
        if self.history is None:
            return None
        other = Checkpoint(str(Path(self.source).with_name(name)), None)
        return other if other.history == self.history else None

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with quiet_transformers():
                yield
        except Exception as error:  # the Hub client, safetensors and pickle each raise their own kinds
            mend = "" if Path(self.source).is_dir() else " Check the name and the network."
            if mend and "/" not in self.source:
                mend += " " + suggest(self.source, model_presets())
            raise UserError(f"Could not load the model '{self.source}': {first_line(error)}{mend}") from error


def find_checkpoint(path: str | Path, revision: str | None = None) -> Checkpoint:
    text, folder = str(path), Path(path).expanduser()
    for candidate in (folder, folder / "model"):
        if (candidate / "config.json").is_file():
            return Checkpoint(str(candidate.resolve()), None)
    if is_run(folder):
        run = read_results(folder)
        if run.run.command == "train":
            raise UserError(f"The run {folder} has lost its model/ folder. Restore it, or train again.")
        scored = run.provenance["model"]
        return find_checkpoint(scored["path"], scored["revision"])
    if isinstance(path, str) and text in model_presets():  # after folders: a run may be called "gpt2"
        return Checkpoint(model_presets()[text], revision)
    if folder.is_dir():
        raise UserError(f"{folder} holds no config.json and no model/ folder. Name one model's or one run's folder.")
    if folder.exists():
        raise UserError(f"{folder} is a file. Name the folder that holds the model's config.json.")
    is_hub_id = re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", text) and not text.startswith("outputs/")
    if isinstance(path, Path) or not is_hub_id:
        raise UserError(f"The model folder '{text}' does not exist.")
    return Checkpoint(text, revision)


def save_checkpoint(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, folder: Path, history: History) -> None:
    """The folder appears only once it is whole."""
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    with quiet_transformers():
        save_with_edits(model, partial)
        tokenizer.save_pretrained(partial)
    write_history(partial, history)
    partial.rename(folder)


def require_matching_tokenizer(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, name: str) -> None:
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise UserError(f"{name} has no tokenizer files. Save them beside it with tokenizer.save_pretrained.")
    if len(tokenizer) > (rows := model.get_input_embeddings().num_embeddings):
        raise UserError(f"The tokenizer has {len(tokenizer)} tokens but {name} has {rows}: they are no pair.")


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
