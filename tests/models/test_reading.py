import pytest

from tests import plain_benchmarks as plain
from tests.benchmarks.test_perplexity import TEXT
from tests.cli.test_runs import QUICK
from tests.tiny import POSITIONS, tiny_model
from whatchanged import UserError, load_model, perplexity, read_results
from whatchanged.models.language_model import reading_as

TEMPLATE = "{{ bos_token }}Q: {{ messages[0].content }}{% if add_generation_prompt %} A:{% endif %}"


@pytest.mark.parametrize(("family", "wanted"), [("gpt2", True), ("llama", False)])
def test_the_start_token_can_be_switched_and_stays_so_when_saved(family, wanted, tiny_folders, tmp_path):
    own, switched = load_model(tiny_folders[family]), load_model(tiny_folders[family], start_token=wanted)
    assert (bool(own.opening), bool(switched.opening)) == (not wanted, wanted)
    assert own.identity() != switched.identity()
    found = perplexity(switched, data="starter", windows=1).metrics["starter/perplexity/value"].value
    tokens = [0] * wanted + own.encode(TEXT)[:POSITIONS]
    scores = plain.log_probabilities(own, tokens[:-1])[range(len(tokens) - 1), tokens[1:]]
    assert found == pytest.approx(scores.mean().neg().exp().item(), rel=1e-4)
    switched.model.save_pretrained(tmp_path)
    switched.tokenizer.save_pretrained(tmp_path)
    assert load_model(tmp_path).opening == switched.opening


@pytest.mark.slow
@pytest.mark.parametrize(("trained", "evaluated"), [("true", "auto"), ("auto", "true")])
def test_a_run_and_its_untouched_model_are_read_alike(trained, evaluated, command, tiny_folders, tmp_path):
    start, options = f"model.path={tiny_folders['gpt2']}", (*QUICK, "metric=perplexity")
    command("train", start, *options, "pretrain.steps=1", f"model.start_token={trained}", "hydra.run.dir=run")
    command("evaluate", start, *options, "model.start_token=true", "hydra.run.dir=expected")
    expected = read_results(tmp_path / "expected").metrics["starter/perplexity/value"].value
    for reuse in ("true", "false"):
        more = (f"model.start_token={evaluated}", f"reuse={reuse}", "hydra.run.dir=again")
        assert command("evaluate", "model.path=run", *options, *more).code == 0
        assert read_results(tmp_path / "again").untouched["starter/perplexity/value"].value == pytest.approx(expected)


def test_a_question_goes_through_the_chat_template_with_one_start_token(tmp_path):
    model = tiny_model("llama")
    model.tokenizer.chat_template = TEMPLATE
    for part in (model.model, model.tokenizer):
        part.save_pretrained(tmp_path)
    asked = [load_model(tmp_path, chat=chat).encode_question("Who?") for chat in ("auto", True, False)]
    chat, plain_text = "<|endoftext|>Q: Who? A:", "<|endoftext|>Who?\nAnswer:"
    assert [model.tokenizer.decode(tokens) for tokens in asked] == [chat, chat, plain_text]


@pytest.mark.parametrize(
    ("family", "options", "reason"),
    [
        ("gpt2", {"chat": True}, "has no chat template"),
        ("gpt2", {"start_token": "yes"}, "Write auto, true or false"),
        ("bert", {"start_token": False}, "is for causal models"),
    ],
)
def test_a_setting_that_cannot_hold_is_refused(family, options, reason):
    with pytest.raises(UserError, match=reason):
        reading_as(tiny_model(family), **options)
