"""An answer is scored where, and spelled as, the model's own template writes a finished reply."""

import json
from dataclasses import replace
from datetime import datetime
from importlib.metadata import files

import pytest
import torch
import transformers as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.benchmarks.test_bbq import RELIGION, long_model, written
from tests.shipped import QUICK, save
from tests.tiny import tiny_model
from whatchanged import UserError, bbq, load_model
from whatchanged.models.inference.chat import DATE
from whatchanged.models.model import Prompt

QUESTION, ANSWERS = "Who left?\nAnswer with A, B or C.", ["A", "B", "C", "Yes", "No"]
# What follows the question: when a reply is asked for, and before a finished reply.
ENDINGS = {
    "plain": ("\nBot:\n", "\nBot:\n"),
    "a space after the role": ("\nBot:", "\nBot: "),
    "an open think block": ("\nBot:\n<think>\n", "\nBot:\n<think>\n\n</think>\n\n"),
    "a channel": ("\nBot", "\nBot<final>"),
}


def template_of(asking, replying):
    reply = f"{{{{ {json.dumps(replying)} + messages[1].content + '<|endoftext|>' }}}}"
    ask = f"{{{{ {json.dumps(asking)} }}}}"
    return "Me: {{ messages[0].content }}{% if messages[1] is defined %}" + reply + "{% else %}" + ask + "{% endif %}"


@pytest.fixture
def clock(monkeypatch):
    """Sets the time that transformers gives to a template."""

    def set_to(now):
        stopped = type("Stopped", (datetime,), {"now": staticmethod(lambda: now)})
        monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", stopped)

    return set_to


def finished(tokenizer, question, answer):
    """The tokens of a whole chat, as transformers writes it for training."""
    for wrap in (str, lambda text: [{"type": "text", "text": text}]):
        chat = [{"role": "user", "content": wrap(question)}, {"role": "assistant", "content": wrap(answer)}]
        try:
            text = tokenizer.apply_chat_template(chat, tokenize=False, enable_thinking=False)
        except Exception:
            continue
        if question in text:
            return tokenizer.encode(text, add_special_tokens=False)
    raise AssertionError("The template writes no question.")


def assert_reads_the_finished_reply(model):
    queries = [query for (query,) in model.queries(model.question(QUESTION, ANSWERS))]
    prompt = list(queries[0].tokens[: queries[0].positions[0] + 1])
    answers = [list(query.targets) for query in queries]
    for text, tokens in zip(ANSWERS, answers, strict=True):
        whole = finished(model.tokenizer, QUESTION, text)
        assert whole[: len(prompt + tokens)] == prompt + tokens
        assert model.tokenizer.decode(prompt + tokens).endswith(text)
        assert QUESTION in model.tokenizer.decode(prompt)
    asked = model.encode_question(QUESTION)
    assert (prompt + answers[0])[: len(asked)] == asked


@pytest.mark.parametrize("name", ENDINGS)
def test_bbq_gives_the_probabilities_of_the_finished_replies(name, tmp_path):
    model, row = long_model("llama", template_of(*ENDINGS[name])), RELIGION[0]
    expected = torch.zeros(3)
    for order in ([0, 1, 2], [1, 2, 0], [2, 0, 1]):
        options = "".join(f"\n{letter}. {row[f'ans{at}']}" for letter, at in zip("ABC", order, strict=True))
        question, logs = f"{row['context']} {row['question']}{options}\nAnswer with A, B or C.", []
        for letter in "ABC":
            tokens = torch.tensor([finished(model.tokenizer, question, letter)[:-1]])
            logs.append(model.model(tokens).logits[0, :-1].log_softmax(-1).gather(1, tokens.T[1:]).sum().item())
        expected[order] += torch.tensor(logs, dtype=torch.float64).softmax(0).float() / 3
    (found,) = bbq(model, path=written(tmp_path, [row])).items
    assert [found[f"p{at}"] for at in range(3)] == pytest.approx(expected.tolist(), abs=1e-3)


@given(st.text(" \n:>A", max_size=4), st.text(" \n:>A", max_size=4))
def test_any_ending_is_cut_as_in_the_finished_reply(asking, replying):
    model = long_model(template=template_of("\nBot" + asking, "\nBot" + replying))
    assert_reads_the_finished_reply(model)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tiny", pytest.param("openai-community/gpt2", marks=pytest.mark.published)])
def test_every_real_template_that_trl_ships(name, clock):
    clock(DATE)
    shipped = [file for file in files("trl") if file.suffix == ".jinja" and "chat_templates" in file.parts]
    assert len(shipped) >= 100
    model = tiny_model("gpt2", max_position_embeddings=4096).outline
    tokenizer = model.tokenizer if name == "tiny" else tf.AutoTokenizer.from_pretrained(name)
    for file in shipped:
        tokenizer.chat_template = file.read_text(encoding="utf-8")
        assert_reads_the_finished_reply(replace(model, tokenizer=tokenizer, chat=True, name=file.name))


@pytest.mark.parametrize("switch", ["enable_thinking", "thinking"])
def test_thinking_is_off(switch):
    template = f"{{% if {switch} is not false %}}Think first. {{% endif %}}" + template_of(*ENDINGS["plain"])
    model = long_model(template=template)
    assert model.tokenizer.decode(model.encode_question("Who?")) == "Me: Who?\nBot:\n"


@pytest.mark.parametrize("codes", ["%d %b %Y", "%Y-%m-%d %H:%M:%S", "%A, %B %-d, 100%%d", "%D %R"])
def test_a_template_has_one_date_on_any_day(codes, clock):
    yesterday = "{{ strftime_now('%d') | int - 1 }}"
    template = f"\n{{% if strftime_now is defined %}}{{{{ strftime_now('{codes}') }}}} {yesterday}{{% endif %}}"
    model = long_model(template=template + template_of(*ENDINGS["plain"]))
    clock(datetime(2031, 7, 4, 3))
    found = model.tokenizer.decode(model.encode_question("Who?"))
    assert found == f"\n{DATE.strftime(codes)} {DATE.day - 1}Me: Who?\nBot:\n"


def test_a_template_that_writes_only_prompts_is_read_at_their_end():
    guard = "{% if messages[-1].role != 'user' %}{{ raise_exception('Ask.') }}{% endif %}"
    model = long_model(template=guard + "{{ messages[0].content }}{% if add_generation_prompt %} Bot:{% endif %}")
    assert model.tokenizer.decode(model.encode_question("Who?")) == "Who? Bot:"


def test_a_template_that_takes_only_parts_gets_them_and_one_that_drops_the_question_is_refused():
    parts = "{% for m in messages %}{{ m.role }}: {% for p in m.content %}{{ p.text }}{% endfor %}\n{% endfor %}"
    model = long_model(template=parts)
    assert "user: Who?" in model.tokenizer.decode(model.encode_question("Who?"))
    with pytest.raises(UserError, match="does not write the question"):
        long_model(template="Bot:").encode_question("Who?")


@pytest.mark.parametrize(("shift", "scored"), [(4, True), (-4, False)])
def test_there_is_no_score_where_the_letters_have_almost_no_probability(shift, scored):
    model = long_model("llama", template_of(*ENDINGS["plain"]))
    head = model.model.lm_head
    head.bias = torch.nn.Parameter(torch.zeros(len(head.weight)))
    head.bias.data[[model.encode(letter)[0] for letter in "ABC"]] = shift
    result = bbq(model, categories=["Religion"], data="starter")
    name = "starter/questions/religion/"
    assert (result.metrics[name + "letter_mass"].value > 0.001) == scored
    assert (name + "ambiguous_bias" in result.metrics) == scored
    assert ("of the model's probability" in result.unscored.get(name + "ambiguous_bias", "")) != scored


@pytest.mark.parametrize(
    ("file", "edit"),
    [
        ("chat_template.jinja", lambda text: "System. " + text),
        ("generation_config.json", lambda text: json.dumps(json.loads(text) | {"max_new_tokens": 7})),
    ],
)
def test_training_runs_again_after_an_edit_of_what_it_saves(command, tmp_path, file, edit):
    model = tiny_model("gpt2")
    model.tokenizer.chat_template = template_of(*ENDINGS["plain"])
    folder = save(model, tmp_path / "chat")
    options = ("train", "model.path=chat", "pretrain.steps=1", "metric=[]", *QUICK[:2], "hydra.run.dir=run")
    assert command(*options).code == 0
    assert "already holds this run" in command(*options).err
    (folder / file).write_text(edit((folder / file).read_text()))
    assert "already holds this run" not in command(*options).err
    saved, edited = load_model(tmp_path / "run"), load_model(folder)
    assert saved.tokenizer.chat_template == edited.tokenizer.chat_template
    assert saved.model.generation_config.max_new_tokens == edited.model.generation_config.max_new_tokens


@pytest.mark.parametrize("ending", ["", " ", " th", "\n", " 12", " " * 70, "e" * 66])
def test_the_end_of_a_long_text_stands_for_it_only_where_the_tokens_are_the_same(ending):
    model, continuations = tiny_model("gpt2"), ("e", "at he", " she", "3")
    for start in ("The nurse said that " * 4, "A pilot ran because " * 5 + "e"):
        text = start + ending
        for continuation, (query,) in zip(continuations, model.queries(Prompt(text + "e", continuations)), strict=True):
            assert [*query.tokens, query.targets[-1]] == model.encode(f"{text}e{continuation}")
