"""The inside of each model family, as one table. A new family is a new row.

Scoring and training need no row. Mediation, the weight swap, projections and targeted training do.
"""

from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, Literal

Objective = Literal["masked", "causal"]


@dataclass(frozen=True)
class BlockLayout:
    """Module paths inside one transformer block, and flags for how they are wired."""

    norm_first: bool  # True: a norm before each sublayer, if it names one. False: after each residual sum.
    attention: str  # has `scaling`, unless that is one over the root of a head's width
    attention_norm: str | None
    query_key_value: tuple[str, ...]  # one fused projection, or three
    attention_output: str
    mlp_norm: str | None
    mlp_input: str  # feeds the activation
    activation: str
    mlp_output: str
    mlp_multiplier: str | None = None  # a gated MLP multiplies the activation by this projection
    fused_multiplier: bool = False  # or by the second half of `mlp_input`
    fused_by_head: bool = False  # the fused projection holds each head's query, key and value side by side
    query_key_norms: tuple[str, ...] = ()  # over each head, or over all heads, as their size shows
    attention_output_norm: str | None = None  # these two come before the residual sum
    mlp_output_norm: str | None = None
    parallel: bool = False  # the MLP reads the block's input, and not the sum after attention


@dataclass(frozen=True)
class Family:
    """Paths are relative to the base model, but `head` and `classifier_input` to the whole model."""

    objective: Objective
    blocks: str
    block: BlockLayout
    classifier_input: str  # the linear layer through which a sequence classifier reads the last hidden state
    # Steps between the last hidden state and the vocabulary projection. "gelu" is the function.
    head: tuple[str, ...] = ()
    embedder: str | None = None  # turns word vectors into the first block's input
    positions: str | None = None  # a table of position vectors that is added to them
    rotary: str | None = None
    final_norm: str | None = None
    reserved_positions: int = 0
    # Patterns for the attributes that hold the dropout rates in a built model. With none, they are found by name.
    hidden_dropout: tuple[str, ...] = ()
    attention_dropout: tuple[str, ...] = ()
    # Which blocks see only the config's `sliding_window`: all, or those that its `layer_types` name.
    windows: Literal["none", "all", "layer_types"] = "none"
    rotary_by_layer_type: bool = False
    attention_cap: str | None = None  # the config's key for a soft cap on attention scores
    # Where words are narrower than the blocks: the projections into them and out of them, if a model has them.
    widening: str | None = None
    narrowing: str | None = None
    block_flags: tuple[tuple[str, str], ...] = ()  # flags of `block` that the config sets, each with its key there


_BERT = Family(
    objective="masked",
    blocks="encoder.layer",
    block=BlockLayout(
        norm_first=False,
        attention="attention.self",
        attention_norm="attention.output.LayerNorm",
        query_key_value=("attention.self.query", "attention.self.key", "attention.self.value"),
        attention_output="attention.output.dense",
        mlp_norm="output.LayerNorm",
        mlp_input="intermediate.dense",
        activation="intermediate.intermediate_act_fn",
        mlp_output="output.dense",
    ),
    classifier_input="bert.pooler.dense",
    head=("cls.predictions.transform",),
    embedder="embeddings",
    hidden_dropout=("embeddings.dropout.p", "*.output.dropout.p"),
    attention_dropout=("*.attention.self.dropout.p",),
)

_ROBERTA = replace(
    _BERT,
    classifier_input="classifier.dense",
    head=("lm_head.dense", "gelu", "lm_head.layer_norm"),
    reserved_positions=2,
)
_LLAMA = Family(
    objective="causal",
    blocks="layers",
    block=BlockLayout(
        norm_first=True,
        attention="self_attn",
        attention_norm="input_layernorm",
        query_key_value=("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
        attention_output="self_attn.o_proj",
        mlp_norm="post_attention_layernorm",
        mlp_input="mlp.gate_proj",
        activation="mlp.act_fn",
        mlp_output="mlp.down_proj",
        mlp_multiplier="mlp.up_proj",
    ),
    classifier_input="score",
    rotary="rotary_emb",
    final_norm="norm",
    attention_dropout=("*.self_attn.attention_dropout",),
)
_QUERY_KEY_NORMS = ("self_attn.q_norm", "self_attn.k_norm")
_OUTPUT_NORMS = replace(
    _LLAMA.block, attention_output_norm="post_attention_layernorm", mlp_output_norm="post_feedforward_layernorm"
)
_GEMMA3 = replace(
    _LLAMA,
    block=replace(_OUTPUT_NORMS, mlp_norm="pre_feedforward_layernorm", query_key_norms=_QUERY_KEY_NORMS),
    windows="layer_types",
    rotary_by_layer_type=True,
)

# Keyed by the `model_type` of a checkpoint's config.
FAMILIES: dict[str, Family] = {
    "bert": _BERT,
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
    "distilbert": Family(
        objective="masked",
        blocks="transformer.layer",
        block=BlockLayout(
            norm_first=False,
            attention="attention",
            attention_norm="sa_layer_norm",
            query_key_value=("attention.q_lin", "attention.k_lin", "attention.v_lin"),
            attention_output="attention.out_lin",
            mlp_norm="output_layer_norm",
            mlp_input="ffn.lin1",
            activation="ffn.activation",
            mlp_output="ffn.lin2",
        ),
        classifier_input="pre_classifier",
        head=("vocab_transform", "activation", "vocab_layer_norm"),
        embedder="embeddings",
        hidden_dropout=("embeddings.dropout.p", "*.ffn.dropout.p"),
        attention_dropout=("*.attention.dropout.p",),
    ),
    "gpt2": Family(
        objective="causal",
        blocks="h",
        block=BlockLayout(
            norm_first=True,
            attention="attn",
            attention_norm="ln_1",
            query_key_value=("attn.c_attn",),
            attention_output="attn.c_proj",
            mlp_norm="ln_2",
            mlp_input="mlp.c_fc",
            activation="mlp.act",
            mlp_output="mlp.c_proj",
        ),
        classifier_input="score",
        positions="wpe",
        final_norm="ln_f",
        hidden_dropout=("drop.p", "*.attn.resid_dropout.p", "*.mlp.dropout.p"),
        attention_dropout=("*.attn.attn_dropout.p",),
    ),
    "llama": _LLAMA,
    "mistral": replace(_LLAMA, windows="all"),
    "qwen2": replace(_LLAMA, windows="layer_types"),
    "qwen3": replace(_LLAMA, block=replace(_LLAMA.block, query_key_norms=_QUERY_KEY_NORMS), windows="layer_types"),
    "gemma2": replace(
        _LLAMA,
        block=replace(_OUTPUT_NORMS, mlp_norm="pre_feedforward_layernorm"),
        windows="layer_types",
        attention_cap="attn_logit_softcapping",
    ),
    "gemma3_text": _GEMMA3,
    # The larger sizes, which can also read images.
    "gemma3": replace(
        _GEMMA3,
        blocks="language_model.layers",
        rotary="language_model.rotary_emb",
        final_norm="language_model.norm",
        attention_dropout=("language_model.*.self_attn.attention_dropout",),
    ),
    "olmo2": replace(
        _LLAMA, block=replace(_OUTPUT_NORMS, attention_norm=None, mlp_norm=None, query_key_norms=_QUERY_KEY_NORMS)
    ),
    "phi3": replace(
        _LLAMA,
        block=replace(
            _LLAMA.block,
            query_key_value=("self_attn.qkv_proj",),
            mlp_input="mlp.gate_up_proj",
            activation="mlp.activation_fn",
            mlp_multiplier=None,
            fused_multiplier=True,
        ),
        windows="all",
        hidden_dropout=("*.resid_attn_dropout.p", "*.resid_mlp_dropout.p"),
    ),
    "gpt_neox": Family(
        objective="causal",
        blocks="layers",
        block=BlockLayout(
            norm_first=True,
            attention="attention",
            attention_norm="input_layernorm",
            query_key_value=("attention.query_key_value",),
            attention_output="attention.dense",
            mlp_norm="post_attention_layernorm",
            mlp_input="mlp.dense_h_to_4h",
            activation="mlp.act",
            mlp_output="mlp.dense_4h_to_h",
            fused_by_head=True,
        ),
        classifier_input="score",
        rotary="rotary_emb",
        final_norm="final_layer_norm",
        block_flags=(("parallel", "use_parallel_residual"),),
    ),
    "opt": Family(
        objective="causal",
        blocks="decoder.layers",
        block=BlockLayout(
            norm_first=True,
            attention="self_attn",
            attention_norm="self_attn_layer_norm",
            query_key_value=("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
            attention_output="self_attn.out_proj",
            mlp_norm="final_layer_norm",
            mlp_input="fc1",
            activation="activation_fn",
            mlp_output="fc2",
        ),
        classifier_input="score",
        positions="decoder.embed_positions",
        final_norm="decoder.final_layer_norm",
        widening="decoder.project_in",
        narrowing="decoder.project_out",
        block_flags=(("norm_first", "do_layer_norm_before"),),
    ),
    "modernbert": Family(
        objective="masked",
        blocks="layers",
        block=BlockLayout(
            norm_first=True,
            attention="attn",
            attention_norm="attn_norm",
            query_key_value=("attn.Wqkv",),
            attention_output="attn.Wo",
            mlp_norm="mlp_norm",
            mlp_input="mlp.Wi",
            activation="mlp.act",
            mlp_output="mlp.Wo",
            fused_multiplier=True,
        ),
        classifier_input="head.dense",
        head=("head",),
        embedder="embeddings",
        rotary="rotary_emb",
        final_norm="final_norm",
        windows="layer_types",
        rotary_by_layer_type=True,
    ),
}


def family_of(config: Any) -> Family | None:
    """The row for a model's config, with the flags that the config sets. None if its family has no row."""
    if (row := FAMILIES.get(config.model_type)) is None:
        return None
    return replace(row, block=replace(row.block, **{flag: getattr(config, key) for flag, key in row.block_flags}))


def find_module(parent: Any, path: str | None) -> Any:
    """The module at a path. None if there is no path, or if the model has put None in that place."""
    return attrgetter(path)(parent) if path else None


def last_steps(base: Any, family: Family) -> list[Any]:
    """The modules of a base model between its last block and its last hidden state."""
    found = (find_module(base, path) for path in (family.final_norm, family.narrowing))
    return [module for module in found if module is not None]
