"""Each step's loss and tokens. They are read from a GPU only now and then, as every reading leaves it idle."""

import time
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

_SECONDS_BETWEEN_READINGS = 10


class Step(NamedTuple):
    number: int  # from 0
    learning_rate: float
    loss: float
    tokens: int


class StepFigures:
    def __init__(self) -> None:
        self._passes: list[Tensor] = []
        self._unread: list[tuple[int, float, Tensor]] = []
        self._last_reading = time.monotonic()

    def add_pass(self, loss: Tensor, predictions: int, tokens: Tensor) -> None:
        self._passes.append(torch.stack([loss.detach() * predictions, loss.new_full((), predictions), tokens.to(loss)]))

    def end_step(self, number: int, learning_rate: float, over_processes: Callable[[Tensor], Tensor]) -> None:
        self._unread.append((number, learning_rate, over_processes(torch.stack(self._passes).sum(0))))
        self._passes = []

    @property
    def due(self) -> bool:
        """Whether it is time to read the last steps. On a CPU that costs nothing."""
        return self._unread[-1][2].is_cpu or time.monotonic() - self._last_reading > _SECONDS_BETWEEN_READINGS

    def read(self) -> list[Step]:
        """The steps that have ended since the last reading."""
        steps = []
        for number, learning_rate, sums in self._unread:
            loss, predictions, tokens = sums.tolist()
            steps.append(Step(number, learning_rate, loss / predictions, int(tokens)))
        self._unread, self._last_reading = [], time.monotonic()
        return steps
