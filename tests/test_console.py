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


def test_a_log_file_gets_a_line_a_minute(monkeypatch, caplog):
    clock = iter([0, 30, 60, 90])
    monkeypatch.setattr(console, "_console", Console(file=io.StringIO(), force_terminal=False))
    monkeypatch.setattr(console, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    with caplog.at_level(logging.INFO, "whatchanged"), console.progress("Work", 8) as advance:
        for _ in range(3):
            advance(1)
    assert caplog.messages == ["Work: 25%, 0:03:00 left"]
