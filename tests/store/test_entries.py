import errno
import threading

import numpy as np
import pytest

from whatchanged.results import Meaning, Metric, Result
from whatchanged.results.documents import atomic_file
from whatchanged.store import Store
from whatchanged.store import measurements as journal
from whatchanged.store.measurements import Journal, recall

RESULT = Result(
    "heads",
    {"heads/total": Metric(np.float64(0.1), 3, (0.0, 0.3), details={"filter": False})},
    items=[{"item": np.int64(1), "total": 1 / 3, "prompt": "=café"}],
    arrays={"total": np.arange(3.0), "prompts": np.array(["a", "b"])},
    notes=["A note."],
    unscored={"other": "too small"},
    unscored_meanings={"other": Meaning("task", "gender")},
)


def test_a_result_comes_back_whole_and_is_made_once(tmp_path):
    assert recall(Store(tmp_path), {"a": 1}, "it", lambda _: RESULT) == (RESULT, False)
    found, stored = recall(Store(tmp_path), {"a": 1}, "it", lambda _: 1 / 0)
    assert stored
    np.testing.assert_equal(vars(found), vars(RESULT))
    assert not recall(Store(tmp_path), {"a": 2}, "it", lambda _: RESULT)[1]
    assert not recall(Store(tmp_path, reuse=False), {"a": 1}, "it", lambda _: RESULT)[1]


@pytest.mark.parametrize("name", ["0.arrays.npz", "0.resamples.npz", "record.json"])
def test_a_damaged_entry_is_made_again(tmp_path, name):
    recall(Store(tmp_path), {}, "it", lambda _: RESULT)
    (file,) = tmp_path.rglob(name)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    assert not recall(Store(tmp_path), {}, "it", lambda _: RESULT)[1]


def test_two_jobs_that_need_one_entry_make_it_once(tmp_path, caplog):
    caplog.set_level("INFO", "whatchanged")
    found = []
    second = threading.Thread(target=lambda: found.append(recall(Store(tmp_path), {}, "it", lambda _: 1 / 0)))

    def slow(_):
        second.start()
        while second.is_alive() and "Waiting for another job" not in caplog.text:
            second.join(0.01)
        return RESULT

    recall(Store(tmp_path), {}, "it", slow)
    second.join()
    assert [(result.name, stored) for result, stored in found] == [("heads", True)]


def test_clearing_spares_what_is_in_use_and_what_is_not_ours(command, tmp_path):
    store = Store(tmp_path / "outputs" / "stages")
    recall(store, {}, "the [b]first", lambda _: RESULT)
    (store.root / "v1" / "mine").mkdir()
    with store.entry({"busy": True}, "the second"):
        listed = command("stages", "list").out
        assert all(part in listed for part in ("the [b]first", "unfinished", "2 entries"))
        assert "Kept 1" in command("stages", "clear").out
    assert [entry.about for entry in store.entries()] == ["the second"]
    assert (store.root / "v1" / "mine").is_dir()


def test_a_write_that_fails_leaves_the_earlier_file(tmp_path):
    (tmp_path / "file").write_text("before")
    with pytest.raises(OSError, match=r"No space.*file"), atomic_file(tmp_path / "file") as file:
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("file", "before")]


def test_a_loop_carries_on_where_it_was_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "LEAST_SECONDS", 0)
    monkeypatch.setattr(journal, "_WORK_PER_SAVE", 0)
    for stop, expected in ((3, range(5)), (None, range(3, 5))):
        total = np.zeros(1)
        steps = Journal(tmp_path / "journal.npz", 5, {"total": total})
        assert steps.left == expected
        for step in steps:
            total += 10**step
            if step == stop:
                break
    assert total == 11111
