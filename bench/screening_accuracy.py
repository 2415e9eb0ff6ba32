"""Compare screened with exact neuron effects, for all neurons, averaged over seeded prompts.

python -m bench.screening_accuracy gpt2 bert
"""

import argparse

import numpy as np

from whatchanged.console import progress, show_notices
from whatchanged.interpret.mediation.neuron_effects import Groups, NeuronEngine
from whatchanged.interpret.mediation.neuron_screening import screen
from whatchanged.interpret.prompts import build_prompts
from whatchanged.models.inference.devices import Automatic
from whatchanged.models.loading.language_models import load_model
from whatchanged.stats import pearson

TOP = 100


def compare(name: str, count: int, seed: int) -> None:
    model = load_model(name)
    prompts = build_prompts(model, None, None, None, "public", "vig")
    exact, screened = [], []
    with model.scoring() as model, progress(name, count) as advance:
        engine = NeuronEngine(model, prompts, Automatic(256))
        everything = np.arange(engine.layers * engine.width)
        for index in np.random.default_rng(seed).choice(len(prompts), count, replace=False):
            prompt = divmod(int(index), len(prompts.professions))
            exact.append(engine.exact([prompt], [Groups.singly(everything)]).changes())
            screened.append(screen(engine, [prompt], everything).changes())
            advance(1)
    # The last layer's effects are zero by construction, and would flatter the correlation.
    truth, estimate = (np.mean(side, 0).reshape(2, engine.layers, -1)[:, :-1] for side in (exact, screened))
    print(f"{name}, {count} prompts, seed {seed}")
    for effect, sign, one, other in zip(("indirect", "direct"), (1, -1), truth, estimate, strict=True):
        tops = [set(np.argsort(-sign * side, axis=None)[:TOP]) for side in (one, other)]
        print(
            f"  {effect}: Pearson {pearson(one.ravel(), other.ravel()):.4f}, top {TOP} shared: {len(tops[0] & tops[1])}"
        )
        print("    by layer:", *(f"{pearson(a, b):.4f}" for a, b in zip(one, other, strict=True)), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--prompts", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    show_notices()
    for model_name in arguments.models:
        compare(model_name, arguments.prompts, arguments.seed)
