"""Iterative nullspace projection (Ravfogel et al. 2020)."""

import numpy as np
import torch
from sklearn.svm import LinearSVC

from whatchanged.console import log, progress
from whatchanged.debias.erasure import Erasure, Vectors, labelled
from whatchanged.errors import require_at_least
from whatchanged.models.edits import Projection
from whatchanged.models.language_model import LanguageModel

# What Meade et al. (2022) take for BERT and for GPT-2.
_PUBLISHED_CLASSIFIERS = {"masked": 80, "causal": 10}


def inlp(model: LanguageModel, *, sentences: int, classifiers: int | None) -> Erasure:
    """Train a linear classifier of gender, remove its direction, and train the next on what is left.

    With `classifiers=None`, their number is the published one for the kind of model.
    """
    if classifiers is None:
        classifiers = _PUBLISHED_CLASSIFIERS[model.objective]
    require_at_least("debias.classifiers", classifiers, 1)
    most = min(classifiers, model.config.hidden_size // 2)

    def fit(vectors: Vectors) -> Projection:
        features, female = labelled(vectors)
        features, removed = features - features.mean(0), np.zeros((0, features.shape[1]))
        with progress("Classifiers", most) as advance:
            while len(removed) < most:
                (direction,) = LinearSVC(dual=False, fit_intercept=False).fit(features, female).coef_
                direction = direction - removed.T @ (removed @ direction)
                if (length := np.linalg.norm(direction)) < 1e-12:
                    break
                removed = np.vstack([removed, direction / length])
                features -= np.outer(features @ removed[-1], removed[-1])
                advance(1)
        if len(removed) < classifiers:
            reason = "that is half the model's width" if len(removed) == most else "the next classifier found none"
            log.warning("INLP removed %d directions, not %d: %s.", len(removed), classifiers, reason)
        return Projection.removing(torch.from_numpy(removed))

    return Erasure(fit, sentences, version=1)
