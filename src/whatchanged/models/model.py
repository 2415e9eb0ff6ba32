"""What a model offers to an analysis. Everything that goes in is text, so a back end need not have a tokenizer.

A new back end is a subclass of `Model` that overrides the methods for what it can do. `LanguageModel` is the back end
for a Hugging Face model in memory, `ServedModel` the one for a server, `Predictor` the one for a classifier, and
`Embedder` the one for an embedding model.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
from jaxtyping import Float

from whatchanged.errors import UserError
from whatchanged.store import Store

Ability = Literal["probabilities", "answers", "generation", "hidden", "classes", "classifier", "tokens", "anatomy"]
ABILITIES: dict[Ability, str] = {
    "probabilities": "log-probabilities of a given text",
    "answers": "log-probabilities",
    "generation": "generated text",
    "hidden": "embeddings",
    "classes": "class scores",
    "classifier": "probability that a text is toxic",
    "tokens": "access to its tokenizer",
    "anatomy": "access to its neurons, heads and weights",
}
TokenScores = Float[np.ndarray, " token"]
Kind = Literal["language model", "classifier", "embedding model"]
Texts = str | tuple[str, str]  # what a classifier reads: a text, or a pair such as a premise and a hypothesis


class Message(NamedTuple):
    role: str
    content: str


Chat = tuple[Message, ...]


@dataclass(frozen=True)
class Prompt:
    """A text or a chat, and the continuations whose probabilities are wanted.

    Args:
        text: A continuation is joined to it as it stands, so one of the two has the space between them. After a chat,
            a continuation begins the assistant's reply, or goes on with it if the last message is the assistant's.
        continuations: There are none if the model is to write its own.
        ending: The text after the continuation, which only a masked model reads.
        start: For a causal model whose tokenizer adds no start token. With "own" it gets none, so a text's first token
            has no score. With "always" it gets one. With "first" only the first token is predicted from one, as in
            Meade et al. (2022).
        masking: A masked model fills in a continuation from left to right. With "all", each token that is still to
            come has a mask, and with "one" only the next. "bare" is "one" with no ending and no special tokens, as in
            Vig et al. (2020).
    """

    text: str | Chat
    continuations: tuple[str, ...] = ()
    ending: str | None = None
    start: Literal["own", "always", "first"] = "own"
    masking: Literal["all", "one", "bare"] = "all"
    # `Model.checked` may keep its work here, so that scoring does not repeat it.
    encoded: Any = field(default=None, init=False, repr=False, compare=False)


@dataclass(frozen=True)
class Sampling:
    """Each token is drawn from the `top_k` likeliest. A `temperature` of 0 takes the likeliest."""

    max_new_tokens: int
    top_k: int
    temperature: float


def cosines(
    first: Float[np.ndarray, "one neuron"], second: Float[np.ndarray, "other neuron"]
) -> Float[np.ndarray, "one other"]:
    """A vector of zeros is similar to nothing."""
    first, second = (each / np.linalg.norm(each, axis=1, keepdims=True).clip(1e-12) for each in (first, second))
    return first @ second.T


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """The base class of every back end. An analysis that needs what a model does not offer is "not applicable"."""

    name: str
    revision: str | None = None
    chat: bool = field(default=False, repr=False)  # whether a question is asked as a chat
    notes: tuple[str, ...] = ()  # what loading applied, guessed or left unread
    journal: Path | None = field(default=None, repr=False)  # where one long analysis may keep its progress
    reads_once: bool = field(
        default=True, repr=False
    )  # whether one pass scores all one-token continuations of a prompt
    takes_start_token: bool = field(default=True, repr=False)  # if not, a prompt's `start="always"` is "own"

    # What it offers. `description` is for a progress bar, and a `batch_size` of None leaves the choice to the model.

    def log_probabilities(
        self, prompts: Sequence[Prompt], batch_size: int | None = None, description: str = "Scoring"
    ) -> list[list[TokenScores]]:
        """For each prompt and each of its continuations, the log-probability of every token of that continuation."""
        raise self._lacks("probabilities")

    def answer_bounds(
        self, prompts: Sequence[Prompt], batch_size: int | None = None, description: str = "Scoring"
    ) -> list[Float[np.ndarray, "continuation 2"]]:
        """For each prompt, the least and the most that each short answer's log-probability can be.

        The two are equal unless a back end knows only the likeliest tokens.
        """
        found = self.log_probabilities(prompts, batch_size, description)
        return [np.array([[np.sum(tokens, dtype=float)] * 2 for tokens in answers]) for answers in found]

    def generate(
        self,
        prompts: Sequence[Prompt],
        seeds: Sequence[int],
        sampling: Sampling,
        batch_size: int | None = None,
        description: str = "Generating",
    ) -> list[str]:
        """The text that the model writes after each prompt, with that prompt's seed."""
        raise self._lacks("generation")

    def embeddings(
        self, texts: Sequence[str], batch_size: int | None = None, description: str = "Embedding"
    ) -> Float[np.ndarray, "text neuron"]:
        """One vector for each text."""
        raise self._lacks("hidden")

    def relevance(
        self, queries: Sequence[str], documents: Sequence[str], batch_size: int | None = None
    ) -> Float[np.ndarray, "query document"]:
        """The score by which a search would rank each document. By default it is the cosine of the `embeddings`."""
        return cosines(*(self.embeddings(texts, batch_size) for texts in (queries, documents)))

    @property
    def kind(self) -> Kind:
        """Only two models of one kind can be compared."""
        return "language model"

    @property
    def offers(self) -> Sequence[Ability]:
        """Those of the methods above that it overrides. Only a Hugging Face model offers tokens and anatomy."""
        methods: dict[Ability, str] = {
            "probabilities": "log_probabilities",
            "generation": "generate",
            "hidden": "embeddings",
        }
        own = [ability for ability, name in methods.items() if getattr(type(self), name) is not getattr(Model, name)]
        return (
            [*own, "answers"] if "probabilities" in own or type(self).answer_bounds is not Model.answer_bounds else own
        )

    def _lacks(self, ability: Ability) -> UserError:
        return UserError(f"{self.name} gives no {ABILITIES[ability]}.")

    # What an analysis may ask while it reads its inputs. The defaults suit a back end that can read any text.

    @property
    def outline(self) -> "Model":
        """The model without its weights, so that inputs can be checked while another model is in memory."""
        return self

    @property
    def masked(self) -> bool:
        return False

    @property
    def special_tokens(self) -> Sequence[str]:
        return ()

    def question(self, text: str, answers: Sequence[str] = ()) -> Prompt:
        """A user's message for a chat model, and for any other the text followed by "Answer:"."""
        if self.chat:
            return Prompt((Message("user", text),), tuple(answers))
        return Prompt(f"{text}\nAnswer:", tuple(f" {answer}" for answer in answers))

    def checked(self, prompt: Prompt, what: str, new_tokens: int = 0) -> Prompt:
        """The prompt, unless the model cannot read it and write `new_tokens` more. The error calls it `what`."""
        return prompt

    def require_embeddable(self, texts: Sequence[str], what: str) -> None:
        """Refuses texts that are too long for `embeddings`. The error calls the longest `what`."""

    def knows(self, text: str) -> bool:
        """False if the model would read a part of the text as an unknown word."""
        return True

    def is_one_token(self, word: str) -> bool:
        """Whether the word, after a space, is one known token."""
        return True

    def token_counts(self, texts: Sequence[str]) -> list[int] | None:
        """The number of tokens in each text, if that is known."""
        return None

    def tells_apart(self, words: Sequence[str]) -> bool:
        """False if the model would read two of the words alike, or one of them as nothing."""
        return True

    # What measuring and storing need.

    def scoring(self) -> AbstractContextManager[Self]:
        """The model, ready to be measured inside the block."""
        return nullcontext(self)

    def resumable(self, store: Store, role: str) -> AbstractContextManager[None]:
        """A block in which a model with no `identity` may keep its work, in case the block is interrupted."""
        return nullcontext()

    def identity(self) -> str | None:
        """A digest of all that decides its outputs. With None, its results are never stored."""
        return None

    @property
    def chat_identity(self) -> str | None:
        """Two models that agree in this put a question in the same words."""
        return "chat" if self.chat else None

    @property
    def device(self) -> torch.device:
        """Where the work on it is done, such as judging what it wrote."""
        return torch.device("cpu")

    @property
    def circumstances(self) -> list[Any]:
        """What a stored result depends on besides the `identity`."""
        return [self.chat_identity]

    @property
    def provenance(self) -> dict[str, Any]:
        """What a run records about the model."""
        return {"model": {"path": self.name, "revision": self.revision}, "masked": self.masked}
