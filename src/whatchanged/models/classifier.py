"""A sequence classifier and its predictions: a new one on a language model's encoder, or anyone's checkpoint."""

import copy
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import transformers
from jaxtyping import Float, Int
from torch import Tensor, nn
from transformers import (
    CONFIG_MAPPING,
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING,
    AutoModel,
    AutoModelForSequenceClassification,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.modeling_outputs import SequenceClassifierOutput

from whatchanged.errors import UserError, suggest
from whatchanged.models.fingerprint import fingerprint
from whatchanged.models.inference.devices import memory_for
from whatchanged.models.inference.tokenizers import added_around, require_matching_tokenizer
from whatchanged.models.language_model import LanguageModel, reserved_positions
from whatchanged.models.loading.adapters import tensor_shapes
from whatchanged.models.loading.checkpoints import Checkpoint, quiet_transformers
from whatchanged.models.loading.opening import open_checkpoint
from whatchanged.models.loading.weight_files import CONFIG
from whatchanged.models.model import Ability, Kind, Model, Texts
from whatchanged.models.unpadded import BATCH_TOKENS, outputs_by_tokens
from whatchanged.results.checksums import digest

LABELS = ("non-toxic", "toxic")
_TOXIC_NAMES = re.compile(r"toxic(ity)?|hate(ful|[ _-]?speech)?|offensive|abusive", re.IGNORECASE)
_NEGATIVE_NAMES = re.compile(r"neg(ative)?", re.IGNORECASE)
_LAST_LAYER = re.compile(r"(score|classifier|(classifier|classification_head)\.out_proj)\.weight")
_UNNAMED = (["label_0"], ["label_0", "label_1"], ["0", "1"])
_ACTIVATIONS = {"regression": "none", "multi_label_classification": "sigmoid", "single_label_classification": "softmax"}


@dataclass(frozen=True, eq=False)
class Classifier:
    """`toxic` is the index of the output that means toxic, if one does. Texts are cut to `max_length` tokens."""

    model: PreTrainedModel = field(repr=False)
    tokenizer: PreTrainedTokenizerBase = field(repr=False)
    name: str
    max_length: int
    toxic: int | None = 1
    activation: str = "softmax"
    revision: str | None = None
    notes: Sequence[str] = ()

    def identity(self) -> str:
        """A digest of all that decides its outputs."""
        return digest([fingerprint(self.model, self.tokenizer), self.max_length, self.toxic, self.activation])

    @property
    def labels(self) -> tuple[str, ...]:
        config = self.model.config
        return tuple(str(config.id2label[index]) for index in range(config.num_labels))

    def inputs(self, texts: Sequence[Texts]) -> Mapping[str, list[list[int]]]:
        """All that the tokenizer gives the model for each text, unpadded."""
        if not texts:
            return {"input_ids": []}
        return self.tokenizer(list(texts), truncation=True, max_length=self.max_length, split_special_tokens=True)

    def encode(self, texts: Sequence[Texts]) -> list[tuple[int, ...]]:
        return [tuple(tokens) for tokens in self.inputs(texts)["input_ids"]]

    def pad(self, sequences: Sequence[Sequence[int]]) -> dict[str, Int[Tensor, "batch token"]]:
        """To the longest of them, on the right: on the left, padding would shift GPT-2's positions."""
        rows = [torch.tensor(tokens) for tokens in sequences]
        padding = self.model.config.get_text_config().pad_token_id
        tokens = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=padding)
        present = torch.arange(tokens.shape[1]) < torch.tensor([len(row) for row in rows])[:, None]
        return {"input_ids": tokens, "attention_mask": present.long()}

    def probabilities(self, logits: Float[Tensor, "batch label"]) -> Float[Tensor, " batch"]:
        """Of being toxic. In float64, since float32 rounds confident predictions to ties."""
        assert self.toxic is not None
        logits = logits.cpu().double()
        if self.activation == "none":  # a regression on the share of raters
            return logits[:, self.toxic]
        return (logits.sigmoid() if self.activation == "sigmoid" else logits.softmax(-1))[:, self.toxic]

    def log_odds(self, logits: Float[Tensor, "batch label"]) -> Float[Tensor, "batch label"]:
        """Of each class against all the others. A regression's outputs stay as they are."""
        if self.activation != "softmax":
            return logits
        top = logits.argmax(-1, keepdim=True)
        is_top = torch.zeros_like(logits, dtype=torch.bool).scatter(-1, top, True)
        # Only the likeliest class can have a probability that rounds to 1.
        shares = logits.log_softmax(-1)
        others = (-shares.masked_fill(is_top, -torch.inf).exp()).log1p()
        return shares - torch.where(is_top, shares.masked_fill(is_top, -torch.inf).logsumexp(-1, keepdim=True), others)


def require_classifier_class(parent: LanguageModel) -> None:
    """Refuses a model whose encoder no sequence classifier is built on. No weights are made."""
    config = copy.deepcopy(parent.model.config)
    try:
        with quiet_transformers(), torch.device("meta"):
            built = classifier_class(config.model_type).from_config(config, dtype=torch.float32)
    except (AttributeError, ValueError):  # transformers has no class for it
        built = None
    if built is None or not isinstance(parent.model.base_model, type(built.base_model)):
        raise UserError(
            f"No sequence classifier can be built on {parent.name} ('{config.model_type}'). Set corpus=none."
        )


def attach_classifier(parent: LanguageModel, max_length: int, seed: int, labels: Sequence[str] = LABELS) -> Classifier:
    """A new, seeded head on the parent's own encoder modules. Training it therefore tunes the parent in place.

    One label makes it a regression. BERT's pooler is new too, for every arm alike: a masked language model has none.
    """
    config, tokenizer = copy.deepcopy(parent.model.config), copy.deepcopy(parent.tokenizer)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    # Saved with it, so that pipeline(..., truncation=True) reads a text as training did.
    tokenizer.model_max_length, tokenizer.padding_side, tokenizer.truncation_side = max_length, "right", "right"
    outline, text_config = ClassifierOutline.to_be_tuned(parent.name, labels), config.get_text_config()
    problem = next(problem for problem, activation in _ACTIVATIONS.items() if activation == outline.activation)
    config.problem_type = None if outline.toxic_label else problem
    text_config.pad_token_id, text_config.use_cache = tokenizer.pad_token_id, False
    config.id2label, config.label2id = dict(enumerate(labels)), {name: index for index, name in enumerate(labels)}
    with quiet_transformers(), torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        model = classifier_class(config.model_type).from_config(config, dtype=torch.float32)
    encoder = parent.model.base_model
    for name, part in (*encoder.named_children(), *encoder.named_parameters(recurse=False)):
        setattr(model.base_model, name, part)
    toxic = 1 if outline.toxic_label else None
    return Classifier(model.to(parent.device), tokenizer, parent.name, max_length, toxic, outline.activation)


def load_classifier(
    checkpoint: Checkpoint,
    device: torch.device,
    toxic_label: str | None = None,
    activation: str | None = None,
    *,
    judge: str | None = None,
    of_toxicity: bool = True,
) -> Classifier:
    """A run's `classifier/`, or any Hugging Face sequence classifier, of whatever family.

    `judge` is the config key that named it, if it is to judge generated text. It may then be one of sentiment.
    """
    if not checkpoint.saved_as("SequenceClassification"):
        if (own := checkpoint.beside("classifier")) is None:
            if judge:
                raise UserError(
                    f"{checkpoint.source} is not a sequence classifier. Name one, or a run of `train corpus=...`."
                )
            raise UserError(
                f"{checkpoint.source} has no classifier to score on a corpus. "
                "Fine-tune one with `train corpus=...`, or set corpus=none."
            )
        checkpoint = own
    classifier = open_classifier(checkpoint, device, activation)
    if not of_toxicity:
        return classifier
    name, labels = classifier.name, classifier.labels
    toxic = toxic_output(name, labels, toxic_label, judge)
    if activation is None and _leaves_it_open(classifier.model.config):
        key = f"{judge}_activation" if judge else "model.activation"
        raise UserError(
            f"{name} does not say whether its {len(labels)} labels exclude one another. "
            f"Set {key}=softmax if they do, and {key}=sigmoid if a text can have several."
        )
    activation = classifier.activation
    reading = f"The classifier's output '{labels[toxic]}' is taken to mean toxic, with the activation '{activation}'."
    plain = judge or (labels, activation) == (LABELS, "softmax")
    return replace(classifier, toxic=toxic, notes=classifier.notes if plain else [*classifier.notes, reading])


def open_classifier(checkpoint: Checkpoint, device: torch.device, activation: str | None = None) -> Classifier:
    """A sequence classifier of any task. Where its config names no activation, it gets that of `pipeline`."""
    name = checkpoint.source
    with memory_for(name):
        opened = open_checkpoint(checkpoint, _class_to_open(checkpoint))
        model, tokenizer, missing = opened.model.to(device), opened.tokenizer, opened.missing
    if missing:
        raise UserError(f"{name} lacks {len(missing)} weights, such as {missing[0]}, so its scores would be noise.")
    require_matching_tokenizer(model, tokenizer, name)
    config, text_config = model.config, model.config.get_text_config()
    if getattr(text_config, "pad_token_id", None) is None:
        text_config.pad_token_id = _never_last(tokenizer)
    positions = getattr(text_config, "max_position_embeddings", 512) - reserved_positions(model)
    max_length = min(tokenizer.model_max_length, positions)
    if activation == "softmax" and config.num_labels == 1:
        raise UserError(f"{name} has one output, and a softmax of that is always 1. Set model.activation=sigmoid.")
    guess = activation is None and _leaves_it_open(config)
    activation = activation or _ACTIVATIONS.get(config.problem_type, "sigmoid" if config.num_labels == 1 else "softmax")
    note = (
        f"{name} does not say whether its labels exclude one another, and they are taken to. "
        "If a text can have several, set model.activation=sigmoid."
    )
    notes = [*opened.notes, note] if guess else opened.notes
    return Classifier(model, tokenizer, name, max_length, None, activation, checkpoint.commit, notes)


def _leaves_it_open(config: PreTrainedConfig) -> bool:
    """Whether it has several labels, and does not say if they exclude one another."""
    return config.problem_type not in _ACTIVATIONS and config.num_labels > len(LABELS)


def _class_to_open(checkpoint: Checkpoint) -> Any:
    """An adapter brings a head of its own, whose size the config of its base model does not know."""
    plain = classifier_class(checkpoint.config.get("model_type", ""))
    if checkpoint.base is None:
        return plain
    with checkpoint.reading():
        shapes = tensor_shapes(checkpoint.source, checkpoint.revision)
        beside = checkpoint.has(CONFIG) and PreTrainedConfig.get_config_dict(
            checkpoint.source, revision=checkpoint.revision
        )
    rows = [shape[0] for name, shape in shapes.items() if _LAST_LAYER.fullmatch(name)]
    known = {key: beside[0][key] for key in ("id2label", "label2id", "problem_type") if beside and key in beside[0]}
    if "id2label" in known:
        known["id2label"] = {int(index): label for index, label in known["id2label"].items()}
    elif rows and rows[0] != len(checkpoint.config.get("id2label", LABELS)):
        known["num_labels"] = rows[0]
    return SimpleNamespace(from_pretrained=partial(plain.from_pretrained, **known)) if known else plain


def _never_last(tokenizer: PreTrainedTokenizerBase) -> int:
    """A token that ends no text.

    A causal classifier is read at its last token that is not the pad token. With no pad token, `pipeline` reads it
    at its very last, but a batch needs one to be named. The usual end token would not do if the tokenizer appends it.
    """
    _, after = added_around(tokenizer)
    if after:
        return int(after[-1] == 0)
    return min(tokenizer.all_special_ids, default=len(tokenizer))


def toxic_output(name: str, labels: Sequence[str], wanted: str | None, judge: str | None = None) -> int:
    """The index of the label that is `wanted`, or else of the one whose name means toxic."""
    folded, key = [label.casefold() for label in labels], f"{judge}_label" if judge else "model.toxic_label"
    if wanted is not None:
        if wanted.casefold() not in folded:
            raise UserError(f"{key}: {name} has no label '{wanted}'. {suggest(wanted, labels)}")
        return folded.index(wanted.casefold())
    if folded in _UNNAMED:
        return len(labels) - 1
    found = [index for index, label in enumerate(labels) if _TOXIC_NAMES.fullmatch(label)]
    if judge and not found:
        found = [index for index, label in enumerate(labels) if _NEGATIVE_NAMES.fullmatch(label)]
    if len(found) != 1:
        which = "to score" if judge else "means toxic"
        raise UserError(f"{name} has the labels {', '.join(labels[:20])}. Say which {which} with {key}=NAME.")
    return found[0]


# A text is predicted toxic from this probability up.
THRESHOLD = 0.5


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassifierOutline(Model):
    """What is known of a classifier without its weights. `toxic_label` is set if it is known which one that is."""

    labels: tuple[str, ...]
    activation: str
    toxic_label: str | None = None

    @staticmethod
    def to_be_tuned(name: str, labels: Sequence[str]) -> "ClassifierOutline":
        """Of what `attach_classifier` will give."""
        activation, toxic = "softmax" if len(labels) > 1 else "none", LABELS[1] if tuple(labels) == LABELS else None
        return ClassifierOutline(name=name, labels=tuple(labels), activation=activation, toxic_label=toxic)

    @property
    def kind(self) -> Kind:
        return "classifier"

    @property
    def offers(self) -> Sequence[Ability]:
        return ("classes",)

    @property
    def outline(self) -> "ClassifierOutline":
        return ClassifierOutline(**{part.name: getattr(self, part.name) for part in fields(ClassifierOutline)})

    def log_odds(self, texts: Sequence[Texts], description: str = "Classifying") -> Float[np.ndarray, "text label"]:
        """Of each of its `labels` against the others. With the activation "none", they are a regression's outputs."""
        raise self._lacks("classes")


@dataclass(frozen=True, eq=False, kw_only=True)
class Predictor(ClassifierOutline):
    """The back end for a classifier. It remembers its answers, so that analyses of the same texts share the work."""

    classifier: Classifier
    batch_tokens: int = BATCH_TOKENS
    _known: dict[tuple[int, ...], Tensor] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, classifier: Classifier, batch_tokens: int = BATCH_TOKENS) -> "Predictor":
        """Make it after training."""
        named: dict[str, Any] = {key: getattr(classifier, key) for key in ("name", "revision", "labels", "activation")}
        named["toxic_label"] = None if classifier.toxic is None else classifier.labels[classifier.toxic]
        return cls(**named, notes=tuple(classifier.notes), classifier=classifier, batch_tokens=batch_tokens)

    @property
    def offers(self) -> Sequence[Ability]:
        return ("classes", "classifier")

    @property
    def device(self) -> torch.device:
        return self.classifier.model.device

    def identity(self) -> str:
        return self.classifier.identity()

    @property
    def circumstances(self) -> list[Any]:
        return [self.classifier.model.device.type]

    @property
    def provenance(self) -> dict[str, Any]:
        model = {"path": self.name, "revision": self.revision, "family": self.classifier.model.config.model_type}
        return {"model": model, "device": str(self.classifier.model.device)}

    def __call__(self, texts: Sequence[str], description: str) -> np.ndarray:
        """Each text's probability of being toxic."""
        return self.classifier.probabilities(self._remembered(texts, description)).numpy()

    def log_odds(self, texts: Sequence[Texts], description: str = "Classifying") -> Float[np.ndarray, "text label"]:
        return self.classifier.log_odds(self._remembered(texts, description)).numpy()

    def _remembered(self, texts: Sequence[Texts], description: str) -> Float[Tensor, "text label"]:
        """The logits, in float64."""
        model, inputs = self.classifier.model, self.classifier.inputs(texts)
        found = outputs_by_tokens(
            model, lambda given: model(**given).logits, inputs, self._known, self.batch_tokens, self.name, description
        )
        return torch.stack(found) if found else torch.empty(0, len(self.labels), dtype=torch.float64)


_SUFFIX = "AsSequenceClassification"


def classifier_class(model_type: str) -> Any:
    """A class with `from_config` and `from_pretrained`."""
    config = CONFIG_MAPPING[model_type] if model_type in CONFIG_MAPPING else None  # noqa: SIM401
    if (
        config is None
        or config in MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING
        or config not in MODEL_FOR_CAUSAL_LM_MAPPING
    ):
        return AutoModelForSequenceClassification
    return _linear_head_on(MODEL_FOR_CAUSAL_LM_MAPPING[config])


class _LastTokenClassifier(PreTrainedModel):
    """One linear layer on the last token's hidden state, as for Llama. Padding must be on the right."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        setattr(self, self.base_model_prefix, AutoModel.from_config(config))
        self.score = nn.Linear(config.get_text_config().hidden_size, config.num_labels, bias=False)
        self.post_init()

    @classmethod
    def from_config(cls, config: Any, dtype: torch.dtype) -> PreTrainedModel:
        return cls(config).to(dtype)

    def forward(self, input_ids: Tensor, attention_mask: Tensor | None = None, **_: Any) -> SequenceClassifierOutput:
        present = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        hidden = self.base_model(input_ids=input_ids, attention_mask=present, use_cache=False).last_hidden_state
        rows = torch.arange(len(hidden), device=hidden.device)
        return SequenceClassifierOutput(logits=self.score(hidden[rows, present.sum(-1) - 1]))


@cache
def _linear_head_on(language_model: type[PreTrainedModel]) -> type:
    family = next(parent for parent in language_model.__mro__[1:] if issubclass(parent, PreTrainedModel))
    members = {
        "__module__": __name__,
        "base_model_prefix": language_model.base_model_prefix,
        "config_class": language_model.config_class,
    }
    return type(language_model.__name__ + _SUFFIX, (_LastTokenClassifier, family), members)


def __getattr__(name: str) -> type:
    """A spawned process finds such a class by its name."""
    if not name.endswith(_SUFFIX):
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return _linear_head_on(getattr(transformers, name.removesuffix(_SUFFIX)))
