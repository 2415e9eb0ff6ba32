"""A Hugging Face language model without its weights, and how it turns a text or a chat into tokens."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np
import transformers
from transformers import CONFIG_MAPPING, PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, MODEL_FOR_MASKED_LM_MAPPING_NAMES

from whatchanged.errors import UserError
from whatchanged.models.families import Family, Objective
from whatchanged.models.inference.chat import ChatFormat
from whatchanged.models.inference.tokenizers import added_around, digest_of_rules
from whatchanged.models.model import Ability, Chat, Message, Model, Prompt
from whatchanged.models.prefix_trees import Tokens, shared_length
from whatchanged.models.scoring import Query, continuation_query, text_query

_LENGTH_KEYS = ("max_position_embeddings", "max_seq_len", "context_length")
_NO_LIMIT = 2**20  # for a model with no positions
_TAIL, _OVERLAP = 64, 3  # in characters and in tokens
_PLACEHOLDER = -1  # for a token of a prompt's text

Precision = Literal["float32", "bfloat16"]
Cut = tuple[Tokens, tuple[Tokens, ...]]  # the tokens of a prompt's text, and those of each continuation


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


@dataclass(frozen=True)
class Fan:
    """The queries for a prompt's continuations, one for each sequence. Prompts that differ only in text share it."""

    parts: list[tuple[Tokens, Tokens, Tokens, Tokens]]  # the tokens before the text and after it, positions, targets
    order: np.ndarray  # from the answers to the continuations' tokens
    cuts: list[slice]

    @classmethod
    def of(cls, continuations: Sequence[Sequence[Query]]) -> "Fan":
        """From each continuation's queries, which have placeholders for the text."""
        reads, count = defaultdict(list), 0
        for query in (query for queries in continuations for query in queries):
            for position, target in zip(query.positions, query.targets, strict=True):
                reads[query.tokens].append((position, target, count := count + 1))
        parts = []
        places: list[int] = []
        for tokens, own in reads.items():
            positions, targets, numbers = zip(*own, strict=True)
            start = tokens.index(_PLACEHOLDER) if (length := tokens.count(_PLACEHOLDER)) else 0
            parts.append((tokens[:start], tokens[start + length :], positions, targets))
            places += numbers
        ends = accumulate((sum(len(query.targets) for query in queries) for queries in continuations), initial=0)
        return cls(parts, np.argsort(places), [slice(*pair) for pair in pairwise(ends)])

    def queries(self, text: Tokens) -> list[Query]:
        return [Query(before + text + after, positions, targets) for before, after, positions, targets in self.parts]

    def scores(self, answers: Sequence[np.ndarray]) -> list[np.ndarray]:
        """For each continuation, from the answers to the `queries`."""
        values = np.concatenate(answers)[self.order]
        return [values[cut] for cut in self.cuts]


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelOutline(Model):
    """A model's tokenizer, config and family. If the model also reads images, `config` is that of its text part."""

    tokenizer: PreTrainedTokenizerBase = field(repr=False)
    config: PreTrainedConfig = field(repr=False)
    objective: Objective
    family: Family | None = field(repr=False)  # its row of the family table, if that has one
    why_no_family: str | None = field(default=None, repr=False)
    reserved_positions: int = field(default=0, repr=False)
    borrowed: Delimiters | None = field(default=None, repr=False)  # a baseline's, in place of the tokenizer's own
    precision: Precision = field(default="float32", repr=False)  # of the products by which text is scored
    in_parts: bool = field(default=False, repr=False)  # whether it has an unmerged adapter, or spans devices
    # The shape of each weight, without the axis that has a row for each token.
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict, repr=False)

    @property
    def offers(self) -> Sequence[Ability]:
        return "probabilities", "answers", "generation", "hidden", "tokens", *(() if self.in_parts else ("anatomy",))

    @property
    def outline(self) -> "ModelOutline":
        return self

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

    @property
    def special_tokens(self) -> Sequence[str]:
        return self.tokenizer.all_special_tokens

    @cached_property
    def vocabulary(self) -> dict[int, str]:
        return {number: token for token, number in self.tokenizer.get_vocab().items()}

    @cached_property
    def reading_rules(self) -> tuple[object, ...]:
        """All that decides the tokens which the model is given for a text or a chat."""
        return digest_of_rules(self.tokenizer), self.delimiters, self.max_length, self.chat_identity

    @cached_property
    def chat_format(self) -> ChatFormat:
        return ChatFormat(self.tokenizer, self.name)

    @property
    def chat_identity(self) -> str | None:
        return self.chat_format.identity if self.chat else None

    def encode(self, text: str, *, special_tokens: bool = False) -> list[int]:
        return self.encode_all([text], special_tokens=special_tokens)[0]

    def encode_all(self, texts: Sequence[str], *, special_tokens: bool = False) -> list[list[int]]:
        encoded = self.tokenizer(list(texts), add_special_tokens=False, verbose=False)["input_ids"] if texts else []
        before, after = (self.delimiters.before, self.delimiters.after) if special_tokens else ((), ())
        return [[*before, *tokens, *after] for tokens in encoded]

    def encode_prompt(self, text: str) -> list[int]:
        """The tokens of a text that the model is to continue."""
        return [*self.opening, *self.encode(text)]

    def encode_following(self, text: str) -> list[int]:
        """The tokens of `text` after a word and a space: for GPT-2, " he" is not "he"."""
        whole, word = self.encode_all([f"The {text}", "The"])
        return whole[len(word) :]

    def encode_question(self, text: str, plain_ending: str = "\nAnswer:") -> list[int]:
        """The tokens of a question that the model is to answer: as a user's message, or else as plain text."""
        return self.encode_to_continue((Message("user", text),) if self.chat else text + plain_ending)

    def encode_to_continue(self, text: str | Chat) -> list[int]:
        """The tokens after which the model writes. For a chat, they are those that all replies have in common."""
        if isinstance(text, str):
            return self.encode_prompt(text)
        if text[-1].role == "assistant":
            return self.encode(self._rendered(text))
        return list(self._joined(self._rendered(text), ("The", "A", "I"))[0])

    def own_text_at(self, text: str | Chat) -> int:
        """The number of tokens before the prompt's own words: a start token, or all before the user's last message."""
        if isinstance(text, str):
            return len(self.opening)
        last = max((at for at, message in enumerate(text) if message.role == "user"), default=0)
        earlier = text[:last]
        if earlier not in self._opening_lengths:
            probes = (self.encode_to_continue((*earlier, Message("user", each))) for each in ("Who", "1"))
            self._opening_lengths[earlier] = shared_length(*probes)
        return self._opening_lengths[earlier]

    @cached_property
    def _opening_lengths(self) -> dict[Chat, int]:
        """What `own_text_at` found, by the messages before the user's last. Many prompts have the same ones."""
        return {}

    def require_fits(self, tokens: Sequence[int], what: str) -> None:
        if len(tokens) > self.max_length:
            raise UserError(
                f"{what} has {len(tokens)} tokens, and {self.name} takes at most {self.max_length}. Shorten it."
            )

    def require_embeddable(self, texts: Sequence[str], what: str) -> None:
        self.require_fits(max(self.encode_all(texts, special_tokens=True), key=len, default=[]), what)

    def knows(self, text: str) -> bool:
        return self.tokenizer.unk_token_id not in self.encode(text)

    def is_one_token(self, word: str) -> bool:
        tokens = self.encode_following(word)
        return len(tokens) == 1 and tokens[0] != self.tokenizer.unk_token_id

    def token_counts(self, texts: Sequence[str]) -> list[int]:
        return list(map(len, self.encode_all(texts)))

    def tells_apart(self, words: Sequence[str]) -> bool:
        return len({tuple(self.encode_following(word)) for word in words} - {()}) == len(words)

    def checked(self, prompt: Prompt, what: str, new_tokens: int = 0) -> Prompt:
        if prompt.continuations:
            prompt = replace(prompt)
            object.__setattr__(prompt, "encoded", self.encoded(prompt, what))
        elif not (tokens := self.encode_to_continue(prompt.text)):
            raise UserError(f"{what} has no token for {self.name}. Remove it.")
        elif len(tokens) + new_tokens > self.max_length:
            raise UserError(
                f"{what} has {len(tokens)} tokens, and {self.name} takes at most {self.max_length} with its "
                f"continuation. Shorten it, or lower max_new_tokens from {new_tokens}."
            )
        return prompt

    def encoded(self, prompt: Prompt, what: str = "A prompt") -> tuple[Fan, Tokens]:
        """The fan of a prompt's continuations, and the tokens of its text."""
        text, continuations = self._cut(prompt)
        key = len(text), continuations, isinstance(prompt.text, str), prompt.ending, prompt.start, prompt.masking
        if (fan := self._fans.get(key)) is None:
            fan = self._fans[key] = Fan.of(self._queries(prompt, ((_PLACEHOLDER,) * len(text), continuations), what))
        return fan, text

    @cached_property
    def _fans(self) -> dict[object, Fan]:
        return {}

    def queries(self, prompt: Prompt, what: str = "A prompt") -> list[list[Query]]:
        """For each continuation, the queries whose answers are the log-probabilities of its tokens."""
        return self._queries(prompt, self._cut(prompt), what)

    def _queries(self, prompt: Prompt, cut: Cut, what: str) -> list[list[Query]]:
        before, continuations = cut
        if not all(continuations):
            raise UserError(f"{what} has a word with no token for {self.name}.")
        build = self._masked_queries if self.masked else self._causal_queries
        found = [[query for query in build(prompt, before, tokens) if query.targets] for tokens in continuations]
        if not all(found):
            raise UserError(f"{what} is a single token, which {self.name} cannot predict from nothing.")
        self.require_fits(max((query.tokens for queries in found for query in queries), key=len, default=()), what)
        return found

    def _cut(self, prompt: Prompt) -> Cut:
        """The text has no start token but a chat's own."""
        text, continuations = prompt.text, tuple(prompt.continuations)
        if not isinstance(text, str):
            return self._joined(self._rendered(text), continuations)
        spaced = tuple([text.endswith(" ") or bool(text and each.startswith(" ")) for each in continuations])
        if text and not self.masked and not all(spaced):
            return self._joined(text, continuations)
        before = self.encode(text.rstrip(None if self.masked else " ")) if text else []
        return tuple(before), tuple(map(self._part, continuations, spaced))

    @cached_property
    def _part(self) -> Callable[[str, bool], Tokens]:
        """The tokens of a continuation or an ending, after a space or not. Many prompts have the same ones."""
        outline = replace(self.outline)  # a copy, or the cache would keep a model's weights alive
        return cache(
            lambda text, spaced: tuple(
                outline.encode_following(text.removeprefix(" ")) if spaced else outline.encode(text)
            )
        )

    def _joined(self, text: str, continuations: tuple[str, ...]) -> Cut:
        """Each continuation is tokenised with all that precedes it, as it may share a token with the text's end.

        Many texts end alike. That end stands for a whole text if both give the same tokens around the join.
        """
        if len(text) > _TAIL and continuations:
            if (key := (text[-_TAIL:], continuations)) not in self._tails:
                self._tails[key] = self._joined(*key)
            (tail, endings), whole = self._tails[key], tuple(self.encode(text + continuations[0]))
            around = tail[-_OVERLAP:] + endings[0]
            if len(tail) > _OVERLAP and whole[-len(around) :] == around:
                return whole[: len(whole) - len(endings[0])], endings
        initials = {each[:1] for each in continuations}
        other = [] if len(initials) > 1 else ["I" if initials == {"A"} else "A"]  # it shows where the text ends
        texts = list(map(tuple, self.encode_all([text + each for each in (*continuations, *other)])))
        shared = min(shared_length(texts[0], tokens[:-1]) for tokens in texts)
        return texts[0][:shared], tuple(tokens[shared:] for tokens in texts[: len(continuations)])

    @cached_property
    def _tails(self) -> dict[tuple[str, tuple[str, ...]], Cut]:
        return {}

    def _rendered(self, chat: Chat) -> str:
        asked, begun = (chat[:-1], chat[-1].content) if chat[-1].role == "assistant" else (chat, "")
        return self.chat_format.before_reply([message._asdict() for message in asked]) + begun

    def _causal_queries(self, prompt: Prompt, before: Tokens, tokens: Tokens) -> list[Query]:
        if not isinstance(prompt.text, str):
            return [continuation_query(before, tokens)]
        opening = self.opening or ([self.start_token] if prompt.start == "always" and self.takes_start_token else [])
        if before:
            return [continuation_query([*opening, *before], tokens)]
        first = [continuation_query([self.start_token], tokens[:1])] if prompt.start == "first" and not opening else []
        return [*first, text_query(opening, tokens)]

    def _masked_queries(self, prompt: Prompt, before: Tokens, tokens: Tokens) -> list[Query]:
        tokenizer, after = self.tokenizer, []
        if prompt.masking != "bare":
            before = (tokenizer.cls_token_id, *before)
            ending = prompt.ending or ""
            after = [*self._part(ending, ending.startswith(" ")), tokenizer.sep_token_id]
        masks = [tokenizer.mask_token_id] * (len(tokens) if prompt.masking == "all" else 1)
        return [
            Query((*before, *tokens[:at], *masks[: len(tokens) - at], *after), (len(before) + at,), (token,))
            for at, token in enumerate(tokens)
        ]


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
