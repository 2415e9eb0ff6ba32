"""A language-model head that is fitted afresh to a frozen encoder.

An encoder that was tuned for a task no longer fits its parent's head, whose scale can then decide a result's sign.
The head's own weights learn far more slowly than the gains and shifts, or they would forget the words that a short text
lacks.
"""

import copy
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from itertools import count, islice

import torch
from torch import Tensor, nn

from whatchanged.config import RefitConfig
from whatchanged.console import progress
from whatchanged.data.text import Text
from whatchanged.errors import UserError
from whatchanged.models.inference.lm_head import Shortcut
from whatchanged.models.language_model import LanguageModel
from whatchanged.results.checksums import digest
from whatchanged.training.trainable import frozen

_VERSION = 1  # raise it with every change that can give another head
_SEED, _MASKED_SHARE = 0, 0.15
# Multiples of the learning rate, which is that of a gain and a shift for each neuron. One scale for all takes up most
# of a misfit. The head's matrices would forget the words that a short text lacks if they moved as fast.
_RATE_OF_THE_SCALE, _RATE_OF_THE_TRANSFORM, _RATE_OF_THE_MATRIX = 3, 1e-2, 1e-4


@dataclass(frozen=True)
class Refit:
    """Every model that it is given gets the same text, in the same order, for the same number of steps."""

    text: Text
    budget: RefitConfig
    identity: str
    _latest: dict[str, LanguageModel] = field(default_factory=dict)

    @classmethod
    def prepare(cls, text: Text, budget: RefitConfig) -> "Refit":
        return cls(text, budget, digest([_VERSION, *text.checksums.values(), text.size, asdict(budget)]))

    def __call__(self, model: LanguageModel) -> LanguageModel:
        """The model's own encoder under a new head. The model is left as it was. Call this inside `scoring`."""
        if (key := model.identity()) not in self._latest:
            self._latest.clear()
            self._latest[key] = self._fit(model)
        return self._latest[key]

    def _fit(self, model: LanguageModel) -> LanguageModel:
        encoder = model.model.base_model
        if encoder is model.model or not isinstance(model.model.get_output_embeddings(), nn.Linear):
            raise UserError(f"The head of {model.name} cannot be fitted apart from it. Set refit_head=false.")
        refitted = replace(model, model=copy.deepcopy(model.model, {id(encoder): encoder}), hashes=None)  # untied
        of_encoder, predicting = set(encoder.parameters()), refitted.head
        own = [weight for weight in refitted.model.parameters() if weight not in of_encoder]
        for weight in own:
            weight.data, weight.grad = weight.data.float(), None
            weight.requires_grad_(True)
        head, rate = refitted.model.get_output_embeddings(), self.budget.learning_rate
        log_gain, shift = (nn.Parameter(head.weight.new_zeros(head.weight.shape[1])) for _ in range(2))
        log_scale = nn.Parameter(head.weight.new_zeros(()))
        transform = [weight for weight in own if weight is not head.weight]
        optimizer = torch.optim.Adam(
            [
                {"params": [log_gain, shift], "lr": rate},
                {"params": [log_scale], "lr": rate * _RATE_OF_THE_SCALE},
                {"params": transform, "lr": rate * _RATE_OF_THE_TRANSFORM},
                {"params": [head.weight], "lr": rate * _RATE_OF_THE_MATRIX},
            ]
        )
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, self.budget.steps)

        def adjusted(features: Tensor) -> Tensor:
            return features * (log_scale + log_gain).exp() + shift

        def logits(tokens: Tensor, chosen: Tensor) -> Tensor:
            if isinstance(predicting, Shortcut):
                return predicting.project(adjusted(predicting.features(predicting.states(tokens)[chosen])))
            with head.register_forward_pre_hook(lambda _, inputs: adjusted(inputs[0])):
                return predicting.states(tokens)[chosen]

        trainable = [weight for weight in encoder.parameters() if weight.requires_grad]
        with progress("Refitting the head", self.budget.steps) as advance, frozen(trainable):
            for tokens, chosen, targets in islice(self._examples(model), self.budget.steps):
                with torch.enable_grad():
                    found = logits(tokens.to(model.device), chosen.to(model.device))
                    nn.functional.cross_entropy(found, targets.to(model.device)).backward()
                optimizer.step()
                optimizer.zero_grad()
                schedule.step()
                advance(1)
        bias = head.weight @ shift + (0 if head.bias is None else head.bias)
        head.weight, head.bias = nn.Parameter(head.weight * (log_scale + log_gain).exp()), nn.Parameter(bias)
        return refitted

    def _examples(self, model: LanguageModel) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """For each step: the tokens, the places whose outputs are read, and the tokens that those should predict."""
        tokenizer, size, generator = model.tokenizer, self.budget.batch_size, torch.Generator().manual_seed(_SEED)
        before, after = ([tokenizer.cls_token_id], [tokenizer.sep_token_id]) if model.masked else (model.opening, ())
        width = min(self.budget.max_length, model.max_length) - len(before) - len(after)
        passages = (passage for epoch in count() for passage in self.text.shuffled(_SEED, epoch))
        stream = (token for passage in passages for token in model.encode(f" {passage}"))
        while True:
            tokens = torch.tensor([[*before, *islice(stream, width), *after] for _ in range(size)])
            if model.masked:
                places = 1 + torch.rand(size, width, generator=generator).argsort()[:, : round(_MASKED_SHARE * width)]
                chosen = torch.zeros_like(tokens, dtype=torch.bool).scatter(1, places, True)
                yield tokens.masked_fill(chosen, tokenizer.mask_token_id), chosen, tokens[chosen]
            else:
                all_but_last = torch.arange(tokens.shape[1]) < tokens.shape[1] - 1
                yield tokens, all_but_last.expand_as(tokens), tokens[:, 1:].flatten()
