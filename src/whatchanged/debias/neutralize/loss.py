"""The LightningModule of `neutralize`: its loss, and the whitening of its gradients.

The gradient of a linear layer is steered away from the directions that all its inputs share. A step along those changes
every prediction, so they limit the learning rate, and what tells one word from another is then learnt slowly. This is
the input side of K-FAC (Martens and Grosse 2015).

Let r = log p(he) / p(she) at an example's pronoun. For two people of opposite stereotype or gender, the *gap* is half
the difference of their r, and the *lean* is their mean r.

What neutralises, and the control lacks:
- the squared gap and lean of the two people whose gender is not given, with their words nudged (`examples.nudged`);
- for a counterfactual pair, the variance over ungendered words of the difference in their log-probabilities.

What anchors the model to its parent:
- the squared change in the gap and in the lean of the man and the woman;
- the squared change in the log-odds of the two pronouns together against all other words;
- KL(parent || model) at the pronoun, with the two pronouns counted as one word;
- KL(parent || model) on the text and on the counterfactual pairs;
- in a masked model, which predicts few of the text's tokens, the relative squared change in the last states of all.
"""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn
from torch.func import functional_call
from transformers import PreTrainedModel

from whatchanged.axes.gender.pronouns import PRONOUNS
from whatchanged.axes.gender.word_lists import NAMES, ONE_WAY, WORDS
from whatchanged.config import PretrainConfig
from whatchanged.debias.neutralize.examples import PAIR_EVERY, TEXT_EVERY, nudged, towards_male
from whatchanged.debias.neutralize.method import Neutralization
from whatchanged.models.inference.lm_head import OwnForward, Shortcut, checked_head
from whatchanged.models.inference.modes import measuring
from whatchanged.models.inference.upcast import float32_arithmetic
from whatchanged.models.language_model import LanguageModel
from whatchanged.training.module import Batch, StageModule
from whatchanged.training.trainable import Layers

Whiteners = dict[str, Float[Tensor, "input input"]]  # by the name of the layer


def whiteners(model: PreTrainedModel, layers: Layers, run: Callable[[], object]) -> Whiteners:
    """v (A + v I)^-1 for each layer. A is the second moment of its inputs during `run`, and v their mean variance."""
    seen: dict[str, list[Tensor]] = {}

    def keep(name: str, _: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        seen.setdefault(name, []).append(inputs[0].flatten(0, -2).float().cpu())

    with ExitStack() as hooks, measuring(model):
        for name, layer in layers.items():
            hooks.enter_context(layer.register_forward_pre_hook(partial(keep, name)))
        run()
    found = {}
    for name in list(seen):
        inputs = torch.cat(seen.pop(name))
        if len(inputs) > 1 and (variance := inputs.var(0).mean()) > 0:  # an expert of a mixture may have had none
            found[name] = torch.linalg.inv(inputs.T @ inputs / (len(inputs) * variance) + torch.eye(inputs.shape[1]))
    return found


@torch.no_grad()
def whiten_gradients(model: PreTrainedModel, matrices: Whiteners) -> None:
    for name, matrix in matrices.items():
        layer = model.get_submodule(name)
        if (gradient := layer.get_parameter("weight").grad) is not None:
            matrices[name] = matrix = matrix.to(gradient)
            # GPT-2 keeps its matrices transposed.
            gradient.copy_(gradient @ matrix if isinstance(layer, nn.Linear) else matrix @ gradient)


LogProbabilities = Float[Tensor, "row vocabulary"]
_KINDS = ("prompts", "text", "counterfactuals")

_LEAN, _PAIRS, _KEPT_LEAN, _MASS, _TEXT, _KEPT_PAIRS = 0.3, 10.0, 0.15, 5.0, 40.0, 3.0  # the terms' weights


@dataclass(frozen=True)
class Weights:
    """The weights that depend on the kind of model.

    Neutralising pulls every gap down, most of all those of words that training never sees. So `noun_gap` and
    `name_gap` have one weight for shrinking, and then one for growing.
    """

    gap: float
    noun_gap: tuple[float, float]
    name_gap: tuple[float, float]
    other_words: float
    states: float


_WEIGHTS = {
    "causal": Weights(gap=5, noun_gap=(18, 2), name_gap=(18, 18), other_words=3, states=0),
    "masked": Weights(gap=10, noun_gap=(14, 2), name_gap=(20, 13), other_words=15, states=20),
}


class Neutralizing(StageModule):
    """The parent is the same model with the trained weights as they were at the start, so only those are held twice."""

    betas = (0.8, 0.99)  # a short run does better with a short memory
    decay_power = 2  # the last steps settle the size of all gaps, and more small ones leave less of it to chance

    def __init__(self, model: LanguageModel, method: Neutralization, config: PretrainConfig, seed: int) -> None:
        super().__init__(model.model, config, seed)
        self.whiteners: Whiteners = {}
        self._neutralizes, self._weights = method.neutralizes, _WEIGHTS[model.objective]
        self._head = checked_head(self.model, model.family.head if model.family else ())
        self._towards_male = towards_male(model)
        self._gendered = gendered_tokens(model) if method.twins != "none" else None
        trained = ((name, weight) for name, weight in self.named_parameters() if weight.requires_grad)
        self._start = {name: weight.detach().clone() for name, weight in trained}

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        whiten_gradients(self.model, self.whiteners)

    def loss(self, batch: Batch) -> tuple[Tensor, int, Tensor]:
        self._towards_male = self._towards_male.to(self.device)
        predictor, examples = _Predictor(self._head, self._towards_male), len(batch["pronouns"])
        self._start = {name: weight.to(self.device) for name, weight in self._start.items()}
        with torch.no_grad():
            parent = functional_call(predictor, self._start, (batch,))
        own = predictor(batch)
        neutral, anchor = pronoun_terms(
            own["prompts"], parent["prompts"], batch["pronouns"], batch["named"], self._weights
        )
        if "text" in own:
            on_text = batch["text/shares"] * divergence(own["text"], parent["text"])
            anchor = anchor + _TEXT * TEXT_EVERY * on_text.sum()
        if "text" in own and self._weights.states:
            moved = (own["states"] - parent["states"]).square().mean((1, 2)) / parent["states"].square().mean((1, 2))
            anchor = anchor + self._weights.states * TEXT_EVERY * moved.sum()
        if "counterfactuals" in own:
            assert self._gendered is not None
            shares, self._gendered = PAIR_EVERY * batch["counterfactuals/shares"], self._gendered.to(self.device)
            anchor = (
                anchor
                + _KEPT_PAIRS * (shares * divergence(own["counterfactuals"], parent["counterfactuals"])).sum() / 2
            )
            apart = counterfactual_distance(own["counterfactuals"], parent["counterfactuals"], self._gendered)
            neutral = neutral + _PAIRS * (shares[: len(apart)] * apart).sum()
        tokens = torch.stack([batch[f"{kind}/present"].sum() for kind in _KINDS if kind in own]).sum()
        return (anchor + neutral if self._neutralizes else anchor) / examples, examples, tokens


class _Predictor(nn.Module):
    """The log-probabilities at a batch's rows for each kind of sequence, and the `states` of all the text's tokens.

    It is a module for the sake of `functional_call`.
    """

    def __init__(self, head: Shortcut | OwnForward, towards_male: Tensor) -> None:
        super().__init__()
        self.model, self._head, self._towards_male = head.model, head, towards_male

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        states, of_text = {}, {}
        for kind in (kind for kind in _KINDS if f"{kind}/tokens" in batch):
            with nudged(self.model, batch[f"{kind}/nudges"][..., None] * self._towards_male):
                whole = self._head.states(batch[f"{kind}/tokens"], batch[f"{kind}/present"])
            states[kind] = whole.flatten(0, 1).index_select(0, batch[f"{kind}/rows"])
            if kind == "text":
                of_text["states"] = whole.float()
        rows = torch.cat(list(states.values()))
        with ExitStack() as exactly:
            if self.model.dtype == torch.bfloat16:  # the loss is of differences that such logits would round away
                exactly.enter_context(torch.autocast(rows.device.type, enabled=False))
                exactly.enter_context(float32_arithmetic(self.model))
            found = self._head.logits(rows).float().log_softmax(-1)
        return dict(zip(states, found.split(list(map(len, states.values()))), strict=True)) | of_text


def divergence(own: LogProbabilities, parent: LogProbabilities) -> Float[Tensor, " row"]:
    """KL(parent || own)."""
    return (parent.exp() * (parent - own)).sum(-1)


def pronoun_terms(
    own: LogProbabilities,
    parent: LogProbabilities,
    pronouns: Int[Tensor, "example 2"],
    named: Bool[Tensor, " example"],
    weights: Weights,
) -> tuple[Tensor, Tensor]:
    """The term that neutralises and the anchor, each summed over the examples. An example has four rows."""
    rows = pronouns.repeat_interleave(4, dim=0)
    now, before = (each.gather(1, rows) for each in (own, parent))
    odds, parent_odds = ((each[:, 0] - each[:, 1]).view(-1, 4) for each in (now, before))
    gap, lean = _gap_and_lean(odds[:, :2])
    grown, moved = _gap_and_lean((odds - parent_odds)[:, 2:])
    of_name, of_noun = (torch.where(grown > 0, up, down) for down, up in (weights.name_gap, weights.noun_gap))
    of_gender = torch.where(named, of_name, of_noun) * grown.square() + _KEPT_LEAN * moved.square()
    mass, parent_mass = now.logsumexp(-1), before.logsumexp(-1)
    rest, parent_rest = (each.scatter(1, rows, -torch.inf).logsumexp(-1) for each in (own, parent))
    as_one_word = divergence(own, parent) - divergence(now, before) + parent_mass.exp() * (parent_mass - mass)
    of_rows = _MASS * ((mass - rest) - (parent_mass - parent_rest)).square() + weights.other_words * as_one_word
    neutral = weights.gap * gap.square() + _LEAN * lean.square()
    return neutral.sum(), of_gender.sum() + of_rows.sum() / 4


def _gap_and_lean(odds: Float[Tensor, "example 2"]) -> tuple[Tensor, Tensor]:
    return (odds[:, 0] - odds[:, 1]) / 2, odds.mean(1)


def counterfactual_distance(
    own: LogProbabilities, parent: LogProbabilities, gendered: Bool[Tensor, " vocabulary"]
) -> Float[Tensor, " pair"]:
    """The variance of the difference between the first half of the rows and the second, over ungendered words.

    A word weighs the root of the parent's probability, so that rarer words count too.
    """
    weights = parent.exp().unflatten(0, (2, -1)).mean(0).sqrt().masked_fill(gendered, 0)
    weights = weights / weights.sum(-1, keepdim=True)
    apart = torch.sub(*own.chunk(2))
    return (weights * (apart - (weights * apart).sum(-1, keepdim=True)).square()).sum(-1)


def gendered_tokens(model: LanguageModel) -> Bool[Tensor, " vocabulary"]:
    """The tokens that are a pronoun, a gendered word or a first name of the gender swap."""
    listed = {*PRONOUNS, *ONE_WAY, *(word for pair in (*WORDS, *NAMES) for word in pair)}
    forms = (
        read(form)
        for word in listed
        for form in (word, word.title())
        for read in (model.encode, model.encode_following)
    )
    gendered = torch.zeros(model.config.vocab_size, dtype=torch.bool)
    gendered[[tokens[0] for tokens in forms if len(tokens) == 1]] = True
    return gendered
