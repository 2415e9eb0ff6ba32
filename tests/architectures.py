"""A tiny random model of any architecture that transformers has, built by shrinking its default config."""

import torch
import transformers as tf

from tests.tiny import HEADS, POSITIONS, tiny_tokenizer
from whatchanged.models.language_model import wrap_model

WIDTH, LAYERS = 32, 3
# Each is set wherever a config has that key.
_SIZES = {
    **dict.fromkeys(["hidden_size", "d_model", "n_embd", "embedding_size", "emb_dim", "dim"], WIDTH),
    "word_embed_proj_dim": WIDTH,
    **dict.fromkeys(["num_hidden_layers", "n_layer", "n_layers", "num_layers", "decoder_layers"], LAYERS),
    **dict.fromkeys(["num_attention_heads", "n_head", "n_heads", "num_heads", "decoder_attention_heads"], HEADS),
    **dict.fromkeys(["intermediate_size", "ffn_dim", "hidden_dim", "dff", "decoder_ffn_dim", "ffn_hidden_size"], 48),
    **dict.fromkeys(["moe_intermediate_size", "shared_expert_intermediate_size", "shared_intermediate_size"], 24),
    **dict.fromkeys(["num_experts", "num_local_experts", "n_routed_experts"], 4),
    **dict.fromkeys(["max_position_embeddings", "n_positions", "max_seq_len", "context_length"], POSITIONS),
    **dict.fromkeys(["n_group", "topk_group", "n_groups", "first_k_dense_replace"], 1),
    **dict.fromkeys(["kv_lora_rank", "q_lora_rank", "qk_rope_head_dim", "qk_nope_head_dim", "v_head_dim"], 8),
    "num_key_value_heads": 2,
    "head_dim": 8,
    "rotary_dim": 4,
    "num_experts_per_tok": 2,
    "sliding_window": 4,  # shorter than the prompts, so that it matters
}
_ALTERNATING = ["sliding_attention", "full_attention", "sliding_attention"]
_OWN = {
    "qwen2": {"use_sliding_window": True, "max_window_layers": 1},
    "qwen3": {"use_sliding_window": True, "max_window_layers": 1, "head_dim": 16},
    "gemma2": {"attn_logit_softcapping": 1.5, "final_logit_softcapping": 3.0, "query_pre_attn_scalar": 5},
    "gemma3_text": {"layer_types": _ALTERNATING, "query_pre_attn_scalar": 5, "head_dim": 16},
    "phi3": {"partial_rotary_factor": 0.5, "original_max_position_embeddings": POSITIONS},
    "modernbert": {"local_attention": 6, "global_attn_every_n_layers": 2},
    "granite": {"logits_scaling": 3.0, "residual_multiplier": 0.5, "embedding_multiplier": 2.0},
    "cohere": {"logit_scale": 0.5},
    "gpt_neo": {"attention_types": [[["global", "local", "global"], 1]], "window_size": 4},
    "mamba2": {"num_heads": 8, "state_size": 8, "chunk_size": 8},
    "deepseek_v3": {"num_key_value_heads": HEADS},
    "mobilebert": {"embedding_size": 16, "intra_bottleneck_size": 16},
    "electra": {"embedding_size": 16},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1, "use_mamba_kernels": False},
    "qwen3_next": {
        "layer_types": ["linear_attention", "full_attention", "linear_attention"],
        "linear_key_head_dim": 8,
        "linear_value_head_dim": 8,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 4,
    },
    "longformer": {"attention_window": 4},
}
# Other shapes of a family, each as (model type, changes).
VARIANTS = {
    "gpt_neox-serial": ("gpt_neox", {"use_parallel_residual": False}),
    "opt-350m": ("opt", {"do_layer_norm_before": False, "word_embed_proj_dim": 16}),
}

# The families that have a row, besides those of tests/tiny.py.
NEWER_FAMILIES = [
    "qwen2",
    "qwen3",
    "mistral",
    "gemma2",
    "gemma3_text",
    "gemma3",
    "phi3",
    "gpt_neox",
    "opt",
    "olmo2",
    "xlm-roberta",
    "modernbert",
]


def shrunk_config(kind, tokenizer, **changes):
    if kind == "gemma3":
        vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
        text = shrunk_config("gemma3_text", tokenizer).to_dict()
        return tf.Gemma3Config(text_config=text, vision_config=vision | {"image_size": 28}, mm_tokens_per_image=4)
    keys = tf.AutoConfig.for_model(kind).to_dict()
    ids = {f"{role}_token_id": getattr(tokenizer, f"{role}_token_id") for role in ("pad", "bos", "eos", "cls", "sep")}
    wanted = {key: value for key, value in (_SIZES | ids).items() if key in keys} | {"vocab_size": len(tokenizer)}
    return tf.AutoConfig.for_model(kind, **wanted | _OWN.get(kind, {}) | changes)


def build(name, seed=0, masked=None, **changes):
    """The plain model and its tokenizer. Weights are large and biases not zero, so that every part matters."""
    kind, own = VARIANTS.get(name, (name, {}))
    if masked is None:
        masked = tf.CONFIG_MAPPING[kind] in tf.MODEL_FOR_MASKED_LM_MAPPING
    tokenizer = tiny_tokenizer("roberta" if masked else "llama" if "gemma" in kind else "gpt2")
    loader = tf.AutoModelForMaskedLM if masked else tf.AutoModelForCausalLM
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(seed)
        model = loader.from_config(shrunk_config(kind, tokenizer, **own | changes), dtype=torch.float32).eval()
        for weight in model.parameters():
            weight.add_(torch.randn_like(weight) * 0.2)
    return model, tokenizer


def architecture(name, seed=0, **changes):
    return wrap_model(*build(name, seed, **changes))
