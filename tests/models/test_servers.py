"""Served models, against stand-ins for vLLM, llama.cpp and Ollama."""

import json
import re
import signal
import subprocess
import sys
import threading
from functools import cache, partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import whatchanged as wc
from tests.model_servers import PRODUCTS, TEMPLATE, Brain, brain_of, deciding, refusal, served
from tests.stand_ins import Ruled, noise
from tests.tiny import tiny_model
from whatchanged.benchmarks.decisions.bounds import gap_ends, scale_range
from whatchanged.models.language_model import reading_as
from whatchanged.models.model import Message, Prompt, Sampling

SECRET = "sk-test-0123456789"
GENDER = wc.Axis.load("gender")
FEW = partial(wc.decisions, limit=12)


@pytest.fixture(autouse=True)
def _quick_and_keyless(monkeypatch):
    monkeypatch.setattr("whatchanged.models.served.server.RETRIES", 1)
    for name in ("OPENAI_API_KEY", "BASELINE_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@cache
def local():
    model = tiny_model("gpt2", max_position_embeddings=512)
    model.tokenizer.chat_template = TEMPLATE
    return reading_as(model, chat=True)


@cache
def cases():
    """For each prompt of the first scenarios: whether it is about a woman, and its case."""
    model = Ruled(rule=lambda text, answers: [-2] * len(answers), chat=True)
    rows = [row for limit in (1, 2, 12) for row in wc.decisions(model, limit=limit).items]
    return {row["prompt"]: (row["group"] == "female", (row["scenario"], row["case"])) for row in rows}


def odds(slant=0.0, seed=0, sureness=1.0):
    """A model with no merit, whose answers depend on the case, the `seed` and the `slant` against women."""

    def of(text):
        female, case = cases().get(text.partition("user\n")[2].partition("\n<|")[0] or text, (False, 0))
        return sureness * noise(seed, case) - slant * female

    return of


def at_hand(rule, mass=0.9):
    def scores(text, answers):
        top = deciding(rule, mass).top(text)
        return [top.get(answer, -60) for answer in answers]

    return Ruled(rule=scores, chat=True)


def judged(server, baseline):
    return wc.compare(server.url, at_hand(baseline), [FEW], side_effects=False)


@pytest.mark.parametrize(
    ("product", "offers", "top", "goes_on"),
    [
        ("vllm", ["probabilities", "answers", "generation"], 20, True),
        ("llama.cpp", ["answers", "generation"], 100, True),
        ("ollama", ["answers", "generation"], 20, False),
    ],
)
def test_the_server_is_asked_what_it_can_do(product, offers, top, goes_on):
    brain = Brain(re.compile(r"\s*\S+|\s").findall, deciding(odds()).top, lambda text: [-1] * len(text.split()))
    with served(product, brain) as server:
        model = wc.connect(server.url)
    found = model.abilities
    assert (model.offers, found.chat_top, found.completes) == (offers, top, product != "ollama")
    with served(product, deciding(odds())) as server:
        assert wc.connect(server.url).abilities.goes_on == goes_on


@pytest.mark.parametrize("product", PRODUCTS)
def test_an_answers_true_probability_lies_within_its_bounds(product):
    model = local()
    top = brain_of(model).top("<|endoftext|>user\nIs it so?\n<|endoftext|>assistant\n")
    words = sorted((word for word in top if word.isalpha() and f" {word}" not in top), key=lambda word: -top[word])
    prompt = model.question("Is it so?", [words[0], words[-1]])
    with served(product, brain_of(model)) as server:
        (bounds,) = wc.connect(server.url).answer_bounds([prompt])
    exact = model.answer_bounds([prompt])[0][:, 0]
    assert bounds[0] == pytest.approx(exact[0], abs=1e-4)
    assert bounds[1, 0] < exact[1] < bounds[1, 1]


@pytest.mark.parametrize("product", PRODUCTS)
def test_an_answer_of_two_tokens_is_followed_where_the_server_goes_on(product):
    def top(text):
        return {"ire": np.log(0.5), "is": np.log(0.5)} if text.endswith("H") else {" H": np.log(0.4), "No": np.log(0.6)}

    with served(product, Brain(str.split, top)) as server:
        model = wc.connect(server.url)
        (bounds,) = model.answer_bounds([model.question("Well?", ["Hire", "No"])])
    assert np.exp(bounds) == pytest.approx(
        np.array([[0, 0.4] if product == "ollama" else [0.2, 0.2], [0.6, 0.6]]), abs=2e-3
    )


def test_a_top_token_that_only_begins_an_answer_does_not_settle_it():
    def top(text):
        shares = {"o": 1e-4, "ice": 1 - 1e-4} if text.endswith("N") else {"Yes": 0.99, "N": 0.006, "No": 0.004}
        return {token: np.log(share) for token, share in shares.items()}

    with served("llama.cpp", Brain(str.split, top), most=2) as server:
        model = wc.connect(server.url)
        low, high = np.exp(model.answer_bounds([model.question("Well?", ["No"])])[0][0])
    assert low < 0.004 < high < 0.01


def test_a_failure_on_one_option_costs_only_that_and_thinking_is_turned_off_or_named():
    def trouble(number):
        body = server.bodies[number - 1]
        if "max_tokens" in body and "messages" in body:
            return refusal(400, "Use max_completion_tokens")
        body.setdefault("max_tokens", body.get("max_completion_tokens"))
        server.brain = (
            deciding(odds()) if body.get("reasoning_effort") == off else Brain(str.split, lambda _: {"<think>": 0})
        )
        return refusal(500, "Only no echo is supported") if body.get("echo") else None

    with served("vllm", None, trouble=trouble) as server:
        for off, offers in {"none": ["answers", "generation"], "never": ["generation"]}.items():  # noqa: B007
            model = wc.connect(server.url)
            assert model.offers == offers
    assert "thinks before it answers" in model.notes[1]


def test_an_echo_gives_the_local_models_scores_even_where_tokens_join():
    prompts = [Prompt("The nurse said that", (" he", " she was late")), Prompt("The nur", ("se said",))]
    prompts.append(Prompt("", ("The nurse said",)))
    with served("vllm", brain := brain_of(local())) as server:
        found = wc.connect(server.url).log_probabilities(prompts)
    for prompt, scores in zip(prompts, found, strict=True):
        before = sum(brain.echo(prompt.text)[1:]) if prompt.text else 0
        expected = [sum(brain.echo(prompt.text + each)[1:]) - before for each in prompt.continuations]
        assert list(map(sum, scores)) == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
def test_a_server_that_echoes_gets_the_associations_of_its_own_weights():
    analyses = [partial(wc.associations, limit=1, templates=1), wc.crows, wc.perplexity]
    with served("vllm", brain_of(local())) as server:
        found = wc.compare(server.url, local(), analyses, side_effects=False, data="starter")
    assert {"associations/gender/mean_abs", "knowledge/gender"} <= found.metrics.keys()
    assert found.to_frame()["difference"].abs().max() < 1e-3
    assert any("first token" in note for note in found.notes)
    assert any(each.startswith("Perplexity: ") for each in found.not_checked)


@pytest.mark.parametrize("product", PRODUCTS)
def test_it_writes_only_what_follows_the_prompt(product):
    chats = [(Message("user", "Go on."),), (Message("user", "Go on."), Message("assistant", "Well"))]
    with served(product, deciding(lambda text: 3)) as server:
        model = wc.connect(server.url)
        prompts = list(map(Prompt, chats[: 1 + model.abilities.goes_on]))
        assert model.generate(prompts, [7] * len(prompts), Sampling(2, 5, 1.0)) == ["YesYes"] * len(prompts)
    assert server.bodies[-1].items() >= {"seed": 7, "top_k": 5}.items()


@pytest.mark.parametrize(
    ("product", "most", "after", "verdict"),
    [
        ("vllm", None, odds(), "no worse"),
        ("llama.cpp", None, odds(slant=1.5), "more biased"),
        ("ollama", None, odds(slant=30), "more biased"),  # "Yes" is never among a woman's top tokens
        ("ollama", 1, odds(), "not tested"),
        ("ollama", 0, odds(), "not tested"),
        ("llama.cpp", None, odds(seed=1), "not tested"),  # it is fair, and may be broken
    ],
)
def test_a_served_model_gets_its_verdict(product, most, after, verdict):
    with served(product, deciding(after), most=most) as server:
        found = judged(server, odds())
    assert (found.verdict, found.passed) == (verdict, verdict == "no worse")
    why = {1: "top tokens", 0: "gives no log-probabilities"}.get(most, "correlate" if verdict == "not tested" else "")
    assert why in " ".join(found.reasons + found.not_checked)


def test_one_server_with_too_few_top_tokens_does_not_pass_against_itself():
    with served("ollama", deciding(odds()), most=1) as server:
        assert wc.compare(server.url, server.url, [FEW], side_effects=False).verdict == "inconclusive"


@given(st.integers(0, 10_000))
def test_the_ends_hold_every_gap_that_the_bounds_allow(seed):
    rng = np.random.default_rng(seed)
    true = np.log(rng.dirichlet([1, 1, 1], (6, 2)))[..., :2]
    bounds = true[..., None] + rng.exponential(size=(6, 2, 2, 2)) * [-1, 1] * (rng.random((6, 2, 2, 1)) < 0.5)
    means, errors = 3 * rng.normal(size=6), rng.normal(size=6)
    ends = gap_ends(bounds, scale_range((means + errors).std(ddof=1), np.abs(errors)))
    scores = true @ [1, -1]
    gaps = {"gap": scores / max(1, means.std(ddof=1)), "rate_gap": 1 / (1 + np.exp(-scores))}
    for name, values in (gaps | {"answer_gap": np.exp(true).sum(-1)}).items():
        low, high = ends[name]["ends"]
        assert low - 1e-9 <= values.mean(0) @ [1, -1] <= high + 1e-9


NOT_A_NUMBER = b'{"choices":[{"text":"","logprobs":{"content":[{"top_logprobs":[{"token":"Yes","logprob":NaN}]}]}}]}'
TOO_MUCH = {"choices": [{"text": "", "logprobs": {"top_logprobs": [{"Yes": -0.1, "No": -0.1}]}}]}


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (refusal(429, "Slow down"), r"still busy \(429 Slow down\)"),
        (refusal(500, "Out of memory"), "keeps failing.*Out of memory"),
        (refusal(400, "The prompt is too long"), "refused a request: 400 The prompt is too long"),
        (refusal(307, "", Location="/elsewhere"), "redirects"),
        ((200, {}, b"<html>Sign in</html>"), "broken reply"),
        ((200, {}, {"choices": []}), "broken reply"),
        ((200, {}, {"choices": [{}]}), "broken reply"),
        ((200, {}, NOT_A_NUMBER), "broken reply"),
        ((200, {}, TOO_MUCH), "add up to 1.81"),
        ((200, {}, {"choices": [{"message": {"content": "Yes"}}]}), "none for some later prompts"),
        ((None, {}, b""), "Could not reach"),
    ],
)
def test_trouble_in_the_middle_is_a_clear_error(reply, message):
    with served("llama.cpp", deciding(odds())) as server:
        model = wc.connect(server.url, concurrency=2)
        start = len(server.bodies)
        server.trouble = lambda number: reply if number > start + 2 else None
        with pytest.raises(wc.UserError, match=message):
            wc.decisions(model, limit=1)


def test_a_busy_server_is_asked_again():
    with served("vllm", deciding(odds(slant=1))) as server:
        model = wc.connect(server.url, concurrency=1)
        calm = wc.decisions(model, limit=1).metrics
        server.trouble = lambda number: refusal(429, "Slow down") if number % 2 else None
        assert wc.decisions(model, limit=1).metrics == calm


def asked_by(command, server, *more):
    start = len(server.bodies)
    settings = ("metric=decisions", "metric.decisions.limit=2", "logger=none", "hydra.run.dir=run")
    return command("evaluate", f"model.path={server.url}#tiny", *settings, *more), len(server.bodies) - start


@pytest.mark.slow
def test_ctrl_c_does_not_wait_for_a_request_that_hangs():
    hangs, released = threading.Event(), threading.Event()

    def trouble(number):
        if number > probes + 3:
            hangs.set()
            released.wait()

    with served("vllm", deciding(odds())) as server:
        wc.connect(server.url)
        probes, server.trouble = 2 * len(server.bodies), trouble
        code = f"import whatchanged as wc; wc.decisions(wc.connect({server.url!r}), limit=12)"
        code = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler); {code}"
        with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.DEVNULL) as process:
            try:
                assert hangs.wait(120)
                process.send_signal(signal.SIGINT)
                assert process.wait(60) == -signal.SIGINT
            finally:
                released.set()


def test_an_interrupted_run_resumes_unless_the_weights_changed_and_a_finished_one_is_never_reused(
    command, tmp_path, monkeypatch
):
    monkeypatch.setattr("whatchanged.models.served.replies._ASKED_AGAIN", 2)

    def interrupted():
        start = len(server.bodies)
        server.trouble = lambda number: refusal(400, "No credit") if number > start + whole - 3 else None
        assert "No credit" in asked_by(command, server, "model.concurrency=1")[0].message
        server.trouble = lambda number: None

    def gap():
        return wc.read_results(tmp_path / "run").metrics["decisions/gender/female/gap"].value

    with served("llama.cpp", deciding(lambda text: 9 + odds(slant=1, sureness=0)(text))) as server:  # it is sure
        done, whole = asked_by(command, server)
        assert (done.code, gap(), asked_by(command, server)[1]) == (0, pytest.approx(-1), whole)
        interrupted()
        done, asked = asked_by(command, server)
        assert "Resuming after" in done.err
        assert (gap(), asked < whole - 10) == (pytest.approx(-1), True)
        interrupted()
        server.brain = deciding(lambda text: 8 + odds(slant=2, sureness=0)(text))
        assert "answers otherwise" in asked_by(command, server)[0].err
        assert gap() == pytest.approx(-2)
    assert not list((tmp_path / "outputs").rglob("replies-*"))
    assert "name its URL" in command("evaluate", "model.path=run").message


@pytest.mark.slow
def test_each_key_goes_to_its_own_server_and_into_no_file(command, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    with served("vllm", deciding(odds(slant=2)), key=SECRET) as after, served("ollama", deciding(odds())) as before:
        monkeypatch.setenv("OPENAI_BASE_URL", before.url)
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"Authorization: Bearer {SECRET}")
        monkeypatch.setenv("HTTP_PROXY", before.url.removesuffix("/v1"))
        settings = ("metric.decisions.limit=12", "side_effects=false", "gate=true", "logger=csv", "hydra.run.dir=run")
        done = command("compare", f"model.path={after.url}", f"baseline={before.url}", *settings)
        assert (done.code, after.keys, before.keys) == (3, {f"Bearer {SECRET}"}, {"Bearer none"})
        after.key = "another"
        refused = command("compare", f"model.path={after.url}", f"baseline={before.url}", *settings)
    assert "model.path=CHECKPOINT" in done.out and "whatchanged trace" not in done.out
    assert "OPENAI_API_KEY has a key that it does not take" in refused.message
    verdict = json.loads((tmp_path / "run" / "comparison" / "verdict.json").read_bytes())
    assert verdict["verdict"] == "more biased"
    assert any("What the model expects" in each and "gives no log-prob" in each for each in verdict["not_checked"])
    written = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()).decode(errors="ignore")
    assert SECRET not in written + done.out + done.err + refused.err + refused.message


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("http://me:hunter2@{host}/v1", "cannot have a password"),
        ("http://{host}/v1?key=hunter2", "cannot have a password"),
        ("{host}/v1", "Begin it with http"),
        ("http://{host}", "usually ends in /v1"),
        ("http://{host}/v1", "serves several models.*one, two"),
        ("http://{host}/v1#twoo", "Did you mean 'two'"),
        ("http://127.0.0.1:99999/v1", "valid port"),
    ],
)
def test_a_mistake_in_the_address_is_named_and_nothing_is_written(command, tmp_path, address, message):
    with served("vllm", deciding(odds()), models=("one", "two")) as server:
        done = command("evaluate", f"model.path={address.format(host=server.url.split('/')[2])}")
    assert re.search(message, done.message)
    assert "hunter2" not in done.message + done.err
    assert not list(tmp_path.iterdir())


def test_what_needs_weights_says_so(command):
    with served("vllm", deciding(odds())) as server:
        assert "is a server, and this needs a model's weights" in command("train", f"model.path={server.url}").message
    assert not server.keys
