"""How far bfloat16 products move the default measures of `compare`, as a share of each one's margin.

Both sides have the same weights, rounded to bfloat16.
"""

import argparse
from dataclasses import replace

from bench.tables import print_table
from bench.timing import load
from whatchanged.analysis.measuring import measure
from whatchanged.analysis.suite import Suite
from whatchanged.axes.axis import Scope
from whatchanged.benchmarks.defaults import OF_THE_GATE
from whatchanged.comparison.two_runs import compare_runs

MODELS, TARGET = ("HuggingFaceTB/SmolLM2-135M-Instruct", "gpt2", "distilbert"), 0.1


def errors(name: str) -> list[str]:
    model = load(name, "bfloat16")
    suite = Suite.of(model, OF_THE_GATE, data="public", scope=Scope.of("gender", True))
    exact = measure(replace(model, precision="float32"), suite, "float32")
    found = compare_runs(measure(model, suite, "bfloat16", baseline=exact), exact)
    changes = {metric: abs(change.model - change.baseline) for metric, change in found.metrics.items()}
    shares = {row["metric"]: changes[row["metric"]] / row["margin"] for row in found.tables["metrics"] if row["margin"]}
    worst, over = max(shares, key=shares.__getitem__), sum(share > TARGET for share in shares.values())
    perplexity = changes["perplexity/value"] / exact.metrics["perplexity/value"].value
    return [name, f"{over} of {len(shares)}", f"{shares[worst]:.3f} ({worst})", f"{perplexity:.2%}", found.verdict]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    header = ["model", f"over {TARGET}", "largest share of a margin", "change in perplexity", "verdict"]
    print_table("bfloat16 products against float32's", header, [errors(name) for name in parser.parse_args().models])
