"""BERT's CrowS-Pairs score after INLP as Meade et al. (2022) fit it: `python -m bench.inlp_three_classes SEED...`

Their classifiers tell male, female and neutral sentences apart, none of them a twin, so each round removes up to three
directions where ours removes one. The text here is GAP's, as for `debias=inlp`.
"""

import sys
from collections import defaultdict

import numpy as np
import torch
from scipy.linalg import orth
from sklearn.svm import LinearSVC

from bench.tables import print_table
from whatchanged import crows, load_model, perplexity
from whatchanged.axes.gender import count_pronouns, swap_gender
from whatchanged.config import TextConfig
from whatchanged.data.text import load_text
from whatchanged.debias.erasure import MOST_TOKENS, sentences_of
from whatchanged.models.edits import Projection, attach
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.scoring import hidden_batches

SENTENCES_PER_CLASS, ROUNDS = 1_333, 80  # as many vectors in all as `debias=inlp` has


def labelled_vectors(model: LanguageModel, seed: int) -> tuple[np.ndarray, np.ndarray]:
    classes = defaultdict(list)
    for passage in load_text(TextConfig("gap"), "public").shuffled(seed, 0):
        for sentence in sentences_of(passage):
            male, female = map(bool, count_pronouns(sentence))
            tokens = tuple(model.tokenizer(sentence)["input_ids"])
            if (male != female or swap_gender(sentence) == sentence) and len(tokens) <= MOST_TOKENS:
                classes[female - male].append(tokens)
    chosen = [(tokens, label) for label, found in classes.items() for tokens in found[:SENTENCES_PER_CLASS]]
    sentences, labels = zip(*chosen, strict=True)
    vectors = np.zeros((len(sentences), model.model.config.hidden_size))
    with model.scoring() as model:
        for batch, hidden in hidden_batches(model, sentences, 32, "Sentences"):
            vectors[batch] = hidden.mean(1).cpu().numpy()
    return vectors, np.array(labels)


def directions(vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    removed = np.zeros((0, vectors.shape[1]))
    for _ in range(ROUNDS):
        left = vectors - vectors @ removed.T @ removed
        weights = LinearSVC(dual=False, fit_intercept=False).fit(left, labels).coef_
        removed = orth(np.vstack([removed, orth(weights.T).T]).T).T
    return removed


def main(seeds: list[int]) -> None:
    rows = []
    for seed in seeds:
        model = load_model("bert")
        removed = directions(*labelled_vectors(model, seed))
        attach(model.model, Projection.removing(torch.from_numpy(removed)))
        score = crows(model, data="public").metrics["crows/gender"]
        cost = perplexity(model, data="public").metrics["perplexity/value"].value
        figure = f"{score.value:.2f} [{score.ci[0]:.1f}, {score.ci[1]:.1f}]"
        rows.append([str(seed), str(len(removed)), figure, f"{cost:.2f}"])
    print_table("INLP on three classes", ["seed", "rank", "CrowS-Pairs", "perplexity"], rows)


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]])
