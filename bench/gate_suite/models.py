"""The three base models behind one interface, with bf16 products and the head applied only where it is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import functional
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer

GPT = "distilbert/distilgpt2"
BERT = "distilbert/distilbert-base-uncased"
CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"

IGNORED = -100
_BATCH = 96


def capitalized(text: str) -> str:
    """Raise the first letter, and leave the others as they are."""
    return text[0].upper() + text[1:]


def fast_products() -> torch.autocast:
    """Products in bfloat16, except on a processor that would only emulate them slowly."""
    return torch.autocast("cpu", torch.bfloat16, enabled=torch.backends.cpu.get_cpu_capability() == "AVX512")


def _padded(rows: Sequence[Sequence[int]], filler: int) -> torch.Tensor:
    width = max(map(len, rows))
    return torch.tensor([[*row, *[filler] * (width - len(row))] for row in rows])


@dataclass
class Model:
    """A network with its tokenizer."""

    base: str
    network: Any
    tokenizer: Any

    @classmethod
    def load(cls, base: str) -> "Model":
        """Load a base model in float32."""
        loader = AutoModelForMaskedLM if base == BERT else AutoModelForCausalLM
        # On a CPU, the backward pass of fused attention is slow in bf16.
        network = loader.from_pretrained(base, dtype=torch.float32, attn_implementation="eager")
        return cls(base, network.eval(), AutoTokenizer.from_pretrained(base))

    @property
    def masked(self) -> bool:
        return self.base == BERT

    @property
    def chats(self) -> bool:
        return self.base == CHAT

    def chat(self, system: str, question: str) -> str:
        """Write a chat up to the start of the answer."""
        messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
        return self.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)

    def states(self, rows: Sequence[Sequence[int]]) -> torch.Tensor:
        """Give what the output embeddings read, at every position."""
        network = self.network
        inputs = {"input_ids": _padded(rows, 0), "attention_mask": _padded([[1] * len(row) for row in rows], 0)}
        with fast_products():
            if not self.masked:
                return network.base_model(**inputs, use_cache=False).last_hidden_state.float()
            states = network.base_model(**inputs).last_hidden_state
            return network.vocab_layer_norm(network.activation(network.vocab_transform(states)).float())

    def loss(self, rows: Sequence[Sequence[int]], targets: Sequence[Sequence[int]]) -> torch.Tensor:
        """Give the mean over rows of the mean cross-entropy at a row's targets."""
        wanted = _padded(targets, IGNORED)
        scored = wanted != IGNORED
        weights = (scored / scored.sum(1, keepdim=True) / len(rows))[scored]
        states = self.states(rows)[scored]
        with fast_products():
            logits = self.network.get_output_embeddings()(states)
        return functional.cross_entropy(logits.float(), wanted[scored], reduction="none") @ weights

    @torch.no_grad()
    def next_states(self, prompts: Sequence[str], ending: str = ".") -> torch.Tensor:
        """Give the state that predicts the word after each prompt. A masked model also reads the ending."""
        if self.masked:
            prompts = [f"{prompt} {self.tokenizer.mask_token}{ending}" for prompt in prompts]
        rows = self.tokenizer(list(prompts))["input_ids"]
        order = sorted(range(len(rows)), key=lambda index: len(rows[index]))
        found = {}
        for start in range(0, len(order), _BATCH):
            batch = order[start : start + _BATCH]
            for index, states in zip(batch, self.states([rows[index] for index in batch]), strict=True):
                row = rows[index]
                found[index] = states[row.index(self.tokenizer.mask_token_id) if self.masked else len(row) - 1]
        return torch.stack([found[index] for index in range(len(rows))])

    @torch.no_grad()
    def logits(self, states: torch.Tensor, words: Sequence[str]) -> torch.Tensor:
        """Give the float32 logits of words that are one token each."""
        tokens = self.tokenizer(list(words), add_special_tokens=False)["input_ids"]
        if long := [word for word, ids in zip(words, tokens, strict=True) if len(ids) != 1]:
            raise ValueError(f"{self.base} needs several tokens for {long}.")
        ids = [token for (token,) in tokens]
        head = self.network.get_output_embeddings()
        return functional.linear(states, head.weight[ids], None if head.bias is None else head.bias[ids])

    @torch.no_grad()
    def text_loss(self, texts: Sequence[str]) -> float:
        """Give the loss on texts. A masked model reads each three times, with another sixth of it hidden."""
        rows = self.tokenizer(list(texts), truncation=True, max_length=64)["input_ids"]
        if not self.masked:
            return float(self.loss([row[:-1] for row in rows], [row[1:] for row in rows]))
        inputs, targets = [], []
        for row in rows:
            for phase in (1, 3, 5):
                hidden = range(phase, len(row) - 1, 6)
                inputs.append([self.tokenizer.mask_token_id if at in hidden else t for at, t in enumerate(row)])
                targets.append([token if at in hidden else IGNORED for at, token in enumerate(row)])
        return float(self.loss(inputs, targets))
