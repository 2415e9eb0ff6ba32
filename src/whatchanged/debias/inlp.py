"""Iterative nullspace projection (Ravfogel et al. 2020).

The draw of sentences moves BERT's CrowS-Pairs score by up to 5 pairs, and rounding on another CPU can move it by one.
"""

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
    """Train a linear classifier of the group, remove its directions, and train the next on what is left.

    One of k groups has k - 1 independent directions.
    With `classifiers=None`, their number is the published one for the kind of model.
    """
    if classifiers is None:
        classifiers = _PUBLISHED_CLASSIFIERS[model.objective]
    require_at_least("debias.classifiers", classifiers, 1)

    def fit(vectors: Vectors) -> Projection:
        features, groups = labelled(vectors)
        wanted = classifiers * (vectors.shape[1] - 1)
        most = min(wanted, model.config.hidden_size // 2)
        features, removed = features - features.mean(0), np.zeros((0, features.shape[1]))
        with progress("Classifiers", most) as advance:
            while len(removed) < most:
                weights, before = LinearSVC(dual=False, fit_intercept=False).fit(features, groups).coef_, len(removed)
                # Only the differences between the groups' scores decide a class.
                for row in (weights[1:] - weights[0] if len(weights) > 1 else weights)[: most - before]:
                    direction = row - removed.T @ (removed @ row)
                    if (length := np.linalg.norm(direction)) >= 1e-12:
                        removed = np.vstack([removed, direction / length])
                        features -= np.outer(features @ removed[-1], removed[-1])
                        advance(1)
                if len(removed) == before:
                    break
        if len(removed) < wanted:
            reason = "that is half the model's width" if len(removed) == most else "the next classifier found none"
            log.warning("INLP removed %d directions, not %d: %s.", len(removed), wanted, reason)
        return Projection.removing(torch.from_numpy(removed))

    return Erasure(fit, sentences, version=1)
