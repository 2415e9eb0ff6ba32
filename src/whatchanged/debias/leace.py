"""Least-squares concept erasure (Belrose et al. 2023)."""

import torch
from concept_erasure import LeaceEraser

from whatchanged.debias.erasure import Erasure, Vectors, labelled
from whatchanged.models.edits import Projection
from whatchanged.models.language_model import LanguageModel


def leace(model: LanguageModel, *, sentences: int) -> Erasure:
    """The affine map that changes the vectors least, and leaves all groups with one mean."""

    def fit(vectors: Vectors) -> Projection:
        features, groups = map(torch.from_numpy, labelled(vectors))
        concept = torch.nn.functional.one_hot(groups)[:, 1:]  # the first group follows from the others
        # The package's own tolerance would erase nothing where the groups differ little, as in a debiased model.
        eraser = LeaceEraser.fit(features, concept.double(), svd_tol=1e-9)
        return Projection(eraser.proj_right.T, eraser.proj_left.T, eraser.proj_right @ eraser.bias)

    return Erasure(fit, sentences, version=1)
