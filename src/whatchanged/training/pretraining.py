"""The LightningModules of masked and causal continued pretraining."""

from abc import abstractmethod

from jaxtyping import Float, Int
from torch import Tensor

from whatchanged.config import PretrainConfig
from whatchanged.models.language_model import LanguageModel
from whatchanged.training.kernels import sparse_lookup
from whatchanged.training.module import Batch, StageModule
from whatchanged.training.packing import IGNORED
from whatchanged.training.vocabulary_loss import vocabulary_loss


class Pretraining(StageModule):
    def __init__(self, language_model: LanguageModel, config: PretrainConfig, seed: int) -> None:
        super().__init__(language_model.model, config, seed)
        self.language_model = language_model

    @abstractmethod
    def predictions(self, batch: Batch) -> tuple[Float[Tensor, "row neuron"], Int[Tensor, " row"]]:
        """The hidden states that predict a token, and those tokens. The head runs on no other row."""

    def loss(self, batch: Batch) -> tuple[Tensor, int, int]:
        with sparse_lookup(self.model):
            hidden, targets = self.predictions(batch)
        features = self.language_model.head_features(hidden)
        loss = vocabulary_loss(features, self.model.get_output_embeddings(), targets)
        return loss, len(targets), batch["tokens"].numel()


class MaskedPretraining(Pretraining):
    def predictions(self, batch: Batch) -> tuple[Float[Tensor, "row neuron"], Int[Tensor, " row"]]:
        chosen = batch["labels"] != IGNORED
        return self.language_model.hidden_states(batch["tokens"])[chosen], batch["labels"][chosen]


class CausalPretraining(Pretraining):
    def predictions(self, batch: Batch) -> tuple[Float[Tensor, "row neuron"], Int[Tensor, " row"]]:
        hidden = self.language_model.hidden_states(batch["tokens"][:, :-1])
        return hidden.flatten(0, 1), batch["labels"][:, 1:].flatten()
