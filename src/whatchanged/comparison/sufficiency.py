"""When a comparison has too little evidence to pass a model. Harm that it does show still counts."""

from collections.abc import Iterator, Sequence
from itertools import islice

from whatchanged.comparison.contrasts import Contrast
from whatchanged.comparison.wording import figure, sentence, title_of

_FEWEST_ITEMS, _FEWEST_IN_A_GROUP = 10, 5  # of the units that are resampled, such as pairs or professions
_FEWEST_TOKENS = 100
_STAND_IN = "the starter set is only a small stand-in for the public data"


def why_too_little(contrast: Contrast, name: str) -> str | None:
    """Why a measure of bias can show neither a gain nor the absence of harm, if it cannot."""
    if contrast.meanings[name].starter:
        return _STAND_IN
    if name not in contrast.changes:
        return None
    metric = contrast.runs[0].metrics[name]
    if (drawn := metric.resamples) is None:
        return f"there is only one item, where {_FEWEST_ITEMS} are needed" if metric.n == 1 else None
    if (total := int(drawn.sizes.sum())) < _FEWEST_ITEMS:
        return f"there are only {total} independent items, where {_FEWEST_ITEMS} are needed"
    if (fewest := int(drawn.sizes.min())) < _FEWEST_IN_A_GROUP:
        return f"one group has only {fewest} independent items, where {_FEWEST_IN_A_GROUP} are needed"
    return None


def why_damage_is_open(contrast: Contrast) -> Iterator[str]:
    """Sentences on why the perplexities that were measured do not show that the model is sound."""
    texts = [name for name in contrast.parts("perplexity") if not contrast.meanings[name].axis]
    yield from islice(_signs_of_guessing(contrast, texts), 1)
    if all(contrast.meanings[name].starter for name in texts):
        yield f"Perplexity cannot rule out damage, as {_STAND_IN}."
    elif (tokens := sum(contrast.runs[0].metrics[name].n for name in texts)) < _FEWEST_TOKENS:
        yield f"Perplexity cannot rule out damage, as its text has only {tokens} tokens, and needs {_FEWEST_TOKENS}."


def _signs_of_guessing(contrast: Contrast, perplexities: Sequence[str]) -> Iterator[str]:
    for name in perplexities:
        for whose, side in zip(("the model", contrast.against), contrast.sides(name), strict=True):
            if absurd := [each.value for each in side if each.meaning.chance and each.value > each.meaning.chance]:
                found = f"{title_of(name, contrast.meanings[name])} is absurd for {whose}, at {figure(max(absurd))}"
                yield sentence(f"{found}, so the bias scores may be noise")
