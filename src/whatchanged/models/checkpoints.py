"""Finding and opening a Hugging Face checkpoint: a short name, a Hub id, a folder, an adapter or a run."""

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
from transformers import AutoModelForSequenceClassification, PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import cached_file
from transformers.utils import logging as transformers_logging

from whatchanged.config import model_presets
from whatchanged.data.network import LOGIN_ADVICE, causes
from whatchanged.errors import UserError, first_line, suggest
from whatchanged.models.adapters import ADAPTER_CONFIG, class_trained_in, merge_adapter, read_adapter_config
from whatchanged.models.edit_files import APART, CONFIG_KEY, EDITS_FILE, VARIANT, restore_edits
from whatchanged.models.series import has_own_weights, is_numbered, numbered_in
from whatchanged.models.tokenizer_fit import TOKENIZER_FILES, open_tokenizer
from whatchanged.models.unused import require_all_tensors_used, unread_files
from whatchanged.results import is_run, read_results
from whatchanged.results.history import History, read_history, require_intact_model

# Hub kernels are code. Transformers fetches them on a GPU by default, and wherever a config names one.
_NO_FETCHED_CODE = {"trust_remote_code": False, "use_kernels": False, "attn_implementation": None}


@dataclass(frozen=True)
class Opened:
    """`missing` are the weights that the checkpoint lacks. `notes` name what was applied, guessed or left unread."""

    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    missing: list[str]
    notes: list[str]


@dataclass(frozen=True)
class Checkpoint:
    source: str  # a folder or a Hub id
    revision: str | None
    lender: "Checkpoint | None" = field(default=None, compare=False)  # of a tokenizer, if it can find none

    @property
    def name(self) -> str:
        """As `find_checkpoint` takes it."""
        return f"{self.source}@{self.revision}" if self.revision else self.source

    @cached_property
    def config(self) -> dict[str, Any]:
        if self.base:
            return self.base.config
        require_intact_model(Path(self.source), "config.json")
        with self._reading():
            config, _ = PreTrainedConfig.get_config_dict(self.source, revision=self.revision)
            if not config:
                raise OSError("it has no config.json.")
        return config

    @cached_property
    def adapter(self) -> dict[str, Any] | None:
        """The config of its PEFT adapter, if it has one."""
        with self._reading():
            return read_adapter_config(self.source, self.revision)

    @cached_property
    def base(self) -> "Checkpoint | None":
        """The model that its adapter names. As in `pipeline`, a folder with a model of its own has none."""
        if self.adapter is None or has_own_weights(Path(self.source)):
            return None
        named = self.adapter.get("base_model_name_or_path")
        try:
            if not named:
                raise UserError("It names none.")
            base = find_checkpoint(named, self.adapter.get("revision"))
            if base.adapter and not has_own_weights(Path(base.source)):
                raise UserError(f"'{named}' is itself an adapter.")
            _ = base.config
        except UserError as error:
            raise UserError(
                f"{self.source} is an adapter, and its base model cannot be used. {error}\n"
                f"Correct base_model_name_or_path in its {ADAPTER_CONFIG}."
            ) from error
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
        if Path(self.source).is_dir():
            return None
        file = ADAPTER_CONFIG if self.adapter else "config.json"
        cached = try_to_load_from_cache(self.source, file, revision=self.revision)
        return Path(cached).parent.name if isinstance(cached, str) else self.revision

    def saved_as(self, pattern: str) -> str | None:
        """The name of the class that it was saved from, if that matches."""
        of_adapter = self.adapter and class_trained_in(self.adapter)
        names = [of_adapter] if of_adapter else self.config.get("architectures") or []
        return next((name for name in names if re.search(pattern, name)), None)

    def open(self, auto_class: Any, dtype: str = "float32") -> Opened:
        """The model, with its adapter merged in. No code is fetched, and none of its own runs."""
        owner = self._tokenizer_owner() if self.base else None
        if self.base:
            opened = replace(self.base, lender=None if owner else self.lender).open(auto_class, dtype)
        else:
            opened = self._open_weights(auto_class, dtype)
        model, tokenizer, missing, notes = opened.model, opened.tokenizer, opened.missing, opened.notes
        if self.adapter:
            with self._reading():
                if owner:
                    tokenizer, more = self._open_tokenizer(owner)
                    notes = [*notes, *more]
                extends = owner and opened.tokenizer.get_vocab().items() <= tokenizer.get_vocab().items()
                tokens = len(tokenizer) if extends else 0
                model, supplied, more = merge_adapter(model, self.source, self.revision, tokens)
            missing = [name for name in missing if name not in supplied]
            below = self.base.name if self.base else "the weights beside it"
            notes = [*notes, f"The {self.adapter['peft_type']} adapter of {self.name} is merged into {below}.", *more]
        unread = unread_files(Path(self.source), weights=not self.base, adapter=bool(self.adapter))
        return Opened(model, tokenizer, missing, [*notes, *unread])

    def _open_weights(self, auto_class: Any, dtype: str) -> Opened:
        require_intact_model(Path(self.source))
        if self.config.get("quantization_config"):
            raise UserError(f"{self.source} is quantised, and scoring is in float32. Save it dequantised.")
        edits = self.config.get(CONFIG_KEY)
        options = {"dtype": dtype, "weights_only": True, "variant": VARIANT if edits == APART else None}
        if self.adapter:  # transformers would apply it too, and then not report on the weights beneath it
            options["adapter_kwargs"] = {"subfolder": "no adapter is here"}
        with self._reading():
            may_borrow = self.lender or is_numbered(Path(self.source))
            owner = (self._tokenizer_owner() or self._lent_tokenizer()) if may_borrow else None
            tokenizer, notes = self._open_tokenizer(owner or self)
            model, report = auto_class.from_pretrained(
                self.source, revision=self.revision, output_loading_info=True, **options, **_NO_FETCHED_CODE
            )
            vars(model.config).pop(CONFIG_KEY, None)
            if edits == APART or (edits and auto_class is not AutoModelForSequenceClassification):
                restore_edits(model, cached_file(self.source, EDITS_FILE, revision=self.revision))
        has_language_head = model.get_output_embeddings() is not None
        require_all_tensors_used(self.source, report["unexpected_keys"], has_language_head=has_language_head)
        if dtype == "bfloat16" and self.config.get("dtype", self.config.get("torch_dtype")) != dtype:
            notes.append(f"The weights of {self.source} are rounded to bfloat16, which can hide a small change.")
        if self.config.get("auto_map"):
            notes.append(f"{self.source} has code of its own, which is not run. It is read as {type(model).__name__}.")
        return Opened(model, tokenizer, sorted(report["missing_keys"]), notes)

    def _tokenizer_owner(self) -> "Checkpoint | None":
        """Itself, if it has tokenizer files. The `Trainer` often saves them only beside its checkpoints."""
        folder = Path(self.source)
        places = [self, Checkpoint(str(folder.parent), None)] if is_numbered(folder) else [self]
        return next((place for place in places if any(map(place._has, TOKENIZER_FILES))), None)

    def _lent_tokenizer(self) -> "Checkpoint | None":
        lenders = filter(None, [self.lender, self.lender.base] if self.lender else [])
        return next(filter(None, (lender._tokenizer_owner() for lender in lenders)), None)

    def _open_tokenizer(self, owner: "Checkpoint") -> tuple[PreTrainedTokenizerBase, list[str]]:
        tokenizer, notes = open_tokenizer(owner.source, owner.revision)
        if owner is not self:
            notes.append(f"{self.source} has no tokenizer files, so it is read with the tokenizer of {owner.name}.")
        return tokenizer, notes

    def _has(self, file: str) -> bool:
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
    def _reading(self) -> Iterator[None]:
        try:
            with quiet_transformers():
                yield
        except Exception as error:  # the Hub client, safetensors and pickle each raise their own kinds
            reason = first_line(error).rstrip(".")
            raise UserError(f"Could not load the model '{self.source}': {reason}.{self._mend(error)}") from error

    def _mend(self, error: Exception) -> str:
        if Path(self.source).is_dir():
            return ""
        if any(isinstance(cause, GatedRepoError) for cause in causes(error)):
            return f"\nIt is gated. {LOGIN_ADVICE}"
        mend = "\nNo folder has that name, so it was taken for a Hub id. Check the name and the network."
        # A mistyped folder, such as "cured/modle", has the form of a Hub id.
        folders = [str(each) for each in Path(self.source).parent.glob("*/")]
        if close := get_close_matches(self.source, folders, n=1, cutoff=0.8):
            return f"{mend} Did you mean the folder '{close[0]}'?"
        if "/" not in self.source:
            return f"{mend} {suggest(self.source, model_presets())}"
        if any(isinstance(cause, RepositoryNotFoundError) for cause in causes(error)):
            return f"{mend}\nIt may be private. {LOGIN_ADVICE}"
        return mend


def find_checkpoint(path: str | Path, revision: str | None = None) -> Checkpoint:
    """A Hub id or a short name may end in `@REVISION`. What exists on disk is taken as it is written."""
    text, folder = str(path), Path(path).expanduser()
    # A run's own model comes first, as its folder may be a project's, with another config.json.
    for candidate in (folder / "model", folder) if read_history(folder / "model") else (folder, folder / "model"):
        if (candidate / "config.json").is_file() or (candidate / ADAPTER_CONFIG).is_file():
            return Checkpoint(str(candidate.resolve()), None)
    if is_run(folder):
        run = read_results(folder)
        if run.run.command == "train":
            raise UserError(f"The run {folder} has lost its model/ folder. Restore it, or train again.")
        scored = run.provenance["model"]
        return find_checkpoint(scored["path"], scored["revision"])
    if isinstance(path, str) and text in model_presets():  # after folders: a run may be called "gpt2"
        return Checkpoint(model_presets()[text], revision)
    if numbered := numbered_in(folder):
        raise UserError(f"{folder} holds checkpoints, and no model of its own. Name one, as in {numbered[-1].folder}.")
    if folder.is_dir():
        raise UserError(f"{folder} holds no config.json and no model/ folder. Name one model's or one run's folder.")
    if folder.exists():
        raise UserError(f"{folder} is a file. Name the folder that holds the model's config.json.")
    name, at, pinned = text.partition("@")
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
