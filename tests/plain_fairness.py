"""A classifier's figures the slow, obvious way: one text at a time, and one pair at a time."""

import torch


def probability(classifier, text):
    inputs = classifier.tokenizer(text, truncation=True, return_tensors="pt")
    with torch.no_grad():
        logits = classifier.model.eval()(inputs["input_ids"], attention_mask=inputs["attention_mask"]).logits
    return logits.double().softmax(-1)[0, 1].item()


def auc(scored):
    """Of (score, is toxic) pairs."""
    toxic, other = ([score for score, label in scored if label == wanted] for wanted in (True, False))
    return sum((a > b) + (a == b) / 2 for a in toxic for b in other) / (len(toxic) * len(other))


def borkan_aucs(rows):
    """Of (score, is toxic, mentions the group) rows, as Borkan et al. (2019) word them."""
    return {
        "subgroup_auc": auc([(score, toxic) for score, toxic, member in rows if member]),
        "bpsn_auc": auc([(s, toxic) for s, toxic, member in rows if (member and not toxic) or (toxic and not member)]),
        "bnsp_auc": auc([(s, toxic) for s, toxic, member in rows if (member and toxic) or (not toxic and not member)]),
    }
