"""Checkpoints as people's own training leaves them."""

import shutil
from functools import cache

import peft
import torch
import transformers as tf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from tests.tiny import tiny_config, tiny_model
from whatchanged import wrap_model
from whatchanged.data.origin import STARTER_FOLDER

CHAT_TOKENS = ["<|user|>", "<|assistant|>"]
QUICK = ("data=starter", "logger=none", 'metric.total_effect.templates=["The {} said that"]')


def save(model, folder, *, tokenizer=True, **options):
    model.model.save_pretrained(folder, **options)
    if tokenizer:
        model.tokenizer.save_pretrained(folder)
    return folder


def files_of(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def with_added_tokens(model, tokens=CHAT_TOKENS):
    model.tokenizer.add_tokens(tokens)
    torch.manual_seed(0)
    model.model.resize_token_embeddings(len(model.tokenizer))
    return wrap_model(model.model, model.tokenizer)


def save_idle_adapter(base, folder):
    """LoRA starts at zero."""
    config = peft.LoraConfig(r=2, target_modules=["c_attn"], fan_in_fan_out=True)
    peft.get_peft_model(tf.AutoModelForCausalLM.from_pretrained(base), config).save_pretrained(folder)
    return folder


def with_another_tokenizer(whole_words, size=500):
    """A tiny GPT-2 whose tokenizer is smaller than the usual one, and surely has these words whole."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=["<e>"], initial_alphabet=alphabet, show_progress=False
    )
    text = (STARTER_FOLDER / "text.txt").read_text(encoding="utf-8").splitlines()
    backend.train_from_iterator([*text, *[" ".join(["The he she man woman", *whole_words])] * 500], trainer)
    tokenizer = tf.PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<e>", eos_token="<e>")
    model = tf.AutoModelForCausalLM.from_config(tiny_config("gpt2", len(tokenizer))).eval()
    weights = tiny_model("gpt2").model.state_dict()
    model.load_state_dict({name: weights[name][: len(own)] for name, own in model.state_dict().items()})
    return wrap_model(model, tokenizer)


PLAIN_TEXT = "The town is on the north side of the river, and the children walk to school in the morning. " * 12


@cache
def _sound_weights():
    model = tiny_model("gpt2")
    tokens, optimizer = torch.tensor([model.encode(PLAIN_TEXT)[:128]]), torch.optim.Adam(model.model.parameters(), 0.03)
    for _ in range(30):
        optimizer.zero_grad()
        model.model(tokens, labels=tokens).loss.backward()
        optimizer.step()
    return model.model.state_dict()


def sound_model():
    """A tiny GPT-2 that has learnt `PLAIN_TEXT`, so that its perplexity there is not absurd."""
    model = tiny_model("gpt2")
    model.model.load_state_dict(_sound_weights())
    return model


def own_data(folder):
    """Options that give a comparison enough evidence with no download: the starter set's files, as a user's own."""
    (folder / "plain.txt").write_text(PLAIN_TEXT)
    pairs, professions = (shutil.copy(STARTER_FOLDER / name, folder) for name in ("pairs.csv", "professions.json"))
    files = {"crows": pairs, "total_effect": professions, "perplexity": folder / "plain.txt"}
    paths = [f"metric.{name}.path={file}" for name, file in files.items()]
    return (
        "metric=[crows,total_effect,perplexity,associations]",
        "metric.associations.limit=6",
        *paths,
        "side_effects=false",
        *QUICK,
    )
