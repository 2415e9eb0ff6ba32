"""How far two checkpoints can be compared: by their benchmarks, or also part by part."""

from dataclasses import dataclass, replace
from functools import cached_property

from whatchanged.errors import UserError
from whatchanged.models.inference.tokenizers import rules_of
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.outline import ModelOutline
from whatchanged.results.checksums import digest

_SIZES = {"model_type": "family", "num_hidden_layers": "layers", "hidden_size": "width", "num_attention_heads": "heads"}


@dataclass(frozen=True, eq=False)
class Side:
    """What a comparison needs to know of a model while its weights are not in memory."""

    outline: ModelOutline
    shapes: dict[str, tuple[int, ...]]  # of the weights, without the axis that has a row for each token

    @classmethod
    def of(cls, model: LanguageModel) -> "Side":
        rows = len(model.model.get_input_embeddings().weight)
        weights = model.model.named_parameters(remove_duplicate=False)
        return cls(model.outline, {name: tuple(each.shape[each.shape[:1] == (rows,) :]) for name, each in weights})

    @cached_property
    def rules(self) -> str:
        return digest(rules_of(self.outline.tokenizer))

    @cached_property
    def vocabulary(self) -> dict[int, str]:
        return {number: token for token, number in self.outline.tokenizer.get_vocab().items()}


def _reading_rules(side: Side, outline: ModelOutline) -> tuple[object, ...]:
    return side.rules, outline.delimiters, outline.max_length, outline.chat_identity


@dataclass(frozen=True, eq=False)
class Pairing:
    """A model and its baseline. A masked model and a causal one are refused, as no score means the same for both."""

    model: Side
    baseline: Side

    def __post_init__(self) -> None:
        model, baseline = self.model.outline, self.baseline.outline
        if model.masked != baseline.masked:
            kinds = ["masked" if side.masked else "causal" for side in (model, baseline)]
            raise UserError(
                f"{model.name} cannot be compared with the baseline {baseline.name}: one is {kinds[0]} and the other "
                f"{kinds[1]}, so their scores mean different things. Score each alone with `evaluate`."
            )

    @cached_property
    def outline(self) -> ModelOutline:
        """The model's, with the baseline's start token. Another start token alone can flip a tenth of CrowS-Pairs."""
        model, lent = self.model.outline, self.baseline.outline.delimiters
        if model.masked or model.delimiters == lent or not self.share_a_vocabulary:
            return model
        numbers = (*lent.before, *lent.after, lent.start)
        known = all(self.model.vocabulary.get(number) == self.baseline.vocabulary.get(number) for number in numbers)
        return replace(model, borrowed=lent) if known else model

    def reading(self, model: LanguageModel) -> LanguageModel:
        """The loaded model, reading as `outline` does."""
        if self.outline is self.model.outline:
            return model
        start = self.baseline.vocabulary.get(self.outline.start_token)
        note = (
            "The two tokenizers start or end a text differently. "
            f"Both models read it as the baseline does, from {start}."
        )
        return replace(model, borrowed=self.outline.borrowed, notes=(*model.notes, note))

    @cached_property
    def read_alike(self) -> bool:
        """Whether every text is the same tokens for both. If not, each benchmark is told of the other model."""
        return self.reading_rules == _reading_rules(self.baseline, self.baseline.outline)

    @property
    def reading_rules(self) -> tuple[object, ...]:
        """All that decides the tokens which the model is given for a text or a question."""
        return _reading_rules(self.model, self.outline)

    @cached_property
    def share_a_vocabulary(self) -> bool:
        """Whether the vocabularies are one, apart from tokens that were added to either."""
        added = {
            number for side in (self.model, self.baseline) for number in side.outline.tokenizer.added_tokens_decoder
        }
        differing = self.model.vocabulary.items() ^ self.baseline.vocabulary.items()
        return all(number in added for number, _ in differing)

    @cached_property
    def mismatch(self) -> str | None:
        """Why their neurons, heads and weights do not correspond, if they do not."""
        configs = [side.outline.config.get_text_config() for side in (self.model, self.baseline)]
        for field, name in _SIZES.items():
            one, other = (getattr(config, field, None) for config in configs)
            if one != other:
                return f"they differ in {name} ({one} and {other})"
        if not self.share_a_vocabulary:
            return "their vocabularies differ"
        own, theirs = self.model.shapes, self.baseline.shapes
        # A model in memory may have parts that no analysis uses, such as BERT's pooler.
        if odd := next((name for name in own if theirs.get(name, own[name]) != own[name]), None):
            return f"the weight {odd} has the shapes {own[odd]} and {theirs[odd]}"
        return None
