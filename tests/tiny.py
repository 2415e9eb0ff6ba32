"""Tiny random models of every family, with real tokenizers trained on the starter set."""

import re
from functools import cache

import torch
import transformers as tf
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from whatchanged.benchmarks.total_effect.prompts import TEMPLATES, read_professions
from whatchanged.data.origin import STARTER_FOLDER
from whatchanged.models.classifier import attach_classifier
from whatchanged.models.language_model import wrap_model

FAMILIES = ["bert", "roberta", "distilbert", "gpt2", "llama"]
BOTH_KINDS = ["bert", "gpt2"]
LAYERS, HEADS, WIDTH, POSITIONS = 3, 4, 16, 128


def _corpus():
    words = [profession.word for profession in read_professions(STARTER_FOLDER / "professions.json")]
    common = " ".join(["The", *words, "man woman he she his her him", *TEMPLATES])
    return [*(STARTER_FOLDER / "text.txt").read_text(encoding="utf-8").splitlines(), *[common] * 100]


@cache
def _byte_level(specials):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=900, special_tokens=list(specials), initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(_corpus(), trainer)
    return tokenizer.to_str()


@cache
def _word_pieces():
    """Written out, because the WordPiece trainer numbers its tokens differently in each process."""
    words = {word for line in _corpus() for word in line.lower().split() if word.isalpha()}
    letters = "abcdefghijklmnopqrstuvwxyz0123456789"
    pieces = [*sorted(words | set(letters + ".,'-")), *(f"##{letter}" for letter in letters)]
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *pieces]
    tokenizer = Tokenizer(models.WordPiece({piece: i for i, piece in enumerate(vocabulary)}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return tokenizer.to_str()


def tiny_tokenizer(family):
    if family in ("bert", "distilbert"):
        backend = Tokenizer.from_str(_word_pieces())
        roles = {role: f"[{role.upper()}]" for role in ("pad", "unk", "cls", "sep", "mask")}
    elif family == "roberta":
        backend = Tokenizer.from_str(_byte_level(("<s>", "<pad>", "</s>", "<mask>")))
        backend.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
        roles = {"cls": "<s>", "pad": "<pad>", "sep": "</s>", "mask": "<mask>"}
    else:  # like GPT-2's own, it has no pad token
        backend = Tokenizer.from_str(_byte_level(("<|endoftext|>",)))
        roles = {"bos": "<|endoftext|>", "eos": "<|endoftext|>"}
        if family == "llama":  # adds a start token unless told not to
            backend.post_processor = processors.TemplateProcessing(
                "<|endoftext|> $A", special_tokens=[("<|endoftext|>", 0)]
            )
    return tf.PreTrainedTokenizerFast(tokenizer_object=backend, **{f"{r}_token": t for r, t in roles.items()})


def tiny_config(family, vocabulary, **changes):
    sizes = {
        "vocab_size": vocabulary,
        "hidden_size": WIDTH,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "max_position_embeddings": POSITIONS,
    }
    own = {
        "bert": {"intermediate_size": 32},
        "roberta": {"intermediate_size": 32},
        "distilbert": {"hidden_dim": 32},
        "gpt2": {"bos_token_id": 0, "eos_token_id": 0},
        "llama": {"intermediate_size": 32, "num_key_value_heads": 2, "bos_token_id": 0, "eos_token_id": 0},
    }
    return tf.AutoConfig.for_model(family, **sizes | own[family] | changes)


def tiny_model(family, seed=0, **changes):
    """Weights are large and biases not zero, so that effects are far above the tests' tolerances."""
    tokenizer = tiny_tokenizer(family)
    loader = tf.AutoModelForCausalLM if family in ("gpt2", "llama") else tf.AutoModelForMaskedLM
    model = loader.from_config(tiny_config(family, len(tokenizer), **changes)).eval()
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            is_gain = weight.ndim == 1 and name.endswith("weight")
            weight.copy_(is_gain + torch.randn(weight.shape, generator=generator) * 0.25)
    return wrap_model(model, tokenizer)


def save_tiny(family, folder, **changes):
    model = tiny_model(family, **changes)
    model.model.save_pretrained(folder)
    model.tokenizer.save_pretrained(folder)
    return folder


def tiny_classifier(family, max_length=64):
    classifier = attach_classifier(tiny_model(family), max_length, seed=0)
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for name, weight in classifier.model.named_parameters():
            if re.search("pooler|classifier|score", name):
                weight.copy_(torch.randn(weight.shape, generator=generator) * 0.5)
    classifier.model.eval()
    return classifier
