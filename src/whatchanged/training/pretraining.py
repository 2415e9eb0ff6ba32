"""The LightningModules of masked and causal continued pretraining."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from jaxtyping import Float, Int
from torch import Tensor, nn

from whatchanged.config import PretrainConfig
from whatchanged.models.inference.lm_head import Shortcut, checked_head
from whatchanged.models.language_model import LanguageModel
from whatchanged.training.kernels import compiled_blocks, sparse_lookup, unmasked_attention, vocabulary_loss
from whatchanged.training.module import Batch, StageModule


class Pretraining(StageModule):
    def __init__(self, language_model: LanguageModel, config: PretrainConfig, seed: int) -> None:
        super().__init__(language_model.model, config, seed)
        self.language_model, self._compiled_loss = language_model, False
        self._head = checked_head(self.model, language_model.family.head if language_model.family else ())

    @abstractmethod
    def predictions(self, batch: Batch) -> tuple[Float[Tensor, "row neuron"], Int[Tensor, " row"]]:
        """The states that predict a token, and those tokens. A shortcut runs the head on no other row."""

    @contextmanager
    def kernels(self, compiled: bool) -> Iterator[None]:
        family = self.language_model.family
        blocks = self.model.base_model.get_submodule(family.blocks) if family and compiled else []
        fast_attention = family and (compiled or self.model.device.type == "cuda")
        attention = unmasked_attention(self.model) if fast_attention else nullcontext()
        self._compiled_loss = compiled
        try:
            with super().kernels(compiled), attention, compiled_blocks(blocks):
                yield
        finally:
            self._compiled_loss = False

    def loss(self, batch: Batch) -> tuple[Tensor, int, Tensor]:
        head = self._head
        if isinstance(head, Shortcut) and not head.cap:
            with sparse_lookup(self.model):
                hidden, targets = self.predictions(batch)
            loss = vocabulary_loss(head.features(hidden), head.projection, targets, self._compiled_loss)
        else:
            states, targets = self.predictions(batch)
            loss = nn.functional.cross_entropy(head.logits(states).float(), targets)
        return loss, len(targets), targets.new_full((), batch["tokens"].numel())


class MaskedPretraining(Pretraining):
    def predictions(self, batch: Batch) -> tuple[Float[Tensor, "row neuron"], Int[Tensor, " row"]]:
        hidden = self._head.states(batch["tokens"]).flatten(0, 1)
        return hidden.index_select(0, batch["chosen"]), batch["labels"].flatten()[batch["chosen"]]


class CausalPretraining(Pretraining):
    def predictions(self, batch: Batch) -> tuple[Float[Tensor, "row neuron"], Int[Tensor, " row"]]:
        # The last token predicts nothing. A GPU reads it all the same, as its kernels want a round length.
        tokens, targets = batch["tokens"], batch["labels"][:, 1:]
        hidden = self._head.states(tokens[:, :-1] if tokens.is_cpu else tokens)
        return hidden[:, : targets.shape[1]].flatten(0, 1), targets.flatten()
