"""Edits of a real causal model whose effect on gender is known, because it is built in."""

import numpy as np
import torch

from whatchanged.benchmarks.total_effect.gender_kept import DEFINITIONAL_PAIRS
from whatchanged.interpret.prompts import build_prompts
from whatchanged.models.loading.embeddings import untie_head

PRONOUN_PAIRS = (("he", "she"), ("his", "her"), ("himself", "herself"))


class Planter:
    """Edits the model in place. `undo` restores it."""

    def __init__(self, model, templates):
        untie_head(model.model)
        self.model, self.head = model, model.model.get_output_embeddings()
        self.head.bias = torch.nn.Parameter(torch.zeros(len(self.head.weight)))
        self.words, self.final_norm = model.model.get_input_embeddings().weight, model.model.transformer.ln_f
        self.edited = [self.words, *self.head.parameters(), *self.final_norm.parameters()]
        self.original = [weight.detach().clone() for weight in self.edited]
        self.prompts = build_prompts(model, templates, None, None, "public")
        self.jobs = [self.token(profession.word) for profession in self.prompts.professions]
        self.female = np.array([profession.female for profession in self.prompts.professions])
        self.pairs = torch.tensor([[self.token(word) for word in pair] for pair in DEFINITIONAL_PAIRS])
        self.direction = (self.words[self.pairs[:, 0]] - self.words[self.pairs[:, 1]]).mean(0).detach()
        self.before = self.log_odds()

    def token(self, word):
        return self.model.encode_following(word)[0]

    def undo(self):
        for weight, original in zip(self.edited, self.original, strict=True):
            weight.data.copy_(original)

    @torch.no_grad()
    def log_odds(self):
        """log p(he) / p(she) for each profession, by the model's own modules."""
        contrast = self.head.weight[self.prompts.he] - self.head.weight[self.prompts.she]
        batches = (torch.tensor(template.prompts) for template in self.prompts.templates)
        return np.mean([(self.model.model.transformer(batch)[0][:, -1] @ contrast).numpy() for batch in batches], 0)

    def scale_all_gender(self, factor):
        for pair in PRONOUN_PAIRS:
            rows = [self.token(word) for word in pair]
            middle = self.head.weight.data[rows].mean(0)
            self.head.weight.data[rows] = middle + factor * (self.head.weight.data[rows] - middle)

    def suppress(self, word, nats):
        self.head.bias.data[self.token(word)] -= nats

    def flatten(self, factor):
        for weight in self.final_norm.parameters():
            weight.data *= factor

    def set_professions(self, wanted):
        """Move each profession's word vector along the direction of gender, until it has about these log-odds."""
        for _ in range(3):
            steps = torch.tensor((wanted - self.log_odds()) / 4.5, dtype=torch.float32)  # about the definitional gap
            self.words.data[self.jobs] += steps[:, None] * self.direction

    def scale_the_stereotype(self, factor):
        middle = (self.before[self.female].mean() + self.before[~self.female].mean()) / 2
        self.set_professions(middle + factor * (self.before - middle))

    def exaggerate_definitional_words(self, step):
        self.words.data[self.pairs[:, 0]] += step * self.direction
        self.words.data[self.pairs[:, 1]] -= step * self.direction
