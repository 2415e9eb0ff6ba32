import io
import logging

from rich.console import Console

from whatchanged import console


def test_a_terminal_gets_a_bar_with_the_time_left(monkeypatch):
    screen = io.StringIO()
    monkeypatch.setattr(console, "_console", Console(file=screen, force_terminal=True, _environ={"TERM": "xterm"}))
    with console.progress("[b]Work", 4) as advance:
        advance(2)
    assert all(part in screen.getvalue() for part in ("[b]Work", "50%", "left"))


def test_a_pipe_gets_a_line_soon_and_then_fewer(monkeypatch, caplog):
    clock = iter([0, 5, 30, 50, 120, 170, 180])
    monkeypatch.setattr(console, "_console", Console(file=io.StringIO(), force_terminal=False))
    monkeypatch.setattr(console, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    with caplog.at_level(logging.INFO, "whatchanged"), console.progress("Work", 8) as advance:
        for _ in range(6):
            advance(1)
    assert caplog.messages == ["Work: 25%, 0:01:30 left", "Work: 50%, 0:02:00 left", "Work: 75%, 0:01:00 left"]
