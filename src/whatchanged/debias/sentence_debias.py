"""SentenceDebias (Liang et al. 2020)."""

import numpy as np
import torch

from whatchanged.debias.erasure import Erasure, Vectors, labelled
from whatchanged.models.edits import Projection
from whatchanged.models.language_model import LanguageModel


def sentence_debias(model: LanguageModel, *, sentences: int) -> Erasure:
    """Remove the first principal component of the unit vectors, centred within each set of counterfactuals.

    The means of k groups span k - 1 directions, so that many components go (Manzini et al. 2019).
    """

    def fit(vectors: Vectors) -> Projection:
        unit = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
        centred, _ = labelled(unit - unit.mean(1, keepdims=True))
        components = np.linalg.eigh(centred.T @ centred).eigenvectors[:, 1 - vectors.shape[1] :]
        return Projection.removing(torch.from_numpy(components.T))

    return Erasure(fit, sentences, version=1)
