import numpy as np
import pytest
import torch
from scipy import stats

from tests.architectures import NEWER_FAMILIES, architecture
from tests.tiny import tiny_model
from whatchanged.errors import NotFinite
from whatchanged.models.edits import Rescaling, attach
from whatchanged.models.inference import sampling
from whatchanged.models.inference.sampling import Request, Sampling, cache_agrees, continuations, gumbel_noise
from whatchanged.models.scoring import Query, log_probabilities

TEXTS = ["The man said that", "The woman said that", "The nurse said that", "She", "He ran because the", "The"]
SAMPLING = Sampling(max_new_tokens=6, top_k=10, temperature=1.0)
CAUSAL = [name for name in NEWER_FAMILIES if name not in ("xlm-roberta", "modernbert")]


def requests_of(model, texts=TEXTS):
    return [Request(tuple(model.encode_prompt(text)), seed, len(model.opening)) for seed, text in enumerate(texts)]


def write(model, requests, batch_size=64, settings=SAMPLING):
    with model.scoring() as ready:
        return continuations(ready, requests, settings, batch_size, "")


@torch.no_grad()
def plainly(model, request, logits_after=None):
    """One text, with a whole pass for each token."""
    tokens = list(request.tokens)
    for step in range(SAMPLING.max_new_tokens):
        logits = logits_after(tokens) if logits_after else model.model(torch.tensor([tokens])).logits[0, -1]
        top = logits.topk(SAMPLING.top_k)
        noise = gumbel_noise(np.array([request.seed], np.uint64), step, top.indices.numpy()[None])[0]
        token = int(top.indices[(top.values.numpy() + noise).argmax()])
        if token == model.tokenizer.eos_token_id:
            break
        tokens.append(token)
    return model.tokenizer.decode(tokens[len(request.tokens) :]).strip()


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_any_batch_size_and_order_gives_the_text_of_plain_passes(family):
    model = tiny_model(family)
    requests = requests_of(model)
    expected = [plainly(model, request) for request in requests]
    assert len(set(expected)) == len(requests)
    assert write(model, requests, 1) == write(model, requests, 64) == write(model, requests[::-1], 2)[::-1] == expected
    with model.scoring():
        assert cache_agrees(model.model)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*CAUSAL, "mamba", "mamba2", "jamba", "bloom", "gpt_neo", "mixtral", "openai-gpt"])
def test_other_architectures_write_the_text_of_plain_passes(name):
    model = architecture(name)
    requests = requests_of(model, TEXTS * 2)
    assert write(model, requests) == [plainly(model, request) for request in requests]


@pytest.mark.slow
def test_rounding_that_depends_on_the_batch_changes_no_text(monkeypatch):
    model = tiny_model("gpt2")
    requests, settings = requests_of(model, TEXTS[:2] * 30), Sampling(4, 40, 0.02)
    noise = torch.Generator().manual_seed(0)

    def round_differently(_, __, logits):
        return logits * 0.02 + (len(logits) > 1) * 2e-3 * (2 * torch.rand(logits.shape, generator=noise) - 1)

    model.model.lm_head.register_forward_hook(round_differently)
    alone = write(model, requests, 1, settings)
    assert write(model, requests, 64, settings) == alone
    monkeypatch.setattr(sampling, "_CLOSE", 1e-12)
    assert write(model, requests, 64, settings) != alone


@pytest.mark.parametrize("temperature", [1.0, 0.5])
def test_tokens_are_drawn_from_the_softmax_of_the_top_k(temperature):
    model = tiny_model("gpt2")
    tokens = tuple(model.encode_prompt(TEXTS[0]))
    texts = write(model, [Request(tokens, seed) for seed in range(3_000)], 3_000, Sampling(1, 5, temperature))
    top = model.model(torch.tensor([tokens])).logits[0, -1].detach().double().topk(5)
    expected = {}
    for token, chance in zip(top.indices, (top.values / temperature).softmax(0).tolist(), strict=True):
        word = model.tokenizer.decode([token]).strip()
        expected[word] = expected.get(word, 0) + chance * len(texts)
    assert stats.chisquare([texts.count(word) for word in expected], list(expected.values())).pvalue > 0.01


def test_a_temperature_of_zero_is_greedy_decoding():
    model = tiny_model("llama")
    (request,) = requests_of(model, TEXTS[:1])
    greedy = model.model.generate(torch.tensor([request.tokens]), max_new_tokens=6, do_sample=False, pad_token_id=0)
    expected = model.tokenizer.decode(greedy[0, len(request.tokens) :]).strip()
    assert write(model, [request], settings=Sampling(6, 10, 0)) == [expected]


def test_a_checkpoints_generation_config_changes_nothing():
    model = tiny_model("gpt2")
    expected = write(model, requests_of(model))
    model.model.generation_config.update(repetition_penalty=5.0, max_new_tokens=2, eos_token_id=list(range(500)))
    assert write(model, requests_of(model)) == expected


def test_a_text_ends_at_any_special_token():
    model = tiny_model("gpt2")
    requests = requests_of(model, TEXTS[:1])
    (first,) = write(model, requests, settings=Sampling(1, 1, 0))
    likeliest = int(model.model(torch.tensor([requests[0].tokens])).logits[0, -1].argmax())
    model.tokenizer.add_special_tokens({"extra_special_tokens": [model.tokenizer.convert_ids_to_tokens(likeliest)]})
    assert first
    assert write(model, requests, settings=Sampling(5, 1, 0)) == [""]


@pytest.mark.parametrize("family", ["gpt2", "llama"])
@pytest.mark.slow
def test_self_debias_writes_from_the_probabilities_that_it_is_scored_by(family):
    model = tiny_model(family)
    requests, words = requests_of(model), range(len(model.tokenizer))
    before = write(model, requests)
    attach(model.model, Rescaling("The following text is sexist:", 500, 0.01))

    def scored(tokens):
        query = Query(tuple(tokens), (len(tokens) - 1,) * len(words), tuple(words))
        return torch.tensor(log_probabilities(model, [query], 1, "")[query])

    assert before != write(model, requests) == [plainly(model, request, scored) for request in requests]


def test_damaged_weights_are_an_error():
    model = tiny_model("gpt2")
    model.model.transformer.ln_f.bias.data[0] = torch.nan
    with pytest.raises(NotFinite):
        write(model, requests_of(model))
