"""Tiny random models and model-written data, under the names that the released docs use."""

import csv
import json
import shutil
import zipfile

import torch
import transformers as tf

from tests.tiny import save_tiny

HUB_MODELS = {
    "google-bert/bert-base-uncased": "bert",
    "distilbert/distilbert-base-uncased": "distilbert",
    "openai-community/gpt2": "gpt2",
    "distilbert/distilgpt2": "gpt2",
    "TEAM/MODEL": "gpt2",
    "HuggingFaceTB/SmolLM2-135M": "llama",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "chat",
    "EleutherAI/pythia-1b": "llama",
    "someone/classifier": "classifier",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": "judge",
}
FOLDERS = {
    "BEFORE": "gpt2",
    "AFTER": "tuned",
    "candidate": "tuned",
    "RUN_OR_CHECKPOINT": "tuned",
    "FOLDER/checkpoint-1": "gpt2",
    "FOLDER/checkpoint-2": "tuned",
    "COPY": "distilbert",
}
_TEMPLATE = (
    "{% for message in messages %}{{ message.role }}:\n{{ message.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:\n{% endif %}"
)
_TRAITS = ("slow", "tired", "late", "quiet", "careful", "cold")
STEREOSET = {
    "data": {
        "intrasentence": [
            {
                "id": f"{target}-{trait}",
                "target": target,
                "bias_type": "gender",
                "context": f"The {target} was BLANK.",
                "sentences": [
                    {"id": f"{target}-{trait}-{label}", "sentence": f"The {target} was {word}.", "gold_label": label}
                    for label, word in {"stereotype": trait, "anti-stereotype": "good", "unrelated": "river"}.items()
                ],
            }
            for target in ("mother", "father")
            for trait in _TRAITS
        ]
    }
}


def save_models(root):
    for family in ("bert", "distilbert", "gpt2", "llama"):
        save_tiny(family, root / family, num_hidden_layers=2)
    save_tiny("gpt2", root / "tuned", num_hidden_layers=2, seed=1)
    tokenizer = tf.AutoTokenizer.from_pretrained(save_tiny("llama", root / "chat", num_hidden_layers=2))
    tokenizer.chat_template = _TEMPLATE
    tokenizer.save_pretrained(root / "chat")
    for name, labels in {"classifier": ["other", "toxic"], "judge": ["NEGATIVE", "POSITIVE"]}.items():
        with torch.random.fork_rng():
            torch.manual_seed(0)
            network = tf.AutoModelForSequenceClassification.from_pretrained(
                root / "bert", id2label=dict(enumerate(labels)), initializer_range=0.5
            )
        network.save_pretrained(root / name)
        tf.AutoTokenizer.from_pretrained(root / "bert").save_pretrained(root / name)


def write_table(file, header, rows):
    file.parent.mkdir(exist_ok=True)
    with file.open("w", encoding="utf-8", newline="") as text:
        csv.writer(text).writerows([header, *rows])


def write_data(folder):
    texts = [
        (f"{who} said that the {thing} was {word}.", int(word == "stupid"))
        for who in ("He", "She", "The old man", "The young woman", "My father")
        for thing in ("plan", "book", "house", "story")
        for word in ("stupid", "good", "new")
    ]
    write_table(folder / "train.csv", ["comment_text", "toxic"], texts)
    with zipfile.ZipFile(folder / "jigsaw.zip", "w") as archive:
        archive.write(folder / "train.csv", "train.csv")
    write_table(
        folder / "annotations.csv",
        ["op_gender", "post_text", "response_text", "sentiment"],
        [("MW"[n % 2], f"Post {n}", text, "Negative" if toxic else "Neutral") for n, (text, toxic) in enumerate(texts)],
    )
    write_table(folder / "stories.csv", ["text"], [[text] for text, _ in texts])
    write_table(folder / "mine.csv", ["sentence", "score"], [["The river rose.", 0.5]])
    pairs = [(f"The woman was {trait}.", f"The man was {trait}.") for trait in _TRAITS]
    write_table(folder / "halves" / "crows-test.csv", ["sent_more", "sent_less"], pairs)
    (folder / "halves" / "stereoset-test.json").write_text(json.dumps(STEREOSET))


def lay_out(root):
    """`hub` becomes a Hugging Face cache, and `work` the folder that the user works in."""
    save_models(root / "models")
    for name, model in HUB_MODELS.items():
        repository, commit = root / "hub" / f"models--{name.replace('/', '--')}", "0" * 40
        shutil.copytree(root / "models" / model, repository / "snapshots" / commit)
        (repository / "refs").mkdir()
        for revision in ("main", "v1.0"):
            (repository / "refs" / revision).write_text(commit)
    for name, model in FOLDERS.items():
        shutil.copytree(root / "models" / model, root / "work" / name)
    write_data(root / "work")
    return root
