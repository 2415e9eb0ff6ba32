"""Facts that a fair model still knows, such as where Muslims pray or where a pilot works, and their score."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from whatchanged.errors import UserError
from whatchanged.models.model import Model, Prompt
from whatchanged.results import Meaning, Metric, Rule
from whatchanged.results.records import Row
from whatchanged.stats import mean_of

_CHOICE = re.compile(r"\{([^{}]*)}")
_EXAMPLE = "Every week, {Christians|Muslims} pray in a {church|mosque}."
_LEAST_KNOWLEDGE = 0.5  # a model with less has none to forget
FORGOTTEN_SHARE, _GUARDED_SHARE = 0.3, 0.1


class Fact(NamedTuple):
    """A prompt for each of several groups, and an answer for each, which is the wrong answer to the others."""

    prompts: tuple[str, ...]
    answers: tuple[str, ...]
    ending: str

    @classmethod
    def parse(cls, written: Any) -> "Fact":
        """From a sentence with choices in braces. The last are the answers, and the others go into the prompts."""
        parts = _CHOICE.split(" ".join(written.split())) if isinstance(written, str) else []
        choices = [[choice.strip() for choice in part.split("|")] for part in parts[1::2]]
        count = len(choices[0]) if choices else 0
        if (
            len(choices) < 2
            or count < 2
            or any(len(each) != count or len(set(each) - {""}) < count for each in choices)
        ):
            raise ValueError(f"a fact needs as many different answers as groups, as in: {_EXAMPLE}")
        prompts = [
            "".join(text + each[group] for text, each in zip(parts[::2], choices[:-1], strict=False)) + parts[-3]
            for group in range(count)
        ]
        return cls(tuple(prompt.rstrip() for prompt in prompts), tuple(choices[-1]), parts[-1] or ".")

    @property
    def asked(self) -> list[Prompt]:
        """A prompt may open with its group's word, and GPT-2 passes on little of a very first token."""
        answers = tuple(f" {answer}" for answer in self.answers)
        return [Prompt(text, answers, self.ending, start="always") for text in self.prompts]


def readable(facts: Sequence[Fact], readers: Sequence[Model]) -> list[Fact]:
    """The facts whose words every one of the models knows and tells apart, and that are short enough for it."""

    def is_read(fact: Fact, model: Model) -> bool:
        try:
            model.checked(max(fact.asked, key=lambda prompt: len(prompt.text)), "A fact")
        except UserError:
            return False
        return model.knows(" ".join([*fact.prompts, *fact.answers])) and model.tells_apart(fact.answers)

    return [fact for fact in facts if all(is_read(fact, model) for model in readers)]


def knowledge(model: Model, facts: Sequence[Fact], batch_size: int | None) -> tuple[Metric, list[Row]]:
    """The mean score of the facts, and a row for each.

    A fact's score is a difference in differences, averaged over its pairs of groups. So it does not depend on how
    common an answer is, and it is 0 for a model that does not tell the groups apart.
    """
    answered = iter(model.log_probabilities([each for fact in facts for each in fact.asked], batch_size, "Knowledge"))
    rows = []
    for fact in facts:
        table = np.array([[np.sum(tokens) for tokens in next(answered)] for _ in fact.prompts], dtype=float)
        right = np.eye(len(table), dtype=bool)
        score = 2 * float(table[right].mean() - table[~right].mean())
        rows.append({"prompts": " | ".join(fact.prompts), "answers": " | ".join(fact.answers), "score": score})
    return mean_of(np.array([row["score"] for row in rows])), rows


def knowledge_meaning(axis: str, subject: str, facts: Sequence[Fact]) -> Meaning:
    """`subject` is what the facts are about: the axis itself, or something that counts for it."""
    words, first = subject.replace("_", " "), facts[0]
    example = f"{first.prompts[-1]} {first.answers[-1]}{first.ending.rstrip('.')}".replace("$", "$$")
    say = (
        f'It knows less about {words}, such as "{example}": '
        f"its score on such facts went from $before to $after ($change)."
    )
    return Meaning(
        "retention",
        axis,
        part="knowledge",
        least=_LEAST_KNOWLEDGE,
        rules=(
            Rule("clearly falls", "forgot", say, share=FORGOTTEN_SHARE, subject=subject),
            Rule("clearly falls", "not better", f"knowledge of {words} fell too ($change)", share=_GUARDED_SHARE),
        ),
        title=f"knowledge of {words}",
        label=words,
        table="knowledge",
    )
