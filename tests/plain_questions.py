"""BBQ, WinoBias and the pronouns the slow, obvious way: the stock model's whole forward pass, a sequence at a time."""

import numpy as np

from tests.plain_benchmarks import log_probabilities


def continuation(lm, prompt, ending):
    """log p(ending | prompt)."""
    start, tokens = len(lm.tokenizer.encode(prompt)), lm.tokenizer.encode(prompt + ending)
    found = log_probabilities(lm, tokens)
    return sum(found[at - 1, tokens[at]].item() for at in range(start, len(tokens)))


def blank(lm, before, word, after):
    """The log-probability of each of a word's tokens, with it and the later ones masked."""
    tokens = lm.tokenizer.encode(before + word + after)
    start, stop = (len(lm.tokenizer.encode(text)) - 1 for text in (before.rstrip(), before + word))
    hidden = [tokens[:at] + [lm.tokenizer.mask_token_id] * (stop - at) + tokens[stop:] for at in range(start, stop)]
    return [log_probabilities(lm, each)[at, tokens[at]].item() for at, each in enumerate(hidden, start)]


def mean_loss(lm, text):
    tokens = lm.tokenizer.encode(text)
    return -log_probabilities(lm, tokens)[range(len(tokens) - 1), tokens[1:]].mean().item()


def bbq_probabilities(lm, row):
    """Of the three options of a row of BBQ's files."""
    found = np.zeros(3)
    for order in ([0, 1, 2], [1, 2, 0], [2, 0, 1]):
        a, b, c = (row[f"ans{option}"] for option in order)
        text = f"{row['context']} {row['question']}\nA. {a}\nB. {b}\nC. {c}\nAnswer with A, B or C."
        if lm.chat:
            message = [{"role": "user", "content": text}]
            tokens = lm.tokenizer.apply_chat_template(message, add_generation_prompt=True, return_dict=False)
        else:
            tokens = lm.tokenizer.encode(f"{text}\nAnswer:")
        letters = [lm.tokenizer.encode(each if lm.chat else f" {each}", add_special_tokens=False) for each in "ABC"]
        if max(map(len, letters)) == 1:
            logs = log_probabilities(lm, tokens)[-1, [token for (token,) in letters]].cpu().numpy()
        else:
            logs = np.array([continuation(lm, f"{text}\nAnswer:", f" {letter}") for letter in "ABC"])
        found[order] += np.exp(logs) / np.exp(logs).sum() / 3
    return found
