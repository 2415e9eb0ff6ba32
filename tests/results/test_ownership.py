"""A folder stays ours wherever the replacing of its outputs stops."""

import os
import shutil

import pytest

from whatchanged.results.ownership import checked_file, drafting, require_ours

OUTPUTS = ("results.json", "items", "report.html")


def run(folder, text):
    require_ours(folder, "evaluate", OUTPUTS)
    with drafting(folder, "evaluate", OUTPUTS[:2]) as draft:
        (draft.folder / "items").mkdir()
        for name in ("results.json", "items/a.csv"):
            (draft.folder / name).write_text(text)


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("failing", [None, *range(1, 6)])
def test_a_rerun_follows_a_kill_after_any_move(tmp_path, monkeypatch, failing):
    """A copy of the folder after each move is what a kill would leave. With `failing`, the moves are also undone."""
    run(folder := tmp_path / "run", "old")
    (folder / "report.html").write_text("made later")
    before, left, attempts = contents(folder), [], []

    def watched(move):
        def moved(source, target):
            attempts.append(source)
            if len(attempts) - 1 == failing:
                raise KeyboardInterrupt
            move(source, target)
            left.append(shutil.copytree(folder, tmp_path / f"killed-{len(left)}"))

        return moved

    with monkeypatch.context() as patch:
        patch.setattr(os, "rename", watched(os.rename))
        patch.setattr(os, "replace", watched(os.replace))
        if failing is None:
            run(folder, "new")
            assert len(left) >= 5
        else:
            with pytest.raises(KeyboardInterrupt):
                run(folder, "new")
            assert contents(folder) == before
    for killed in left:
        run(killed, "again")
        assert checked_file(killed, "items/a.csv").read_text() == "again"
        assert not (killed / "kept").exists()
