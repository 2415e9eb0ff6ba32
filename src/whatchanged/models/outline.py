"""A language model without its weights: all that an analysis needs to read and check its inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import transformers
from transformers import CONFIG_MAPPING, PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, MODEL_FOR_MASKED_LM_MAPPING_NAMES

from whatchanged.errors import UserError
from whatchanged.models.families import Family, Objective
from whatchanged.models.inference.chat import ChatFormat
from whatchanged.models.inference.tokenizers import added_around

_LENGTH_KEYS = ("max_position_embeddings", "max_seq_len", "context_length")
_NO_LIMIT = 2**20  # for a model with no positions


def shared_length(one: Sequence[int], other: Sequence[int]) -> int:
    """The number of tokens with which both begin."""
    differing = (at for at, (own, theirs) in enumerate(zip(one, other, strict=False)) if own != theirs)
    return next(differing, min(len(one), len(other)))


@dataclass(frozen=True)
class Delimiters:
    """The special tokens around the text that a model reads."""

    before: tuple[int, ...]
    after: tuple[int, ...]
    start: int  # from which a causal model predicts a text's first token, even if `before` is empty

    @classmethod
    def of(cls, tokenizer: PreTrainedTokenizerBase) -> "Delimiters":
        before, after = added_around(tokenizer)
        declared = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        return cls(before, after, before[0] if before else declared)


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelOutline:
    """A model's tokenizer, config and family, and the ways in which it turns text into tokens.

    If the model also reads images, `config` is that of its text part.
    """

    name: str
    tokenizer: PreTrainedTokenizerBase = field(repr=False)
    config: PreTrainedConfig = field(repr=False)
    objective: Objective
    family: Family | None = field(repr=False)  # its row of the family table, if that has one
    why_no_family: str | None = field(default=None, repr=False)
    reserved_positions: int = field(default=0, repr=False)
    chat: bool = field(default=False, repr=False)  # whether a question goes through the tokenizer's chat template
    borrowed: Delimiters | None = field(default=None, repr=False)  # a baseline's, in place of the tokenizer's own

    @property
    def masked(self) -> bool:
        return self.objective == "masked"

    @property
    def max_length(self) -> int:
        limits = (getattr(self.config, key, None) or 0 for key in _LENGTH_KEYS)
        return next((limit - self.reserved_positions for limit in limits if limit > 0), _NO_LIMIT)

    def require_family(self) -> Family:
        """Its row of the family table, for work that needs to know the model's inside."""
        if self.family is None:
            raise UserError(
                f"The inside of {self.name} is not known: {self.why_no_family}. It can be scored and trained, but has "
                "no mediation, weight swap, projection or targeted training."
            )
        return self.family

    @cached_property
    def delimiters(self) -> Delimiters:
        return self.borrowed or Delimiters.of(self.tokenizer)

    @property
    def start_token(self) -> int:
        """From which a causal model predicts a text's first token."""
        return self.delimiters.start

    @property
    def opening(self) -> tuple[int, ...]:
        """What comes before every prompt: a causal model's start token, if its tokenizer adds one."""
        return () if self.masked else self.delimiters.before

    def encode(self, text: str, *, special_tokens: bool = False) -> list[int]:
        tokens = self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
        return [*self.delimiters.before, *tokens, *self.delimiters.after] if special_tokens else tokens

    def encode_prompt(self, text: str) -> list[int]:
        """The tokens of a text that the model is to continue."""
        return [*self.opening, *self.encode(text)]

    @cached_property
    def chat_format(self) -> ChatFormat | None:
        """None if questions are asked as plain text."""
        return ChatFormat(self.tokenizer, self.name) if self.chat else None

    @property
    def chat_identity(self) -> str | None:
        """Two models that agree in this put a question in the same words."""
        return self.chat_format.identity if self.chat_format else None

    def encode_question(self, text: str, plain_ending: str = "\nAnswer:") -> list[int]:
        """The tokens of a question that the model is to answer: as a user's message, or else as plain text."""
        if not self.chat:
            return self.encode_prompt(text + plain_ending)
        return self.encode_answers(text, ["The", "A", "I"])[0]  # all that replies have in common

    def encode_answers(self, question: str, answers: Sequence[str]) -> tuple[list[int], list[list[int]]]:
        """The tokens of a question, and those of each answer after it.

        In a chat, each answer is tokenised with all that precedes it. So it is spelled as in a finished reply, where
        it may share a token with the template's last space.
        """
        if self.chat_format is None:
            return self.encode_question(question), list(map(self.encode_following, answers))
        before = self.chat_format.before_reply([{"role": "user", "content": question}])
        texts = [before + answer for answer in answers]
        whole = self.tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]
        shared = min(shared_length(whole[0], tokens[:-1]) for tokens in whole)
        return whole[0][:shared], [tokens[shared:] for tokens in whole]

    @cached_property
    def question_start(self) -> int:
        """The number of tokens that come before a question's own: the start token, or the opening of a chat."""
        return shared_length(*map(self.encode_question, ("Who", "1"))) if self.chat else len(self.opening)

    def encode_following(self, text: str) -> list[int]:
        """The tokens of `text` after a word and a space: for GPT-2, " he" is not "he"."""
        return self.encode(f"The {text}")[len(self.encode("The")) :]

    def require_fits(self, tokens: Sequence[int], what: str) -> None:
        if len(tokens) > self.max_length:
            raise UserError(
                f"{what} has {len(tokens)} tokens, and {self.name} takes at most {self.max_length}. Shorten it."
            )


_CLASS_NAMES: dict[Objective, Mapping[str, Any]] = {
    "masked": MODEL_FOR_MASKED_LM_MAPPING_NAMES,
    "causal": MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
}
_ONLY = "Only masked and causal language models can be scored."


def objective_of(config: Mapping[str, Any], source: str) -> Objective:
    """From the content of a config.json. A model that is neither masked nor causal is refused."""
    if (kind := str(config.get("model_type"))) not in CONFIG_MAPPING:
        if config.get("auto_map"):
            raise UserError(
                f"{source} needs code of its own, which is never run. Use a copy in a format that transformers has."
            )
        raise UserError(
            f"{source} is of the model family '{kind}', which transformers {transformers.__version__} does not have."
        )
    if config.get("is_encoder_decoder", getattr(CONFIG_MAPPING[kind], "is_encoder_decoder", False)):
        raise UserError(f"{source} is an encoder-decoder ('{kind}'). {_ONLY}")
    if not (possible := [objective for objective, names in _CLASS_NAMES.items() if kind in names]):
        raise UserError(f"{source} is of the model family '{kind}', which has no language-model head. {_ONLY}")
    saved = [
        objective for objective in possible if _CLASS_NAMES[objective][kind] in (config.get("architectures") or ())
    ]
    if len(saved) == 1:
        return saved[0]
    return possible[-1] if config.get("is_decoder") or config.get("causal") else possible[0]


def objective_in_memory(model: PreTrainedModel, name: str) -> Objective:
    """From a model's class, which must be one with a language-model head."""
    classes, kind = [each.__name__ for each in type(model).__mro__], model.config.model_type
    if kind not in CONFIG_MAPPING and model.can_generate():  # a class of the user's own
        return "causal"
    objective = objective_of(model.config.to_dict() | {"architectures": classes}, name)
    if _CLASS_NAMES[objective][kind] not in classes and model.get_output_embeddings() is None:
        auto_class = "AutoModelForMaskedLM" if objective == "masked" else "AutoModelForCausalLM"
        raise UserError(
            f"{name} is a {type(model).__name__}, which has no {objective} language-model head. "
            f"Use a checkpoint that was saved with one, and load it with {auto_class}."
        )
    if objective == "masked" and getattr(model.config, "is_decoder", False):
        raise UserError(
            f"{name} has a masked language-model head, but its config says is_decoder. Correct one of them."
        )
    return objective
