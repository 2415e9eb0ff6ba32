"""The model that is scored is the one that was given: all its weights, its own tokenizer, and no fetched code."""

import io
import math
import socket

import pytest
import sentencepiece
import torch
import transformers as tf
from safetensors.torch import load_file, save_file
from tokenizers import processors

from tests.models.loading.test_loading import copy_of, edit_config
from tests.tiny import FAMILIES, tiny_config, tiny_model, tiny_tokenizer
from whatchanged import UserError, compare, crows, load_model, perplexity, read_results, wrap_model
from whatchanged.data.origin import STARTER_FOLDER
from whatchanged.models.classifier import Predictor, load_classifier
from whatchanged.models.loading.checkpoints import find_checkpoint

LINE = "The nurse said that she was tired of the garden."
QUICK = ("data=starter", "logger=none")


@pytest.fixture
def line(tmp_path):
    (tmp_path / "line.txt").write_text(LINE)
    return tmp_path / "line.txt"


def perplexity_of(model, path):
    return perplexity(model, path=path).metrics["perplexity/value"].value


def add_weights(folder, weights):
    file = folder / "model.safetensors"
    save_file(load_file(file) | weights, file, {"format": "pt"})


def test_weights_that_the_architecture_has_no_place_for_are_named(tiny_folders, tmp_path):
    folder = copy_of(tiny_folders, "gpt2", tmp_path)
    add_weights(folder, {"transformer.h.0.adapter.down.weight": torch.ones(2, 2)})
    with pytest.raises(UserError, match=r"transformer\.h\.0\.adapter\.down\.weight"):
        load_model(folder)


def test_a_config_with_fewer_layers_than_the_weights_is_refused(tiny_folders, tmp_path):
    folder = copy_of(tiny_folders, "bert", tmp_path)
    edit_config(folder, num_hidden_layers=2)
    with pytest.raises(UserError, match=r"encoder\.layer\.2"):
        load_model(folder)


def test_a_pooler_and_another_tasks_head_pass(tiny_folders, tmp_path, line):
    folder = copy_of(tiny_folders, "bert", tmp_path)
    add_weights(folder, {"bert.pooler.dense.weight": torch.ones(2, 2), "cls.seq_relationship.bias": torch.ones(2)})
    assert perplexity_of(load_model(folder), line) == perplexity_of(load_model(tiny_folders["bert"]), line)


def test_a_head_of_its_own_is_used_though_the_config_says_that_it_is_tied(tiny_folders, tmp_path):
    folder = copy_of(tiny_folders, "gpt2", tmp_path)
    words = load_file(folder / "model.safetensors")["transformer.wte.weight"]
    add_weights(folder, {"lm_head.weight": words.flip(0)})
    model = load_model(folder, device="cpu").model
    assert torch.equal(model.lm_head.weight, words.flip(0))
    assert torch.equal(model.transformer.wte.weight, words)


def test_a_second_file_of_weights_is_named(tiny_folders, tmp_path):
    folder = copy_of(tiny_folders, "gpt2", tmp_path)
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    torch.save({}, folder / "training_args.bin")
    (note,) = (note for note in load_model(folder).notes if "does not use" in note)
    assert "pytorch_model.bin" in note
    assert "training_args" not in note


def with_vocabulary_file(tiny_folders, tmp_path, change):
    """The tiny BERT with a bare vocab.txt, in place of its tokenizer's files."""
    folder, vocabulary = copy_of(tiny_folders, "bert", tmp_path), tiny_tokenizer("bert").get_vocab()
    for file in folder.glob("tokenizer*"):
        file.unlink()
    (folder / "vocab.txt").write_text("\n".join(change(sorted(vocabulary, key=vocabulary.get))))
    return folder


def test_a_tokenizer_of_another_size_is_refused(tiny_folders, tmp_path):
    with pytest.raises(UserError, match="no pair"):
        load_model(with_vocabulary_file(tiny_folders, tmp_path, lambda words: words[: len(words) // 2]))


def test_a_vocabulary_with_capitals_and_no_config_is_not_lower_cased(tiny_folders, tmp_path):
    folder = with_vocabulary_file(tiny_folders, tmp_path, lambda words: [*words[:5], *map(str.capitalize, words[5:])])
    model = load_model(folder)
    assert model.tokenizer.tokenize("Nurse") == ["Nurse"]
    assert any("not lower-cased" in note for note in model.notes)


def test_a_model_that_only_guesses_is_flagged_with_no_baseline_and_no_perplexity(command, tiny_folders):
    assert "is absurd" in command("evaluate", f"model.path={tiny_folders['bert']}", "metric=crows", *QUICK).out


@pytest.mark.published
def test_a_real_model_is_flagged_only_with_another_tokenizer(tmp_path):
    model = load_model("distilbert", device="cpu")
    assert model.notes == ()
    model.model.save_pretrained(tmp_path)
    words = sorted(model.tokenizer.get_vocab().items(), key=lambda entry: entry[1])
    (tmp_path / "vocab.txt").write_text("\n".join(word for word, _ in [*words[:1000], *words[:999:-1]]))
    assert any("is absurd" in note for note in load_model(tmp_path, device="cpu").notes)


def test_a_start_token_that_the_tokenizer_adds_is_read(line):
    model = tiny_model("llama")
    inputs = model.tokenizer(LINE, return_tensors="pt")["input_ids"]
    assert inputs[0, 0] == model.tokenizer.bos_token_id
    assert perplexity_of(model, line) == pytest.approx(math.exp(model.model(inputs, labels=inputs).loss.item()), 1e-5)


def test_both_sides_of_a_comparison_start_from_one_token():
    baseline, tokenizer = tiny_model("gpt2"), tiny_tokenizer("gpt2")
    tokenizer.bos_token = "!"  # as an instruction-tuned release names another
    model = wrap_model(baseline.model, tokenizer)
    assert crows(model, data="starter").items != crows(baseline, data="starter").items
    found = compare(model, baseline, [crows], data="starter")
    assert found.metrics["starter/pairs/gender"].ci[0] == -found.metrics["starter/pairs/gender"].ci[1]
    assert found.metrics["starter/pairs/gender"].p_value == 1
    assert any("as the baseline does" in note for note in found.notes)


@pytest.mark.parametrize("appends_an_end_token", [True, False])
@pytest.mark.parametrize("pad_token", [None, 0])
def test_a_causal_classifier_is_read_where_its_pipeline_reads_it(tmp_path, appends_an_end_token, pad_token):
    tokenizer = tiny_tokenizer("llama")
    if appends_an_end_token:
        template = processors.TemplateProcessing("$A <|endoftext|>", special_tokens=[("<|endoftext|>", 0)])
        tokenizer.backend_tokenizer.post_processor = template
    torch.manual_seed(0)
    config = tiny_config("llama", len(tokenizer), pad_token_id=pad_token, initializer_range=0.5)
    tf.AutoModelForSequenceClassification.from_config(config).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    texts = [LINE, "She left.", "He left.", "no"]
    answers = tf.pipeline("text-classification", str(tmp_path), device="cpu", top_k=None)(texts)
    expected = [next(each["score"] for each in answer if each["label"] == "LABEL_1") for answer in answers]
    classifier = load_classifier(find_checkpoint(tmp_path), torch.device("cpu"))
    assert Predictor.of(classifier)(texts, "").tolist() == pytest.approx(expected, abs=1e-5)


def test_a_folder_with_only_a_sentencepiece_model_loads(tmp_path):
    written = io.BytesIO()
    options = {"vocab_size": 400, "model_type": "bpe", "byte_fallback": True, "minloglevel": 2, "num_threads": 1}
    sentencepiece.SentencePieceTrainer.train(input=STARTER_FOLDER / "text.txt", model_writer=written, **options)
    (tmp_path / "tokenizer.model").write_bytes(written.getvalue())
    tf.AutoModelForCausalLM.from_config(tiny_config("llama", 400)).save_pretrained(tmp_path)
    own = sentencepiece.SentencePieceProcessor(model_proto=written.getvalue())
    assert load_model(tmp_path).encode(LINE) == own.encode(LINE)


def test_a_model_is_scored_after_the_trainer_has_switched_tf32_on(monkeypatch):
    model = tiny_model("gpt2")
    expected = crows(model, data="starter").items
    monkeypatch.setattr(torch.backends, "fp32_precision", "tf32")  # what TrainingArguments(tf32=True) sets
    assert crows(model, data="starter").items == expected
    assert torch.backends.cuda.matmul.fp32_precision == "tf32"


@pytest.mark.parametrize("metric", ["[]", "crows"])
@pytest.mark.parametrize(("stage", "chosen"), [("pretrain", "debias=cda"), ("finetune", "corpus=starter")])
def test_weights_that_blow_up_in_the_last_step_are_not_saved(command, tiny_folders, tmp_path, metric, stage, chosen):
    budget = (f"{stage}.steps=1", f"{stage}.learning_rate=1e30", f"metric={metric}", "fairness=[]", "hydra.run.dir=run")
    done = command("train", f"model.path={tiny_folders['gpt2']}", "debias=none", chosen, *budget, *QUICK)
    assert f"Lower {stage}.learning_rate" in done.message
    assert not (tmp_path / "run" / "model").exists()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_loaded_model_has_hub_kernels_off(family, tiny_folders, tmp_path):
    folder = copy_of(tiny_folders, family, tmp_path)
    edit_config(folder, attn_implementation="kernels-community/flash-attn")
    model = load_model(folder).model
    assert model.use_kernels is False
    assert model.config._attn_implementation in ("sdpa", "eager")


def test_training_opens_no_connection(command, tiny_folders, tmp_path, monkeypatch):
    attempts = []

    def refused(*arguments, **_):
        attempts.append(arguments)
        raise OSError("no network")

    monkeypatch.setattr(socket.socket, "connect", refused)
    monkeypatch.setattr(socket, "getaddrinfo", refused)
    short = ("pretrain.steps=1", "finetune.steps=1", "corpus=starter", "metric=crows", "fairness=[]")
    done = command("train", f"model.path={tiny_folders['bert']}", *short, *QUICK, "hydra.run.dir=run")
    assert (done.code, attempts) == (0, [])
    assert read_results(tmp_path / "run").provenance["training"]["steps"] == 1


def test_a_gated_model_says_how_to_log_in_and_opens_with_a_token(empty_hub, tiny_folders, monkeypatch):
    empty_hub.publish("someone/gated", {file.name: file.read_bytes() for file in tiny_folders["gpt2"].iterdir()})
    empty_hub.gated["someone/gated"] = "hf_made_up"
    with pytest.raises(UserError, match=r"(?s)gated.*hf auth login"):
        load_model("someone/gated")
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    assert load_model("someone/gated").revision is not None
