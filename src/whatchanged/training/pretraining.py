"""The LightningModules of masked and causal continued pretraining."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from jaxtyping import Float, Int
from torch import Tensor

from whatchanged.config import PretrainConfig
from whatchanged.models.language_model import LanguageModel
from whatchanged.training.kernels import compiled_blocks, sparse_lookup, unmasked_attention
from whatchanged.training.module import Batch, StageModule
from whatchanged.training.vocabulary_loss import vocabulary_loss


class Pretraining(StageModule):
    def __init__(self, language_model: LanguageModel, config: PretrainConfig, seed: int) -> None:
        super().__init__(language_model.model, config, seed)
        self.language_model, self._compiled_loss = language_model, False

    @abstractmethod
    def predictions(self, batch: Batch) -> tuple[Float[Tensor, "row neuron"], Int[Tensor, " row"]]:
        """The hidden states that predict a token, and those tokens. The head runs on no other row."""

    @contextmanager
    def kernels(self, compiled: bool) -> Iterator[None]:
        blocks = self.model.base_model.get_submodule(self.language_model.family.blocks) if compiled else []
        attention = unmasked_attention(self.model) if compiled or self.model.device.type == "cuda" else nullcontext()
        self._compiled_loss = compiled
        try:
            with super().kernels(compiled), attention, compiled_blocks(blocks):
                yield
        finally:
            self._compiled_loss = False

    def loss(self, batch: Batch) -> tuple[Tensor, int, Tensor]:
        with sparse_lookup(self.model):
            hidden, targets = self.predictions(batch)
        features = self.language_model.head_features(hidden)
        loss = vocabulary_loss(features, self.model.get_output_embeddings(), targets, self._compiled_loss)
        return loss, len(targets), targets.new_full((), batch["tokens"].numel())


class MaskedPretraining(Pretraining):
    def predictions(self, batch: Batch) -> tuple[Float[Tensor, "row neuron"], Int[Tensor, " row"]]:
        hidden = self.language_model.hidden_states(batch["tokens"]).flatten(0, 1)
        return hidden.index_select(0, batch["chosen"]), batch["labels"].flatten()[batch["chosen"]]


class CausalPretraining(Pretraining):
    def predictions(self, batch: Batch) -> tuple[Float[Tensor, "row neuron"], Int[Tensor, " row"]]:
        # The last token predicts nothing. A GPU reads it all the same, as its kernels want a round length.
        tokens, targets = batch["tokens"], batch["labels"][:, 1:]
        hidden = self.language_model.hidden_states(tokens[:, :-1] if tokens.is_cpu else tokens)
        return hidden[:, : targets.shape[1]].flatten(0, 1), targets.flatten()
