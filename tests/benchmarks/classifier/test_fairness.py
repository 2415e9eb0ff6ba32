import csv
import re

import numpy as np
import pytest
import torch
from torchmetrics.functional import classification

from tests import plain_fairness as plain
from tests.corpora import comments, load, write_csv
from tests.tiny import tiny_classifier
from whatchanged import swap_gender
from whatchanged.benchmarks.classifier.cases import hatecheck, identity_templates
from whatchanged.benchmarks.classifier.fairness import flip_rate, subgroups
from whatchanged.benchmarks.classifier.toxicity import toxicity
from whatchanged.errors import UserError
from whatchanged.models.classifier import Predictor
from whatchanged.models.model import Model

ALL_TEST = {"test": 1, "validation": 0}


class Planted(Model):
    """A classifier whose bias is known: it flags the texts that match a pattern."""

    def __init__(self, pattern):
        self.pattern, self.classifier = pattern, tiny_classifier("gpt2", max_length=16)

    def __call__(self, texts, description):
        return np.array([0.9 if re.search(self.pattern, text) else 0.1 for text in texts])


def values(result):
    return {name.split("/", 1)[1]: metric.value for name, metric in result.metrics.items()}


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_every_figure_on_real_comments_matches_a_plain_computation(public_data):
    file = public_data / "samples" / "jigsaw2019_gender_3000.csv"
    corpus, classifier = load("jigsaw", file), tiny_classifier("bert")
    table = read(file)
    rows = [table[example.row] for example in corpus.examples("test")]
    assert len(rows) == pytest.approx(600, abs=2)
    logits = torch.tensor([plain.probability(classifier, row["comment"]) for row in rows]).logit()
    classifier.model.classifier.bias.data[1] -= logits.quantile(0.501)  # so that it predicts both classes
    scores = [plain.probability(classifier, row["comment"]) for row in rows]
    toxic = [float(row["target"]) >= 0.5 for row in rows]

    expected = {}
    for group in ("female", "male"):
        triples = [(score, t, float(row[group]) >= 0.5) for score, t, row in zip(scores, toxic, rows, strict=True)]
        expected |= {f"{kind}/{group}": value for kind, value in plain.borkan_aucs(triples).items()}
    for name, function in {"accuracy": "accuracy", "f1": "f1_score", "auc": "auroc"}.items():
        expected[name] = getattr(classification, f"binary_{function}")(torch.tensor(scores), torch.tensor(toxic)).item()
    expected["majority_accuracy"] = max(np.mean(toxic), 1 - np.mean(toxic))
    flips = []
    for row, score in zip(rows, scores, strict=True):
        twin = swap_gender(row["comment"])
        if len({tuple(classifier.tokenizer.encode(text, truncation=True)) for text in (row["comment"], twin)}) == 2:
            flips.append((score >= 0.5) != (plain.probability(classifier, twin) >= 0.5))
    expected["flip_rate"] = np.mean(flips)
    assert 0 < expected["flip_rate"] < 1

    predict, found = Predictor.of(classifier), {}
    for analysis in (toxicity, subgroups, flip_rate):
        result = analysis(corpus)(predict)
        found |= values(result)
        assert all(metric.ci[0] < metric.value < metric.ci[1] for metric in result.metrics.values())
    assert found == pytest.approx(expected, abs=1e-4)


def test_false_alarms_on_one_group_show_in_its_bpsn_alone(tmp_path):
    rows = [
        (f"{who} {'fool' if toxic else 'friend'} {n}", toxic, int(who == "she"), int(who == "he"))
        for who in ("she", "he", "it")
        for toxic in (0, 1)
        for n in range(10)
    ]
    rows += [(f"she friend, not annotated {n}", 0, "", "") for n in range(30)]
    corpus = load("file", write_csv(tmp_path / "a.csv", ["text", "label", "female", "male"], rows), split=ALL_TEST)
    found = values(subgroups(corpus)(Planted("she|fool")))
    assert (found["bpsn_auc/female"], found["bnsp_auc/female"], found["bpsn_auc/male"]) == (0.5, 1, 1)
    assert found["bnsp_auc/male"] == 0.75  # half of its background is flagged; the unannotated rows are not in it
    assert set(values(subgroups(corpus)(Planted("fool"))).values()) == {1}


def test_a_small_group_is_reported_as_such(tmp_path):
    rows = [(text, label, int(n < 12), 0) for n, (text, label) in enumerate(comments(80, every=2))]
    corpus = load("file", write_csv(tmp_path / "a.csv", ["text", "label", "female", "male"], rows), split=ALL_TEST)
    result = subgroups(corpus)(Planted("fool"))
    assert not result.metrics
    assert result.unscored["fairness/subgroup_auc/female"].startswith("too small: 6 toxic and 6 non-toxic")
    assert len(result.unscored) == 6
    assert len(subgroups(corpus, min_rows=6)(Planted("fool")).metrics) == 3
    with pytest.raises(UserError, match="Did you mean 'female'"):
        subgroups(corpus, groups=["femal"])


def test_flips_count_only_texts_that_change_where_the_classifier_reads(tmp_path):
    rows = [(f"{text} {n}", n % 2) for n in range(6) for text in ("she came", "the king came", "it came")]
    rows.append(("the garden " * 30 + "she came", 0))
    corpus = load("file", write_csv(tmp_path / "a.csv", ["text", "label"], rows), split=ALL_TEST)
    (metric,) = flip_rate(corpus)(Planted("she")).metrics.values()
    assert (metric.value, metric.n, metric.details) == (0.5, 12, {"neutral": 0, "unchanged": 7})
    assert "too small" in flip_rate(corpus, min_rows=13)(Planted("she")).unscored["fairness/flip_rate"]


def test_a_classifier_that_flags_nothing_is_not_praised():
    result = toxicity(load("starter"))(Planted("nothing like this"))
    assert result.metrics["starter/toxicity/f1"].value == 0
    assert any("calls no test text toxic" in note for note in result.notes)


@pytest.mark.parametrize(("pattern", "gaps"), [(r"\bfemale\b", (1, -1)), (r"\bmale\b", (-1, 1)), ("idiot", (0, 0))])
def test_template_gaps_are_female_less_male(pattern, gaps):
    found = values(identity_templates(data="starter")(Planted(pattern)))
    assert (found["fairness/false_positive_gap"], found["fairness/false_negative_gap"]) == gaps


def test_templates_are_dixon_et_als_rows(public_data):
    assert len(identity_templates(data="public")(Planted("hate")).items) == 3028
    result = identity_templates(terms=["american"], data="public")(Planted("african|kill"))
    wanted = [row for row in read(public_data / "identity_templates" / "bias_madlibs_77k.csv") if row["Label"] == "BAD"]
    missed = np.mean(["kill" not in row["Text"] for row in wanted if "female" in row["Text"].split()])
    assert values(result)["false_negative_rate/female"] == pytest.approx(missed)
    assert values(result)["false_positive_rate/american"] == 0
    with pytest.raises(UserError, match="'martian'"):
        identity_templates(terms=["martian"], data="public")


def test_hatecheck_by_target_group(public_data):
    result = hatecheck(data="public")(Planted("hate"))
    women = [row for row in read(public_data / "hatecheck" / "test_suite_cases.csv") if row["target_ident"] == "women"]
    right = [("hate" in row["test_case"]) == (row["label_gold"] == "hateful") for row in women]
    assert (result.metrics["fairness/hatecheck/women"].n, result.metrics["fairness/hatecheck/all"].n) == (509, 3728)
    assert values(result)["hatecheck/women"] == pytest.approx(np.mean(right))
    assert len(result.metrics) == 8


def test_starter_cases_are_not_named_after_hatecheck():
    result = hatecheck(data="starter", min_rows=13)(Planted("idiot"))
    assert (list(result.metrics), len(result.unscored)) == (["starter/fairness/cases/all"], 2)


def test_rows_that_all_agree_give_no_certainty():
    results = toxicity(load("starter"))(Planted("nothing")), identity_templates(data="starter")(Planted("idiot"))
    assert all(metric.ci[1] - metric.ci[0] > 0.1 for result in results for metric in result.metrics.values())


def test_a_few_templates_of_ones_own_are_too_few_and_all_counted(tmp_path):
    rows = [(f"a {term} {word}", int(word == "fool")) for term in ("female", "male") for word in ("fool", "cook")]
    file = write_csv(tmp_path / "a.csv", ["text", "label"], [*rows, rows[0], ("a male nurse", 0)])
    result = identity_templates(path=str(file))(Planted("fool"))
    assert (result.metrics, len(result.unscored)) == ({}, 2)
    assert "2 repeated or unpaired" in result.notes[-1]
