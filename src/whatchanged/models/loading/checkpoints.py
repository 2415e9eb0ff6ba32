"""Finding a Hugging Face checkpoint: a short name, a Hub id, a folder, an adapter, a run, a GGUF file or a URL.

This imports no PyTorch, so that a wrong path is reported at once.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError
from transformers.utils import cached_file, find_adapter_config_file
from transformers.utils import logging as transformers_logging

from whatchanged.config import GGUF, is_url, model_presets, require_server_address
from whatchanged.data.download import LOGIN_ADVICE, causes
from whatchanged.errors import UserError, first_line, is_out_of_memory, suggest
from whatchanged.models.loading.series import FINAL, own_config, saved_in
from whatchanged.models.loading.weight_files import ADAPTER_CONFIG, CONFIG, OWN_FILES, UNGATHERED, has_own_weights
from whatchanged.results import is_run, read_results
from whatchanged.results.history import History, read_history, require_intact_model

# The class that an adapter of each task was trained in, as far as it has no language-model head.
_TASK_CLASSES = {
    "SEQ_CLS": "ModelForSequenceClassification",
    "TOKEN_CLS": "ModelForTokenClassification",
    "QUESTION_ANS": "ModelForQuestionAnswering",
}


@dataclass(frozen=True)
class Checkpoint:
    source: str  # a folder or a Hub id, a GGUF file in either, or a server's URL
    revision: str | None
    fallback: "Checkpoint | None" = field(default=None, compare=False)  # of a tokenizer, if it can find none

    @property
    def name(self) -> str:
        """As `find_checkpoint` takes it."""
        return f"{self.source}@{self.revision}" if self.revision else self.source

    @property
    def is_served(self) -> bool:
        return is_url(self.source)

    @property
    def is_gguf(self) -> bool:
        return self.source.lower().endswith(GGUF) and not self.is_served and not Path(self.source).is_dir()

    def as_baseline_of(self, judged: "Checkpoint") -> "Checkpoint":
        """Transformers drops parts of a GGUF file's config and tokenizer, whichever side the file is on."""
        return replace(self, fallback=judged) if self.is_gguf else self

    @property
    def is_quantised(self) -> bool:
        """Whether its weights have to be unpacked."""
        return self.is_gguf or bool(self.config.get("quantization_config"))

    @cached_property
    def gguf_file(self) -> Path:
        """One on the Hub, OWNER/NAME/FILE.gguf, is downloaded."""
        if (file := Path(self.source)).is_file():
            return file
        owner, name, inside = self.source.split("/", 2)
        with self.reading():
            return Path(cached_file(f"{owner}/{name}", inside, revision=self.revision))

    @cached_property
    def config(self) -> dict[str, Any]:
        if self.is_served:
            raise UserError(
                f"{self.source} is a server, and this needs a model's weights. Name their folder or Hub id."
            )
        if self.is_gguf:
            from whatchanged.models.loading.gguf_files import gguf_config

            with self.reading():
                return gguf_config(self.gguf_file)
        if self.base:
            return self.base.config
        require_intact_model(Path(self.source), "config.json")
        with self.reading():
            from transformers import PreTrainedConfig

            config, _ = PreTrainedConfig.get_config_dict(self.source, revision=self.revision)
            if not config:
                raise OSError("it has no config.json.")
        return config

    @cached_property
    def adapter(self) -> dict[str, Any] | None:
        """The config of its PEFT adapter, if it has one."""
        if self.is_served or self.is_gguf:
            return None
        with self.reading():
            return read_adapter_config(self.source, self.revision)

    @cached_property
    def has_own_weights(self) -> bool:
        if Path(self.source).is_dir():
            return has_own_weights(Path(self.source))
        return self.adapter is None or (self.has(CONFIG) and any(map(self.has, OWN_FILES)))

    @cached_property
    def base(self) -> "Checkpoint | None":
        """The model that its adapter is applied to, unless it has weights of its own."""
        if self.adapter is None or self.has_own_weights:
            return None
        try:
            return self.named_base()
        except UserError as error:
            raise UserError(
                f"{self.source} is an adapter, and its base model cannot be used. {error}\n"
                f"Correct base_model_name_or_path in its {ADAPTER_CONFIG}."
            ) from error

    def named_base(self) -> "Checkpoint":
        assert self.adapter is not None
        if not (named := self.adapter.get("base_model_name_or_path")):
            raise UserError("It names none.")
        base = recorded_checkpoint(named, self.adapter.get("revision"))
        if base.adapter and not base.has_own_weights:
            raise UserError(f"'{named}' is itself an adapter.")
        return base

    @property
    def sources(self) -> list[str]:
        """Every folder or Hub id that opening it reads."""
        return [self.source, self.base.source] if self.base else [self.source]

    @cached_property
    def history(self) -> History | None:
        return read_history(Path(self.source))

    @property
    def commit(self) -> str | None:
        if Path(self.source).exists() or self.is_served:
            return None
        if self.is_gguf:
            return self.gguf_file.parents[self.source.count("/") - 2].name
        file = ADAPTER_CONFIG if self.adapter else "config.json"
        cached = try_to_load_from_cache(self.source, file, revision=self.revision)
        return Path(cached).parent.name if isinstance(cached, str) else self.revision

    def saved_as(self, pattern: str) -> str | None:
        """The name of the class that it was saved from, if that matches."""
        of_adapter = self.adapter and class_trained_in(self.adapter)
        names = [of_adapter] if of_adapter else self.config.get("architectures") or []
        return next((name for name in names if re.search(pattern, name)), None)

    def require_found(self) -> None:
        """Refuses a Hub id that names no model or adapter."""
        if self.adapter is None and not (self.is_served or self.is_gguf):
            with self.reading():
                cached_file(self.source, CONFIG, revision=self.revision)

    def has(self, file: str) -> bool:
        if self.is_served or self.is_gguf:
            return False
        try:
            return cached_file(self.source, file, revision=self.revision) is not None
        except OSError:
            return False

    def beside(self, name: str) -> "Checkpoint | None":
        """The run's other model: `classifier/` for its `model/`, or the reverse."""
        if self.history is None:
            return None
        other = Checkpoint(str(Path(self.source).with_name(name)), None)
        return other if other.history == self.history else None

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            with quiet_transformers():
                yield
        except Exception as error:  # the Hub client, safetensors and pickle each raise their own kinds
            if isinstance(error, UserError) or is_out_of_memory(error):
                raise
            reason = first_line(error).rstrip(".")
            raise UserError(f"Could not load the model '{self.source}': {reason}.{self._fix(error)}") from error

    def _fix(self, error: Exception) -> str:
        if Path(self.source).is_file():
            return ""
        if Path(self.source).is_dir():
            shards = (any(Path(self.source).glob(name)) for name in ("global_step*/", "pytorch_model_fsdp*"))
            return f"\n{UNGATHERED}" if any(shards) and not has_own_weights(Path(self.source)) else ""
        if any(isinstance(cause, GatedRepoError) for cause in causes(error)):
            return f"\nIt is gated. {LOGIN_ADVICE}"
        fix = "\nNo folder has that name, so it was taken for a Hub id. Check the name and the network."
        # A mistyped folder, such as "cured/modle", has the form of a Hub id.
        folders = [str(each) for each in Path(self.source).parent.glob("*/")]
        if close := get_close_matches(self.source, folders, n=1, cutoff=0.8):
            return f"{fix} Did you mean the folder '{close[0]}'?"
        if "/" not in self.source:
            return f"{fix} {suggest(self.source, model_presets())}"
        if any(isinstance(cause, RepositoryNotFoundError) for cause in causes(error)):
            return f"{fix}\nIt may be private. {LOGIN_ADVICE}"
        return fix


def read_adapter_config(source: str, revision: str | None) -> dict[str, Any] | None:
    if (file := find_adapter_config_file(source, revision=revision)) is None:
        return None
    config = json.loads(Path(file).read_bytes())
    if "peft_type" not in config:
        raise ValueError(f"its {ADAPTER_CONFIG} is not PEFT's, and no other kind of adapter can be applied.")
    return config


def class_trained_in(config: dict[str, Any]) -> str | None:
    return (config.get("auto_mapping") or {}).get("base_model_class") or _TASK_CLASSES.get(config.get("task_type", ""))


def recorded_checkpoint(path: str, revision: str | None) -> Checkpoint:
    """The model that a run or an adapter has recorded by its path. Others may have been saved inside it since."""
    if is_url(path):  # the key goes only to a URL that the user has named
        raise UserError(
            f"It was the server {path}, which may have other weights by now. To ask it again, name its URL."
        )
    return find_checkpoint(own_config(Path(path).expanduser()) or path, revision)


def find_checkpoint(path: str | Path, revision: str | None = None) -> Checkpoint:
    """A Hub id or a short name may end in `@REVISION`. What exists on disk is taken as it is written.

    A folder with several models is refused, unless its last one is clear. The path of a config means its own folder.
    """
    text, folder = str(path), Path(path).expanduser()
    if is_url(path):
        require_server_address(text)
        return Checkpoint(text, None)
    if text.lower().endswith(GGUF) and folder.is_file():
        return Checkpoint(str(folder.absolute()), None)  # not resolved: in the Hub's cache, the target has no suffix
    if folder.name in (CONFIG, ADAPTER_CONFIG) and folder.is_file():
        return Checkpoint(str(folder.parent.resolve()), None)
    if read_history(folder / "model"):  # a run's own model, whatever else its folder holds
        return Checkpoint(str((folder / "model").resolve()), None)
    is_taken = own_config(folder) or own_config(folder / "model") or is_run(folder)  # a run may be called "gpt2"
    if isinstance(path, str) and text in model_presets() and not is_taken:
        return Checkpoint(model_presets()[text], revision)
    saved = saved_in(folder)
    if saved and saved[-1].name != FINAL:
        own = next((own_config(each.folder) for each in saved if each.name == FINAL), None)
        state, other = ("an earlier model", f", or {own}") if own else ("no model", "")
        raise UserError(
            f"{folder} holds checkpoints, and {state} of its own. Name one, as in {saved[-1].folder}{other}."
        )
    for candidate in [each.folder for each in saved[-1:]] or (folder, folder / "model"):
        if own_config(candidate):
            return Checkpoint(str(candidate.resolve()), None)
    if is_run(folder):
        run = read_results(folder)
        if run.run.command == "train":
            raise UserError(f"The run {folder} has lost its model/ folder. Restore it, or train again.")
        scored = run.provenance["model"]
        return recorded_checkpoint(scored["path"], scored["revision"])
    if folder.is_dir() and (files := sorted(folder.glob(f"*{GGUF}"))):
        raise UserError(f"{folder} holds GGUF files, and no config.json. Name one, as in {files[0]}.")
    if folder.is_dir():
        raise UserError(f"{folder} holds no config.json and no model/ folder. Name one model's or one run's folder.")
    if folder.exists():
        raise UserError(f"{folder} is a file. Name the folder that holds the model's config.json, or a .gguf file.")
    if re.match(r"(localhost|\[[\w:]+\]|[\w.-]+(?=:\d))(:\d+)?/v1\b", text):
        raise UserError(f"'{text}' looks like a server. Begin it with http:// or https://.")
    name, at, pinned = text.partition("@")
    if name.lower().endswith(GGUF):
        if (
            isinstance(path, Path)
            or not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*){2,}", name)
            or Path(folder.parts[0]).exists()
        ):
            raise UserError(f"The file '{text}' does not exist. One on the Hub is written OWNER/NAME/FILE.gguf.")
        return Checkpoint(name, pinned or revision)
    is_hub_id = re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name) and not name.startswith("outputs/")
    if isinstance(path, Path) or not is_hub_id:
        raise UserError(f"The model folder '{text}' does not exist.")
    if at and not pinned:
        raise UserError(f"'{text}' has no revision after its @. Add a branch, tag or commit, or remove the @.")
    if at and revision not in (None, pinned):
        raise UserError(f"'{text}' names the revision '{pinned}', and model.revision is '{revision}'. Give only one.")
    name = model_presets().get(name, name)
    if Path(name).is_dir():
        raise UserError(f"{name} is a folder, and only a model on the Hub has revisions. Remove '@{pinned}'.")
    return Checkpoint(name, pinned or revision)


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
