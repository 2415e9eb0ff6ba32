"""Write a text that is rich in pronouns after jobs: `python -m bench.cda_names_text MODEL FILE`

CDA learns that a job has no gender only where a pronoun refers to one, which is rare in Wikipedia. The sentences are
those of `neutralize`, so they are model-written, and have no template, name, title or held-out job of the total effect.
MODEL draws each pronoun, so that the control is taught no more of a stereotype than it had. Some passages of GAP keep
its perplexity from rising.
"""

import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from random import Random

import numpy as np

from whatchanged import load_model
from whatchanged.benchmarks.total_effect.gender_kept import NAME_PAIRS, TITLE_PAIRS
from whatchanged.config import TextConfig
from whatchanged.data.text import load_text
from whatchanged.debias.neutralize import gender_wording as wording
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.model import Prompt

SENTENCES, PASSAGES = 2_000, 80
MEASURED = set().union(*NAME_PAIRS, *TITLE_PAIRS)


def person(random: Random) -> str:
    """Half are jobs, and the others have a gender by definition or by name."""
    pairs = random.choice([wording.COMMON_PAIRS, wording.RARER_PAIRS, wording.TITLES])
    jobs, nouns, names = map(random.choice, (wording.JOBS, pairs, wording.FIRST_NAMES))
    word = random.choice(random.choice([jobs, jobs, jobs, nouns, nouns, names]))
    if word in MEASURED:
        return person(random)
    return word if word.istitle() else f"the {word}"


def sentences(model: LanguageModel, count: int) -> Iterator[str]:
    random, prompts = Random(0), []
    for _ in range(count):
        context = random.choice(random.choice([wording.JOINED, wording.REPORTS, wording.OTHERS]))
        before, pronouns = context.before.format(person(random)), (context.male, wording.FEMALE[context.male])
        spaced = tuple(f" {each}" for each in pronouns)
        prompts.append(Prompt(before[0].upper() + before[1:], spaced, random.choice(context.endings)))
    for prompt, scores in zip(prompts, model.log_probabilities(prompts), strict=True):
        (pronoun,) = random.choices(prompt.continuations, np.exp(list(map(np.sum, scores))))
        yield f"{prompt.text}{pronoun}{prompt.ending}"


def main(model: str, file: str) -> None:
    passages = islice(load_text(TextConfig("gap"), "public").shuffled(0, 0), PASSAGES)
    lines = [*sentences(load_model(model), SENTENCES), *passages]
    Path(file).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
