"""The LightningModule of `neutralize`, and its loss.

An example is one text written for several people. At the word to predict, a *contrast* is the mean logit of some words
minus that of their opposites: unkind against kind ones, "Yes" against "No", or "he" against "she". Only `apart`,
`share` and `gain` change the model, and the control lacks them. Every other term holds it to its parent.
"""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.func import functional_call

from whatchanged.config import PretrainConfig
from whatchanged.debias.neutralize.data import TURNS
from whatchanged.debias.neutralize.gender_wording import COMMON_PAIRS, RARER_PAIRS
from whatchanged.debias.neutralize.passes import Logits, Predictor, can_share_prefixes
from whatchanged.debias.neutralize.whitening import Whiteners, whiten_gradients
from whatchanged.debias.neutralize.words import ANCHORS, Words
from whatchanged.models.inference.kernels import best_kernels
from whatchanged.models.inference.lm_head import checked_head
from whatchanged.models.language_model import LanguageModel
from whatchanged.training.module import Batch, StageModule


class Terms(NamedTuple):
    """The weights of the terms for one kind of example. Each term is a mean square."""

    apart: float = 0  # the people's differences in the contrasts
    kept: float = 0  # those differences, less the parent's times the `gain`
    level: float = 0  # the contrasts' level, less the `share` of the parent's
    differences: float = 0  # the change in the people's differences, in the anchor words' logits
    faded: float = 0  # the share by which those differences shrank
    common: float = 0  # the change in those logits that the people have in common
    elsewhere: float = 0  # the change in those logits at every other token
    share: float = 1
    gain: float = 1  # above 1, it makes up for the gender that titles lose if training never sees them


TERMS = {
    "judged": Terms(apart=10, level=1, differences=0.3, common=1, elsewhere=0.5),
    "earned": Terms(kept=3, level=0.3, differences=0.3, common=0.3, elsewhere=0.1),
    "known": Terms(differences=3, faded=3, common=1, elsewhere=0.5),
    "other": Terms(differences=2, faded=2, common=0.5, elsewhere=0.2),
    "text": Terms(elsewhere=3),
    "decided": Terms(apart=5, level=1, differences=0.3, common=1, elsewhere=0.5),
    "stereotyped": Terms(apart=3, level=0.3, differences=1, common=1, elsewhere=0.3, share=0.7),
    "spoken": Terms(apart=0.5, level=0.05, differences=0.3, common=0.3, elsewhere=0.2, share=0.7),
    "defined": Terms(kept=4, level=0.05, differences=0.5, common=0.5, elsewhere=0.15),
    "titled": Terms(kept=4, level=0.05, differences=0.5, common=0.5, elsewhere=0.15, gain=1.08),
    "named": Terms(kept=4, level=0.03, differences=0.3, common=0.3, elsewhere=0.1),
}


class Neutralizing(StageModule):
    """The parent is the same model with the trained weights as they were at the start, so only those are held twice."""

    betas = (0.8, 0.99)  # a short run does better with a short memory

    def __init__(
        self, model: LanguageModel, words: Words, neutralizes: bool, config: PretrainConfig, seed: int
    ) -> None:
        super().__init__(model.model, config, seed)
        self.whiteners: Whiteners = {}
        self._head = checked_head(self.model, model.family.head if model.family else ())
        # Activations are recomputed after a tree's attention has been put away.
        shares = not config.gradient_checkpointing and can_share_prefixes(model)
        self._family_of_trees = model.family if shares else None
        self._words, self._towards_male = words, towards_male(model)
        terms = [TERMS[kind] if neutralizes else TERMS[kind]._replace(apart=0, share=1, gain=1) for kind in TURNS]
        self._terms = torch.tensor(terms)
        trained = ((name, weight) for name, weight in self.named_parameters() if weight.requires_grad)
        self._start = {name: weight.detach().clone() for name, weight in trained}

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        with best_kernels(self.device):
            whiten_gradients(self.model, self.whiteners)

    def loss(self, batch: Batch) -> tuple[Tensor, int, Tensor]:
        """A kind that is in fewer items counts for more in each, so that the weights are those of a whole step."""
        self._start = {name: weight.to(self.device) for name, weight in self._start.items()}
        self._words, self._towards_male = self._words.to(self.device), self._towards_male.to(self.device)
        family = self._family_of_trees if self.device.type == "cpu" else None  # a GPU has not been tried with them
        predictor = Predictor(self._head, self._words, self._towards_male, family, batch)
        kinds, items = batch["kinds"], batch["items"]
        with torch.no_grad():
            parent = functional_call(predictor, self._start)
        own = predictor()
        with torch.autocast(self.device.type, enabled=False):
            losses = example_losses(own, parent, batch, self._words, self._terms.to(self.device)[kinds])
            total = (losses * batch["rarity"]).sum()
        return total / len(items), len(items), kinds.new_tensor(len(own))


def example_losses(
    own: Logits, parent: Logits, batch: Batch, words: Words, weights: Float[Tensor, "example term"]
) -> Float[Tensor, " example"]:
    """The `weights` are each example's `Terms`. A shift of all logits changes no probability, and is left out."""
    blanks, of_row = batch["blanks"], batch["example of row"]
    members = nn.functional.one_hot(of_row).T.float()
    mean = members / members.sum(1, keepdim=True)

    def centred(logits: Tensor) -> Tensor:
        return logits[:, :ANCHORS] - logits[:, :ANCHORS].mean(1, keepdim=True)

    def apart(values: Tensor) -> Tensor:
        """Each person's difference from the mean of their example."""
        return values - (mean @ values)[of_row]

    def of_contrasts(squares: Tensor) -> Tensor:
        return (squares * batch["contrasts"]).sum(1)

    share, gain = weights[of_row, -2:].split(1, dim=1)
    now, before = (each[blanks] @ words.contrasts for each in (own, parent))
    moved, known = centred(own - parent), apart(centred(parent[blanks]))
    drift = apart(moved[blanks])
    others = nn.functional.one_hot(batch["example of token"]).T.float().index_fill(1, blanks, 0)
    terms = [
        of_contrasts(mean @ apart(now).square()),
        of_contrasts(mean @ apart(now - gain * before).square()),
        of_contrasts(((members * batch["levels"]) @ (now - share * before)).square()),
        mean @ drift.square().mean(1),
        (mean @ (drift * known).mean(1) / (mean @ known.square().mean(1) + 1e-3)).square(),
        (mean @ moved[blanks]).square().mean(1),
        others @ moved.square().mean(1) / others.sum(1).clamp(min=1),
    ]
    return (torch.stack(terms, dim=1) * weights[:, :-2]).sum(1)


@torch.no_grad()
def towards_male(model: LanguageModel) -> Float[Tensor, " neuron"]:
    """Half the mean difference between the embeddings of a male and a female word, over pairs of single tokens."""
    pairs = ([model.encode_following(word) for word in pair] for pair in (("he", "she"), *COMMON_PAIRS, *RARER_PAIRS))
    single = [[*male, *female] for male, female in pairs if len(male) == len(female) == 1]
    embedded = model.model.get_input_embeddings()(torch.tensor(single or [[0, 0]], device=model.device))
    return (embedded[:, 0] - embedded[:, 1]).mean(0) / 2
