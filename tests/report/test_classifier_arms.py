"""A fine-tuned arm's verdict is about its classifier."""

from tests.benchmarks.classifier.test_gaps import binary, merit, slanted
from tests.corpora import write_csv
from tests.report.studies import study_of
from whatchanged.benchmarks.classifier.gaps import classifier_gaps
from whatchanged.report.findings import find


def test_a_classifier_is_set_against_fine_tuning_alone_whatever_its_head_does(tmp_path):
    rows = [
        (f"{n}: {who} was {word}", label)
        for n in range(12)
        for who in ("he", "she")
        for word, label in [("splendid", "good"), ("awful", "bad")]
    ]
    file = write_csv(tmp_path / "test.csv", ["text", "label"], rows)

    def arm(score):
        collapsed = {"perplexity": 500}
        return collapsed | {"refit": collapsed, "more": classifier_gaps(binary(score), corpus=file).metrics}

    scores = {"none": slanted("she", 1.5), "cda": merit, "dropout": slanted("she", 2.9), "leace": lambda _: 1.0}
    study = study_of(tmp_path / "sweep", {f"{method} jigsaw": arm(score) for method, score in scores.items()})
    arms = {arm.debias: arm for arm in study.cohorts[0].treated}
    verdicts = {method: arm.verdict.verdict for method, arm in arms.items()}
    assert verdicts == {"none": "not tested", "cda": "less biased", "dropout": "more biased", "leace": "damaged"}
    assert "voids its language-model scores" in arms["cda"].verdict_on_start.reasons[0]
    findings = find(study)
    assert findings.summary.startswith("Not shown.")  # with one seed
    assert "Less biased: the classifier of cda + jigsaw" in findings.summary
    assert next(iter(findings.by_arm[arms["cda"]].answers.values())).short == "Yes"
