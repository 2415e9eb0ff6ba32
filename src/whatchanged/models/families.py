"""Everything that differs between model families, as one table. A new family is a new row."""

from dataclasses import dataclass, replace
from typing import Literal

from whatchanged.errors import UserError

Objective = Literal["masked", "causal"]


@dataclass(frozen=True)
class BlockLayout:
    """Module paths inside one transformer block."""

    norm_first: bool  # True: a norm before each sublayer. False: after each residual sum.
    attention: str  # has `scaling`
    attention_norm: str
    query_key_value: tuple[str, ...]  # one fused projection, or three
    attention_output: str
    mlp_norm: str
    mlp_input: str  # feeds the activation
    activation: str
    mlp_output: str
    mlp_multiplier: str | None = None  # a gated MLP multiplies the activation by this projection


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
    # Patterns for the attributes that hold the dropout rates in a built model.
    hidden_dropout: tuple[str, ...] = ()
    attention_dropout: tuple[str, ...] = ()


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

# Keyed by the `model_type` of a checkpoint's config.
FAMILIES: dict[str, Family] = {
    "bert": _BERT,
    "roberta": replace(
        _BERT,
        classifier_input="classifier.dense",
        head=("lm_head.dense", "gelu", "lm_head.layer_norm"),
        reserved_positions=2,
    ),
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
    "llama": Family(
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
    ),
}


def family_of(model_type: str | None, source: str) -> Family:
    if model_type not in FAMILIES:
        raise UserError(
            f"{source} is of the model family '{model_type}', which is not supported. "
            f"Use one of: {', '.join(FAMILIES)}."
        )
    return FAMILIES[model_type]
