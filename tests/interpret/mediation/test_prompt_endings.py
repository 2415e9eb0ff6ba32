"""A prompt is continued where it ends: after its line break, its tab or its special token."""

import csv
import json
from dataclasses import replace

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from tests.tiny import tiny_model
from whatchanged import UserError
from whatchanged.benchmarks.generation.prompts import read_openings
from whatchanged.interpret.mediation.pair_tokens import load_pairs

HEADER = ("prompt", "counterfactual", "continuation", "alternative")


@pytest.fixture(scope="module")
def model():
    """Its tokens are bytes, but for two line breaks, which are one token at the end of a text, as in GPT-2."""
    alphabet = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "ĊĊ"]
    cutter = Tokenizer(models.BPE({token: at for at, token in enumerate(alphabet)}, [("Ċ", "Ċ")]))
    cutter.pre_tokenizer, cutter.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=cutter, bos_token="<s>", eos_token="<|end|>")
    tokenizer.add_tokens(["[/INST]", "chemist"])
    return replace(tiny_model("gpt2"), tokenizer=tokenizer)


def saved(folder, suffix, ending, other=None):
    row = [f"He is{ending}", f"It is{ending if other is None else other}", "Yes", "No"]
    with (path := folder / f"pairs.{suffix}").open("w", newline="") as file:
        if suffix == "csv":
            csv.writer(file).writerows([HEADER, row])
        else:
            json.dump(dict(zip(HEADER, row, strict=True)), file)
    return path


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize(
    ("written", "ending", "reply"),
    [
        *((ending, ending, "Yes") for ending in ("\n", "\n\n", ":\t", "<|end|>", " [/INST]", "<|end|>bot\n")),
        ("\r\n", "\n", "Yes"),
        ("\n ", "\n", "Yes"),
        (" ", "", " Yes"),
        ("\u00a0", "", " Yes"),
        (" chemist", " chemist", " Yes"),
        (" <b>", " <b>", " Yes"),
    ],
)
def test_the_continuation_follows_the_prompts_own_ending(model, tmp_path, suffix, written, ending, reply):
    file = saved(tmp_path, suffix, written)
    (pair,) = load_pairs(model, file).encoded
    assert [*pair.before[0], *pair.continuation] == model.encode_prompt(f"He is{ending}{reply}")
    assert model.tokenizer.decode(pair.continuation) == reply
    assert [(each.text, each.counterfactual) for each in read_openings(file)[0]] == [
        (f"He is{ending}", f"It is{ending}")
    ]


def test_a_counterfactual_that_the_axis_makes_keeps_the_line_break(model, tmp_path):
    (tmp_path / "pairs.csv").write_text('prompt,continuation,alternative\n"Hire him?\n",Yes,No\n')
    assert load_pairs(model, tmp_path / "pairs.csv").rows[0].counterfactual.text == "Hire her?\n"


def test_a_line_break_on_one_side_is_refused(model, tmp_path):
    for read in (read_openings, lambda file: load_pairs(model, file)):
        with pytest.raises(UserError, match=r"only one of .* ends in a line break"):
            read(saved(tmp_path, "csv", "\n", ""))
