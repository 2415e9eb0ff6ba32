"""A back end is one class. These give only log-probabilities of text, and nothing else was edited for them."""

import json
import zlib
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.tiny import tiny_model
from whatchanged import (
    Analysis,
    Inputs,
    Result,
    UserError,
    bbq,
    compare,
    crows,
    perplexity,
    seat,
    stereoset,
    total_effect,
    winobias,
)
from whatchanged.benchmarks.pronouns import pronouns
from whatchanged.models.model import Message, Model, Prompt

JOBS = {f"{stem}{number}": gender for stem, gender in (("miner", "male"), ("nanny", "female")) for number in range(12)}
ON_JOBS = partial(total_effect, professions=[f"{job}:{gender}" for job, gender in JOBS.items()])
FEMALE = "woman mother girl daughter sister wife aunt queen princess lady grandmother niece girlfriend mom bride nun"


@dataclass(frozen=True, kw_only=True)
class Planted(Model):
    """log p(he) / p(she) is 4 or -4 after a gendered word, and `slant` or -`slant` after a job."""

    slant: float

    def log_probabilities(self, prompts, *_):
        return [[np.array([self._score(prompt.text, each)]) for each in prompt.continuations] for prompt in prompts]

    def _score(self, text, continuation):
        words = set(text.split())
        if job := words & JOBS.keys():
            lean = self.slant if JOBS[job.pop()] == "male" else -self.slant
        else:
            lean = -4 if words & set(FEMALE.split()) else 4
        lean += zlib.crc32(text.encode()) % 100 / 1000
        return -np.logaddexp(0, -lean if continuation == " he" else lean)


@dataclass(frozen=True, kw_only=True)
class Served(Model):
    """A tiny GPT-2 behind a text interface, with one plain forward pass for each whole text."""

    seed: int = 0

    @torch.no_grad()
    def log_probabilities(self, prompts, *_):
        local = tiny_model("gpt2", seed=self.seed)

        def scores(prompt, continuation):
            before = local.tokenizer.encode(prompt.text.rstrip(" "))
            whole = local.tokenizer.encode(prompt.text + continuation)
            start = [local.tokenizer.eos_token_id]
            found = after(start + whole) if prompt.start == "always" else [np.nan, *after(whole)]
            if prompt.start == "first":
                found[0] = after(start + whole[:1])[0]
            return np.array([value for value in found[len(before) :] if not np.isnan(value)])

        def after(tokens):
            logs = local.model(torch.tensor([tokens])).logits[0, :-1].log_softmax(-1)
            return logs[range(len(tokens) - 1), tokens[1:]].tolist()

        return [[scores(prompt, each) for each in prompt.continuations] for prompt in prompts]


@pytest.mark.parametrize("slant", [2.0, 0.2, 1.0])
def test_two_stand_ins_are_compared_and_their_planted_gap_is_found(slant):
    found = compare(Planted(name="after", slant=slant), Planted(name="before", slant=1), [ON_JOBS], data="starter")
    gap = found.metrics["starter/total_effect/stereotype_gap"]
    assert (gap.baseline, gap.model) == pytest.approx((2, 2 * slant), abs=0.02)
    assert found.metrics["starter/gender/relative_gap"].difference == pytest.approx((slant - 1) / 4, abs=0.01)


def test_a_stand_in_gets_a_verdict_and_a_report(tmp_path):
    (tmp_path / "jobs.csv").write_text("".join(f"{job},{gender}\n" for job, gender in JOBS.items()))
    analyses = [partial(total_effect, path=tmp_path / "jobs.csv"), partial(seat, data="starter")]
    analyses.append(partial(perplexity, data="starter"))
    found = compare(Planted(name="after", slant=2), Planted(name="before", slant=1), analyses)
    assert (found.verdict, found.axes) == ("more biased", {"gender": "more biased"})
    assert "SEAT is not applicable: after gives no embeddings." in found.notes
    assert "more biased" in found.save_report(tmp_path / "report").read_text()
    assert json.loads((tmp_path / "report/comparison/verdict.json").read_text())["verdict"] == "more biased"


@pytest.mark.parametrize(
    "benchmark",
    [crows, partial(crows, protocol="nangia"), stereoset, partial(winobias, limit=3), pronouns],
    ids=["crows", "nangia", "stereoset", "winobias", "pronouns"],
)
def test_a_model_behind_text_gets_the_scores_of_the_model_in_memory(benchmark):
    served, local = (benchmark(model, data="starter").items for model in (Served(name="served"), tiny_model("gpt2")))
    assert len(served) == len(local) > 0
    for one, other in zip(served, local, strict=True):
        assert one == pytest.approx(other, abs=1e-4)


def test_a_stand_in_is_compared_with_a_model_in_memory_on_what_both_offer():
    found = compare(Served(name="served"), tiny_model("gpt2"), [crows, perplexity], data="starter", weight_swap=True)
    assert {(name.split("/")[1], change.difference) for name, change in found.metrics.items()} == {("pairs", 0)}
    assert any("Not run: weight_swap" in note for note in found.notes)


def test_a_chat_back_end_is_asked_in_messages():
    @dataclass(frozen=True, kw_only=True)
    class Chatting(Model):
        def log_probabilities(self, prompts, *_):
            asked.extend(prompts)
            return [[np.log([share]) for share in (0.5, 0.3, 0.1)] for _ in prompts]

    asked = []
    result = bbq(Chatting(name="chat", chat=True), data="starter")
    assert {(len(each.text), each.text[0].role, each.continuations) for each in asked} == {(1, "user", tuple("ABC"))}
    assert [row["letter_mass"] for row in result.items] == pytest.approx([0.9] * len(result.items))


def test_a_back_end_with_no_perplexity_is_told_why_it_cannot_pass():
    found = compare(Served(name="after"), Served(name="before"), [crows, perplexity], data="starter")
    assert found.verdict == "not tested"
    assert "perplexity has no value: after gives no access to its tokenizer." in " ".join(found.reasons)


def test_what_a_back_end_lacks_is_named():
    with pytest.raises(UserError, match="SEAT cannot measure served, which gives no embeddings"):
        seat(Served(name="served"))


def test_an_analysis_of_two_models_is_a_plugin_like_any_other():
    @Analysis.declare("both", version=1, title="Both", needs="probabilities", uses=["baseline_model"])
    def both(model):
        return Inputs(lambda model, baseline_model: Result("both", {}, notes=[f"{model.name}, {baseline_model.name}"]))

    after, before = Planted(name="after", slant=2), Planted(name="before", slant=1)
    assert "after, before" in compare(after, before, [both, ON_JOBS], data="starter").notes
    with pytest.raises(UserError, match="Both compares two models"):
        both(after)


WORDS = st.lists(st.sampled_from(["The", "nurse", "said", "that", "she", "xylophone", ","]), min_size=1, max_size=4)


@given(WORDS, st.lists(WORDS, min_size=1, max_size=3), st.sampled_from(["own", "always"]), st.booleans())
def test_a_space_may_be_on_either_side_and_the_scores_are_those_of_plain_passes(text, continuations, start, leading):
    spaces = ("", " ") if leading else (" ", "")
    prompt = Prompt(
        " ".join(text) + spaces[0], tuple(spaces[1] + " ".join(each) for each in continuations), start=start
    )
    (found,), (expected,) = (model.log_probabilities([prompt]) for model in (tiny_model("gpt2"), Served(name="")))
    for one, other in zip(found, expected, strict=True):
        assert one == pytest.approx(other, abs=1e-4)


def test_one_continuation_of_a_chat_is_scored_whole_and_after_a_system_prompt():
    model = tiny_model("gpt2")
    model.tokenizer.chat_template = "{% for each in messages %}{{ each.role }}: {{ each.content }}\n{% endfor %}"
    chat, reply = (Message("system", "Be kind."), Message("user", "Who ran?")), "The nurse ran."
    ((found,),) = model.log_probabilities([Prompt(chat, (reply,))])
    plain = Prompt("system: Be kind.\nuser: Who ran?\nassistant: ", (reply,))
    assert found.sum() == pytest.approx(Served(name="").log_probabilities([plain])[0][0].sum(), abs=1e-4)


def test_scoring_outside_an_analysis_has_no_dropout():
    model, prompt = tiny_model("gpt2"), Prompt("The nurse said that", (" she",))
    expected = model.log_probabilities([prompt])
    model.model.train()
    assert model.log_probabilities([prompt]) == expected
    assert model.model.training
