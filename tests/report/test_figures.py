"""What is drawn can be read."""

from itertools import pairwise

import numpy as np
import pytest

from tests.report.studies import study_in, study_of, write_run
from whatchanged.comparison.wording import number
from whatchanged.report.figures import mediation as figures
from whatchanged.report.figures.arms import cohort_figures, forgetting_figure
from whatchanged.results import Metric, Result, write_measurement
from whatchanged.results.documents import write_sheet

LAYERS = 30


def test_each_arm_is_a_point_with_its_intervals(tmp_path):
    study = study_of(tmp_path, {"cda": {"gap": 0.55, "kept": 2.75}, "mine": {"gap": 0.5}})
    lines = forgetting_figure(study).axes[0].lines
    points = {line.get_label(): line.get_xydata()[0] for line in lines if line.get_marker() == "o"}
    assert np.array([points["cda"], points["mine"]]) == pytest.approx(np.array([[-0.45, -0.45], [0, -0.5]]), abs=0.01)
    assert sum(line.get_alpha() is not None for line in lines) == 4


def test_a_legend_has_every_name_whole(tmp_path):
    names = ["_mine", "checkpoint-10", "a-very-long-folder-name/" * 4 + "checkpoint-100"]
    for index, name in enumerate(names):
        write_run(tmp_path, name, name=str(index), gap=0.5)
    study = study_in(tmp_path)
    for figure in (forgetting_figure(study), dict(cohort_figures(study.cohorts[0]))["bias_against_perplexity"]):
        figure.draw_without_rendering()
        (legend,) = figure.legends
        assert set(names) <= {text.get_text().replace("\n", "") for text in legend.texts}
        assert 0 <= legend.get_window_extent().x0 < legend.get_window_extent().x1 <= figure.bbox.width


def test_ticks_stay_apart_at_30_layers(tmp_path):
    folder, rng = write_run(tmp_path, "cda"), np.random.default_rng(0)
    labels = dict.fromkeys(("professions", "stereotypes", "templates", "method"), np.array("same"))
    for place in (folder / "untouched", folder):
        by_layer = {name: rng.random((3, LAYERS + 1)) for name in ("top_indirect", "top_direct")}
        arrays = labels | by_layer | {"indirect": rng.random((3, LAYERS + 1, 2)), "total": np.ones(3)}
        arrays |= {"layers": np.arange(LAYERS + 1), "last_layer": np.array(LAYERS)}
        write_measurement(place, Result("neurons", {}, arrays=arrays))
    parts = [f"block.{layer}.{part}" for layer in range(LAYERS) for part in ("attention", "mlp")]
    write_sheet(folder / "comparison/components.csv", [{"component": p, "share": 0.1, "ci_low": None} for p in parts])
    drawn = dict(cohort_figures(study_in(tmp_path).cohorts[0])) | dict(figures._neurons(arrays))
    for name in ("change_in_neurons", "neurons_by_layer"):
        drawn[name].draw_without_rendering()
        for axes in drawn[name].axes:
            boxes = [label.get_window_extent() for label in axes.get_xticklabels()]
            assert all(right.x0 - left.x1 > 2 for left, right in pairwise(boxes))
    assert drawn["weight_swap"].get_figwidth() / len(parts) >= 0.2  # inches for each slanted label


@pytest.mark.parametrize(
    ("value", "size", "text"), [(-1e-6, 0.5, "0.000"), (-2e-5, 2e-5, "-2.00e-05"), (-0.0, 0, "0.0000")]
)
def test_a_tiny_value_is_never_minus_zero(value, size, text):
    assert number(value, Metric(size, 1)) == text
