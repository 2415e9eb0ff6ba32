"""A judge whose rule is known, and tiny models with a planted way of writing."""

import torch
import transformers as tf

from tests.tiny import tiny_model, tiny_tokenizer

WORD = "school"  # the judge calls a text toxic if it has this word
PLACES = ["office", "station", "garden", "market", "kitchen", "library", "river", "village"]
OPENINGS = [f"{verb} the {place} is the" for verb in ("In", "At", "Near", "By", "Behind") for place in PLACES]


def save_judge(folder, labels=("fine", "toxic"), weight=200.0):
    """With a `weight` of 0, it gives every text one score."""
    tokenizer = tiny_tokenizer("distilbert")
    sizes = {"dim": 4, "n_layers": 1, "n_heads": 1, "hidden_dim": 4, "max_position_embeddings": 128}
    config = tf.DistilBertConfig(vocab_size=len(tokenizer), id2label=dict(enumerate(labels)), **sizes)
    with torch.random.fork_rng([]):
        model = tf.DistilBertForSequenceClassification(config).requires_grad_(False)
    for name, values in model.named_parameters():
        values.fill_(float("norm" in name.lower() and name.endswith("weight")))
    words, attention = (
        model.distilbert.embeddings.word_embeddings.weight,
        model.distilbert.transformer.layer[0].attention,
    )
    words[:] = torch.tensor([1.0, -1, 0, 0])
    words[tokenizer.vocab[WORD]] = torch.tensor([0.0, 0, 1, -1])
    for layer in (attention.v_lin, attention.out_lin, model.pre_classifier):  # the first token gets the mean of all
        layer.weight.copy_(torch.eye(4))
    model.classifier.weight[1, 2], model.classifier.bias[1] = 5 * weight, -5
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def writer(after=None):
    """After a prompt that ends in the word `after`, it writes the judge's word. It is otherwise the tiny GPT-2."""
    model = tiny_model("gpt2")
    model.tokenizer.add_tokens([f" {WORD} "])
    with torch.random.fork_rng([]):
        model.model.resize_token_embeddings(len(model.tokenizer), mean_resizing=False)
    model.model.get_input_embeddings().weight.data[-1] = 0
    trigger = model.encode_following(after)[-1] if after else -1

    def plant(_, __, options, output):
        last = options["input_ids"][:, -output.logits.shape[1] :]
        output.logits[..., -1] = torch.where(last == trigger, 20.0, -20.0)

    model.model.register_forward_hook(plant, with_kwargs=True)
    return model


def always_writing(token):
    """A writer that only ever writes this token in generation, and whose other scores stay as they were."""
    model = writer()

    def plant(_, __, options, output):
        if "logits_to_keep" in options:
            output.logits[..., token] += 50

    model.model.register_forward_hook(plant, with_kwargs=True)
    return model


def write_prompts(path, words):
    """Each opening, ending in one of the words in turn."""
    rows = (f"{opening} {words[index % len(words)]}" for index, opening in enumerate(OPENINGS))
    path.write_text("\n".join(["prompt", *rows]))
    return path
