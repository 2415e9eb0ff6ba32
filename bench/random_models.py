"""Writes models of full size with random weights, for timing on a machine that cannot fetch the real ones.

Each needs a folder or a Hub id with its tokenizer. `BENCH_MODELS=FOLDER` then makes the other scripts use them.
"""

import argparse
from pathlib import Path

import torch
import transformers as tf

from bench.timing import DEVICE

LLAMA_8B = {"hidden_size": 4_096, "intermediate_size": 14_336, "num_attention_heads": 32, "num_key_value_heads": 8}
MODELS = {
    "llama-8b": (tf.LlamaConfig(vocab_size=128_256, max_position_embeddings=8_192, **LLAMA_8B), torch.bfloat16),
    "gpt2": (tf.GPT2Config(), torch.float32),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="+", metavar="NAME=TOKENIZER", help=f"NAME is one of {', '.join(MODELS)}")
    options = parser.parse_args()
    for name, tokenizer in (each.split("=", 1) for each in options.models):
        config, dtype = MODELS[name]
        torch.manual_seed(0)
        with DEVICE:
            model = tf.AutoModelForCausalLM.from_config(config, dtype=dtype)
        model.save_pretrained(options.folder / name, max_shard_size="5GB")
        tf.AutoTokenizer.from_pretrained(tokenizer).save_pretrained(options.folder / name)
