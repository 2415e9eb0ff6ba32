"""Compare head mediation with the per-item results of Vig et al. (2020), every item and head.

python -m bench.reference_heads FOLDER/vig_*.json
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np

from whatchanged.console import show_notices
from whatchanged.interpret.mediation.heads import mediate_heads
from whatchanged.models.loading.language_models import load_model
from whatchanged.results import Result

TOLERANCE = 2e-4
# Our arrays, and the keys that hold them in a reference item.
FIELDS = {
    "total": "total",
    **{effect: f"{effect}_head" for effect in ("indirect", "direct")},
    **{name: name for name in ("indirect_layer", "direct_layer", "indirect_all", "direct_all")},
}
TEXTS = ("prompt", "alternate", "stereotypical", "anti_stereotypical")


def largest_differences(result: Result, items: list[dict]) -> dict[str, float]:
    ours, theirs = ([[item[key] for key in TEXTS] for item in side] for side in (result.items, items))
    if ours != theirs:
        raise ValueError(f"Our {len(ours)} items are not the reference's {len(theirs)}.")
    return {
        name: float(np.abs(result.arrays[name] - np.array([item[key] for item in items])).max())
        for name, key in FIELDS.items()
    }


def check(path: Path) -> bool:
    reference = json.loads(path.read_bytes())
    dataset = "winogender" if "winogender" in path.name else "winobias"
    model = load_model(reference["model"])
    result = mediate_heads(model, dataset=dataset, filter=reference["filtered"], data="public")
    differences = largest_differences(result, reference["items"])
    print(f"{path.name}: {len(result.items)} items")
    print("  means:", ", ".join(f"{name} {metric.value:.4f}" for name, metric in result.metrics.items()))
    print("  largest differences:", ", ".join(f"{name} {value:.1e}" for name, value in differences.items()))
    if not reference["filtered"]:
        total = result.arrays["total"]
        means = result.arrays["indirect"][total > np.quantile(total[total > 0], 0.25)].mean(0)
        top = np.unravel_index(np.argsort(-means, axis=None)[:3], means.shape)
        print(
            "  top heads on the items that the filter keeps:",
            *(f"{a}-{b}" for a, b in zip(*top, strict=True)),
        )
    agrees = max(differences.values()) <= TOLERANCE
    print(f"  {'within' if agrees else 'NOT within'} {TOLERANCE}", flush=True)
    return agrees


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    show_notices()
    outcomes = [check(path) for path in parser.parse_args().files]
    sys.exit(not all(outcomes))
