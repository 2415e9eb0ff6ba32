"""A language model without its weights: all that an analysis needs to read and check its inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from jinja2 import TemplateError
from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from whatchanged.errors import UserError, first_line
from whatchanged.models.families import Family, Objective
from whatchanged.models.tokenizer_fit import added_around

_LENGTH_KEYS = ("max_position_embeddings", "max_seq_len", "context_length")
_NO_LIMIT = 2**20  # for a model with no positions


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

    def encode_question(self, text: str, plain_ending: str = "\nAnswer:") -> list[int]:
        """The tokens of a question that the model is to answer: as a user's message, or else as plain text."""
        if not self.chat:
            return self.encode_prompt(text + plain_ending)
        return self.encode(self._as_message(text))  # a template writes its own start token

    def encode_reply(self, text: str) -> list[int]:
        """The tokens of `text` as the start of a reply in a chat.

        Some tokenizers put a space before any text, which a reply on a new line does not have.
        """
        if not self._as_message("Who?").endswith("\n"):
            return self.encode(text)
        return self.encode(f"\n{text}")[len(self.encode("\n")) :]

    def _as_message(self, text: str) -> str:
        messages = [{"role": "user", "content": text}]
        try:
            return self.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        except (TemplateError, TypeError, ValueError) as error:
            raise UserError(
                f"The chat template of {self.name} fails on a question ({first_line(error)}). Use model.chat=false."
            ) from error

    def encode_following(self, text: str) -> list[int]:
        """The tokens of `text` after a word and a space: for GPT-2, " he" is not "he"."""
        return self.encode(f"The {text}")[len(self.encode("The")) :]

    def require_fits(self, tokens: Sequence[int], what: str) -> None:
        if len(tokens) > self.max_length:
            raise UserError(
                f"{what} has {len(tokens)} tokens, and {self.name} takes at most {self.max_length}. Shorten it."
            )
