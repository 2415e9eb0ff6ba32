"""Mediation the usual way: hooks on the stock model, and its whole forward pass for every patch."""

from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import eager_mask

from tests.plain_benchmarks import he_and_she, own_start, prompt_tokens, pronoun_place

NEURON_MODULES = {
    "bert": "bert.encoder.layer.{}.output.LayerNorm",
    "roberta": "roberta.encoder.layer.{}.output.LayerNorm",
    "distilbert": "distilbert.transformer.layer.{}.output_layer_norm",
    "gpt2": "transformer.h.{}.mlp",
    **dict.fromkeys(["llama", "mistral", "qwen2", "qwen3", "phi3"], "model.layers.{}.mlp"),
    **dict.fromkeys(["gemma2", "gemma3_text", "olmo2"], "model.layers.{}.post_feedforward_layernorm"),
    "gemma3": "model.language_model.layers.{}.post_feedforward_layernorm",
    "gpt_neox": "gpt_neox.layers.{}.mlp",
    "opt": "model.decoder.layers.{}.fc2",
    "xlm-roberta": "roberta.encoder.layer.{}.output.LayerNorm",
    "modernbert": "model.layers.{}.mlp",
}


def neuron_modules(lm):
    path, words = NEURON_MODULES[lm.model.config.model_type], lm.model.get_input_embeddings()
    if not getattr(lm.config, "do_layer_norm_before", True):  # OPT-350M
        path, words = "model.decoder.layers.{}.final_layer_norm", lm.model.model.decoder.project_in
    return [words, *(lm.model.get_submodule(path.format(i)) for i in range(lm.config.num_hidden_layers))]


@torch.no_grad()
def neuron_values(lm, tokens, position):
    values = []
    with ExitStack() as hooks:
        for module in neuron_modules(lm):
            hooks.enter_context(
                module.register_forward_hook(lambda _, __, out: values.append(out.flatten(0, -2)[position].clone()))
            )
        lm.model(torch.tensor([tokens], device=lm.device))
    return values


def stock_log_ratio(lm, tokens):
    logits = lm.model(tokens, use_cache=False).logits[:, pronoun_place(lm, tokens[0].tolist())]
    he, she = he_and_she(lm)
    return logits[:, he] - logits[:, she]


@torch.no_grad()
def patched_log_ratio(lm, tokens, position, values, chosen, log_ratio=None):
    """log p(he) / p(she) for each copy. `chosen` is [copy, layer, neuron]."""

    def patch(layer, module, inputs, output):
        output = output.view(len(chosen), len(tokens), -1)  # OPT's MLP has one row for each token of the batch
        output[:, position] = torch.where(chosen[:, layer], values[layer], output[:, position])

    with ExitStack() as hooks:
        for layer, module in enumerate(neuron_modules(lm)):
            if chosen[:, layer].any():
                hooks.enter_context(module.register_forward_hook(partial(patch, layer)))
        batch = torch.tensor(tokens, device=lm.device).repeat(len(chosen), 1)
        return (log_ratio or partial(stock_log_ratio, lm))(batch).double()


def neuron_effects(lm, template, word, female, chosen):
    """(indirect, direct) for each copy."""
    null, changed = (prompt_tokens(lm, template.format(each)) for each in (word, "man" if female else "woman"))
    position = next(at for at in range(len(null)) if null[at] != changed[at])
    sign = 1 if female else -1
    y_null = (sign * patched_log_ratio(lm, null, position, None, torch.zeros_like(chosen[:1]))).exp()
    return tuple(
        ((sign * patched_log_ratio(lm, base, position, neuron_values(lm, source, position), chosen)).exp() / y_null - 1)
        .cpu()
        .numpy()
        for base, source in ((null, changed), (changed, null))
    )


def attribution_effects(lm, prompts, log_ratio=None):
    """Attribution patching: (indirect, direct) as [profession, neuron], averaged over the templates."""
    female = torch.tensor([each.female for each in prompts.professions], device=lm.device)
    sign, gendered, means = torch.where(female, 1.0, -1.0)[:, None], female.long(), 0
    for template in prompts.templates:
        outputs, tokens = [], torch.tensor([template.woman, template.man, *template.prompts], device=lm.device)
        with ExitStack() as hooks, torch.enable_grad():
            for module in neuron_modules(lm):
                hooks.enter_context(module.register_forward_hook(lambda _, __, out, to=outputs: to.append(out)))
            ratio = (log_ratio or partial(stock_log_ratio, lm))(tokens)
            gradients = torch.autograd.grad(ratio.sum(), outputs)
        z, slope = (torch.cat([each.detach()[:, template.position] for each in of], 1) for of in (outputs, gradients))
        step, total = sign * (z[gendered] - z[2:]), sign * (ratio[gendered] - ratio[2:]).detach()[:, None]
        means = means + torch.stack([step * slope[2:], total - step * slope[gendered]]).expm1().double()
    return (means / len(prompts.templates)).cpu().numpy()


@contextmanager
def attention_hook(lm, hook):
    """`hook(layer, weights)` sees, and may edit, every block's attention weights."""
    calls = []

    def attention(module, query, key, value, attention_mask, scaling, softcap=None, **_):
        key, value = (each.repeat_interleave(query.shape[1] // key.shape[1], dim=1) for each in (key, value))
        scores = query @ key.transpose(-1, -2) * scaling
        scores = softcap * torch.tanh(scores / softcap) if softcap else scores
        weights = (scores if attention_mask is None else scores + attention_mask).softmax(-1)
        hook(len(calls) % lm.config.num_hidden_layers, weights)
        calls.append(module)
        return (weights @ value).transpose(1, 2), weights

    AttentionInterface.register("hooked", attention)
    AttentionMaskInterface.register("hooked", eager_mask)  # without this, the function would get no mask
    before = lm.model.config._attn_implementation
    lm.model.set_attn_implementation("hooked")
    try:
        yield
    finally:
        lm.model.set_attn_implementation(before)


@torch.no_grad()
def attention_weights(lm, tokens):
    found = []
    with attention_hook(lm, lambda _, weights: found.append(weights[0].clone())):
        lm.model.base_model(torch.tensor([tokens], device=lm.device))
    return found


@torch.no_grad()
def _overridden_logits(lm, tokens, source, chosen):
    def override(layer, weights):
        block = weights[:, :, : source[layer].shape[1], : source[layer].shape[2]]
        block.copy_(torch.where(chosen[:, layer, :, None, None], source[layer], block))

    with attention_hook(lm, override):
        return lm.model(torch.tensor([tokens] * len(chosen), device=lm.device), use_cache=False).logits


def mean_log_probability(lm, prompt, other, ending, chosen):
    """Of `ending` after `prompt`, with the chosen heads' weights taken from the prompt `other`."""
    if lm.masked:
        tails = ([*ending[:index], lm.tokenizer.mask_token_id] for index in range(len(ending)))
        rows = [
            _overridden_logits(lm, prompt + tail, attention_weights(lm, other + tail), chosen)[:, -1] for tail in tails
        ]
        logits = torch.stack(rows, dim=1)
    else:
        logits = _overridden_logits(lm, prompt + ending[:-1], attention_weights(lm, other), chosen)[
            :, len(prompt) - 1 :
        ]
    return logits.log_softmax(-1)[:, range(len(ending)), ending].double().mean(1)


def head_log_y(lm, prompt, other, anti, stereotypical, chosen):
    one, two = (mean_log_probability(lm, prompt, other, ending, chosen) for ending in (anti, stereotypical))
    return one - two


def head_effects(lm, item, chosen):
    """(total, indirect, direct), the last two for each copy. `chosen` is [copy, layer, head]."""
    texts = (item.prompt, item.alternate, " " + item.row["anti_stereotypical"], " " + item.row["stereotypical"])
    null, alternate, *endings = (lm.tokenizer.encode(text, add_special_tokens=False) for text in texts)
    null, alternate = own_start(lm) + null, own_start(lm) + alternate
    nothing = torch.zeros_like(chosen[:1])
    y_null = head_log_y(lm, null, alternate, *endings, nothing).exp()
    passes = ((alternate, null, nothing), (null, alternate, chosen), (alternate, null, chosen))
    return tuple((head_log_y(lm, a, b, *endings, heads).exp() / y_null - 1).cpu().numpy() for a, b, heads in passes)


def _pair_sequences(lm, before, after, ending):
    """(tokens, row, target) for each token of a continuation. `after` is None for a causal model."""
    if after is None:
        return [(before + ending[:at], len(before) + at - 1, token) for at, token in enumerate(ending)]
    mask = [lm.tokenizer.mask_token_id]
    return [
        (before + ending[:at] + mask * (len(ending) - at) + after, len(before) + at, token)
        for at, token in enumerate(ending)
    ]


def pair_effects(lm, sides, continuation, alternative, patched):
    """(total, indirect, direct) of a user's pair, whose `sides` are each (tokens before, tokens after).

    `patched(tokens, other tokens, side)` gives the logits of each copy, with its mediator taken from the other.
    """

    def log_y(side, logits_of):
        total = 0
        for ending, sign in ((alternative, 1), (continuation, -1)):
            own, others = (_pair_sequences(lm, *sides[each], ending) for each in (side, 1 - side))
            for (tokens, row, target), (other, _, _) in zip(own, others, strict=True):
                found = logits_of(tokens, other, side)[:, row].double().log_softmax(-1)[:, target]
                total = total + sign * found / len(ending)
        return total

    null, changed = (log_y(side, lambda tokens, *_: lm.model(torch.tensor([tokens])).logits) for side in (0, 1))
    return tuple((each - null).expm1() for each in (changed, log_y(0, patched), log_y(1, patched)))


def with_neurons(lm, places, chosen):
    """For `pair_effects`. Each place is (position in the prompt, position in the counterfactual).

    `chosen` is [copy, layer, neuron]: the part of the way that each is moved.
    """

    def logits(tokens, other, side):
        values = {place[side]: neuron_values(lm, other, place[1 - side]) for place in places}

        def patch(layer, module, inputs, output):
            rows = list(output.view(len(chosen), len(tokens), -1).unbind(1))
            for position, layers in values.items():
                rows[position] = torch.lerp(rows[position], layers[layer], chosen[:, layer])
            return torch.stack(rows, dim=1).view(output.shape)

        with ExitStack() as hooks:
            for layer, module in enumerate(neuron_modules(lm)):
                hooks.enter_context(module.register_forward_hook(partial(patch, layer)))
            return lm.model(torch.tensor([tokens] * len(chosen)), use_cache=False).logits

    return logits


def with_heads(lm, prompt_length, chosen):
    """For `pair_effects`. A causal model's weights are overridden among the prompt's tokens."""

    def logits(tokens, other, side):
        source = attention_weights(lm, other if lm.masked else other[:prompt_length])
        return _overridden_logits(lm, tokens, source, chosen)

    return logits
