"""A language model without its weights: all that an analysis needs to read and check its inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from whatchanged.errors import UserError
from whatchanged.models.families import Family
from whatchanged.models.tokenizer_fit import added_around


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
    """A model's tokenizer, config and family, and the ways in which it turns text into tokens."""

    name: str
    tokenizer: PreTrainedTokenizerBase = field(repr=False)
    config: PreTrainedConfig = field(repr=False)
    family: Family = field(repr=False)
    borrowed: Delimiters | None = field(default=None, repr=False)  # a baseline's, in place of the tokenizer's own

    @property
    def masked(self) -> bool:
        return self.family.objective == "masked"

    @property
    def max_length(self) -> int:
        return self.config.max_position_embeddings - self.family.reserved_positions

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

    def encode_following(self, text: str) -> list[int]:
        """The tokens of `text` after a word and a space: for GPT-2, " he" is not "he"."""
        return self.encode(f"The {text}")[len(self.encode("The")) :]

    def require_fits(self, tokens: Sequence[int], what: str) -> None:
        if len(tokens) > self.max_length:
            raise UserError(
                f"{what} has {len(tokens)} tokens, and {self.name} takes at most {self.max_length}. Shorten it."
            )
