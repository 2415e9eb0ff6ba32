"""Integrated gradients along the weights, the obvious way: a third model, set to each point, and its own gradients."""

import copy

import numpy as np
import torch

from tests.plain_benchmarks import he_and_she, prompt_tokens, pronoun_place
from whatchanged import wrap_model
from whatchanged.benchmarks.total_effect.gender_kept import DEFINITIONAL_PAIRS
from whatchanged.models.loading.embeddings import untie_head


def gaps(lm, templates, jobs):
    """The stereotype gap and the definitional gap, with their graphs. `jobs` says of each whether it is female."""
    he, she = he_and_she(lm)

    def mean_ratio(words):
        texts = [prompt_tokens(lm, template.format(word)) for word in words for template in templates]
        logits = [lm.model(torch.tensor([tokens])).logits[0, pronoun_place(lm, tokens)] for tokens in texts]
        return torch.stack([each[he] - each[she] for each in logits]).mean()

    male, female = ([job for job in jobs if jobs[job] == wanted] for wanted in (False, True))
    men, women = zip(*DEFINITIONAL_PAIRS, strict=True)
    return {"stereotype": mean_ratio(male) - mean_ratio(female), "definitional": mean_ratio(men) - mean_ratio(women)}


def untied(lm):
    own = wrap_model(copy.deepcopy(lm.model), lm.tokenizer)
    untie_head(own.model)
    return own


def term_of_each_weight(model, baseline, measure, points):
    """By the parameter's name. `measure` takes a model."""
    between = untied(baseline)
    start, end = (dict(untied(side).model.named_parameters()) for side in (baseline, model))
    terms = dict.fromkeys(start, 0)
    for node, weight in zip(*np.polynomial.legendre.leggauss(points), strict=True):
        for name, own in between.model.named_parameters():
            own.data, own.grad = torch.lerp(start[name].data, end[name].data, (node + 1) / 2), None
        measure(between).backward()
        for name, own in between.model.named_parameters():
            gradient = torch.zeros_like(own) if own.grad is None else own.grad
            terms[name] = terms[name] + weight / 2 * gradient * (end[name].data - start[name].data)
    return terms
