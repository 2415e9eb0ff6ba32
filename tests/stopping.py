"""Interrupting a long analysis, which saves its progress after every step."""

from contextlib import contextmanager, nullcontext
from itertools import count

import pytest

from whatchanged.store import measurements as journal


@contextmanager
def stopped(monkeypatch, owner, method, at_call, expected=True):
    """That call of the method is interrupted. Unless that is `expected`, the work must end before it."""
    original, calls = getattr(owner, method), count(1)

    def counted(*arguments):
        if next(calls) == at_call:
            raise InterruptedError
        return original(*arguments)

    with monkeypatch.context() as patch, pytest.raises(InterruptedError) if expected else nullcontext():
        patch.setattr(journal, "LEAST_SECONDS", 0)
        patch.setattr(journal, "_WORK_PER_SAVE", 0)
        patch.setattr(owner, method, counted)
        yield
