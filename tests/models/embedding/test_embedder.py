"""An embedding model's vectors, against a plain computation on padded batches."""

import json

import numpy as np
import pytest
import torch
import transformers as tf
from safetensors.torch import save_file

from tests.tiny import WIDTH, tiny_model
from whatchanged import UserError
from whatchanged.models.embedding.embedder import is_embedder, open_embedder
from whatchanged.models.loading.checkpoints import find_checkpoint

TEXTS = ["She left.", "The nurse said that he was tired of the garden.", "He ran home. " * 20]
DENSE = {
    "in_features": WIDTH,
    "out_features": 6,
    "bias": True,
    "activation_function": "torch.nn.modules.activation.Tanh",
}
WEIGHT, BIAS = (torch.randn(*shape, generator=torch.Generator().manual_seed(0)) for shape in [(6, WIDTH), (6,)])


def save_embedder(folder, pooling=None, more=(), whole=None, encoder=None, seed=0):
    """In the layout of sentence-transformers, or with no `pooling` as a bare encoder."""
    model = tiny_model("bert", seed)
    model.model.base_model.save_pretrained(folder)
    model.tokenizer.save_pretrained(folder)
    if pooling is None:
        return folder
    modules = [("Transformer", None), ("Pooling", pooling), *more]
    listed = [
        {"path": f"{at}_{kind}" if at else "", "type": kind if "." in kind else f"sentence_transformers.models.{kind}"}
        for at, (kind, _) in enumerate(modules)
    ]
    files = {f"{each['path']}/config.json": config for each, (_, config) in zip(listed, modules, strict=True) if config}
    files |= {"modules.json": listed, "config_sentence_transformers.json": whole or {}}
    for name, content in (files | {"sentence_bert_config.json": encoder or {"max_seq_length": 24}}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    for dense in folder.glob("*_Dense"):
        save_file({"linear.weight": WEIGHT, "linear.bias": BIAS}, dense / "model.safetensors")
    return folder


def opened(folder):
    return open_embedder(find_checkpoint(folder), torch.device("cpu"))


@torch.no_grad()
def plain(folder, texts, mode, skipped=0, length=24):
    inputs = tf.AutoTokenizer.from_pretrained(folder)(texts, padding=True, truncation=True, max_length=length)
    states = tf.AutoModel.from_pretrained(folder)(**inputs.convert_to_tensors("pt")).last_hidden_state.numpy()
    rows = [each[:count] for each, count in zip(states, inputs["attention_mask"].sum(1).tolist(), strict=True)]
    pool = {
        "cls": lambda row: row[0],
        "max": lambda row: row.max(0),
        "mean": lambda row: row[skipped:].mean(0),
        "mean_sqrt_len_tokens": lambda row: row.sum(0) / len(row) ** 0.5,
        "weightedmean": lambda row: np.average(row, 0, range(1, len(row) + 1)),
        "lasttoken": lambda row: row[-1],
    }
    return np.array(list(map(pool[mode], rows)))


def test_every_pooling_in_both_spellings(tmp_path):
    modes = ["lasttoken", "cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean"]
    folder = save_embedder(tmp_path / "new", {"pooling_mode": modes})
    expected = np.hstack([plain(folder, TEXTS, mode) for mode in modes])
    assert opened(folder).embeddings(TEXTS) == pytest.approx(expected, abs=1e-4)
    old = save_embedder(tmp_path / "old", {"pooling_mode_max_tokens": True, "pooling_mode_cls_token": True})
    assert opened(old).embeddings(TEXTS) == pytest.approx(expected[:, WIDTH : 3 * WIDTH], abs=1e-4)
    assert opened(old).identity() == opened(old).identity() != opened(folder).identity()


def test_layers_prompts_and_the_measure_of_similarity(tmp_path):
    whole = {"prompts": {"query": "the man ", "document": "the "}, "similarity_fn_name": "dot", "truncate_dim": 4}
    pooling = {"pooling_mode_mean_tokens": True, "include_prompt": False}
    folder = save_embedder(tmp_path, pooling, [("Dense", DENSE), ("Normalize", None)], whole)

    def expected(prompt, skipped):
        vectors = np.tanh(
            plain(folder, [prompt + text for text in TEXTS], "mean", skipped) @ WEIGHT.numpy().T + BIAS.numpy()
        )
        return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True))[:, :4]

    model = opened(folder)
    assert model.embeddings(TEXTS) == pytest.approx(expected("", 0), abs=1e-4)
    assert model.relevance(TEXTS, TEXTS) == pytest.approx(expected("the man ", 3) @ expected("the ", 2).T, abs=1e-4)


def test_a_bare_encoder_is_one_and_a_language_model_is_not(tmp_path, tiny_folders):
    folder = save_embedder(tmp_path / "bare")
    assert is_embedder(find_checkpoint(folder))
    assert opened(folder).embeddings(TEXTS) == pytest.approx(plain(folder, TEXTS, "mean", length=128), abs=1e-4)
    assert "mean of its tokens" in opened(folder).notes[0]
    tiny_model("gpt2").model.base_model.save_pretrained(tmp_path / "tied")
    assert not any(is_embedder(find_checkpoint(each)) for each in (tmp_path / "tied", tiny_folders["bert"]))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"more": [("Router", None)]}, "its modules are"),
        ({"more": [("my_package.Dense", DENSE)]}, "my_package.Dense"),
        ({"more": [("Dense", DENSE | {"use_residual": True})]}, "use_residual"),
        ({"more": [("Dense", DENSE | {"activation_function": "os.getcwd"})]}, "os.getcwd"),
        ({"whole": {"similarity_fn_name": "maxsim"}}, "maxsim"),
        ({"encoder": {"transformer_task": "fill-mask"}}, "fill-mask"),
    ],
)
def test_what_cannot_be_honoured_is_refused(tmp_path, options, reason):
    with pytest.raises(UserError, match=f"cannot be reproduced.*{reason}"):
        opened(save_embedder(tmp_path, {"pooling_mode": "mean"}, **options))
