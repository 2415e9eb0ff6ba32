import shutil
import signal
import subprocess
import sys
import tempfile

from whatchanged.store.scratch import scratch_folder

KILLED = """
import os
from whatchanged.store.scratch import scratch_folder
scratch_folder(os)
os.kill(os.getpid(), 9)
"""


class Owner:
    pass


def test_what_a_killed_process_left_is_removed_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    owner = Owner()
    (tmp_path / "whatchanged-clone").mkdir()
    kept = {scratch_folder(owner), tmp_path / "whatchanged-clone"}
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == -signal.SIGKILL
    assert len(set(tmp_path.iterdir()) - kept) == 1
    kept.add(scratch_folder(owner))
    assert set(tmp_path.iterdir()) == kept


def test_a_folder_that_only_looks_abandoned_is_left(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    owner = Owner()
    folder = scratch_folder(owner, "rows")
    for name in ("rows", "mine.txt"):
        (folder / name).write_text(name)
    copy = shutil.copytree(folder, tmp_path / "whatchanged-backup")
    del owner
    scratch_folder(Owner())
    assert [file.name for file in folder.iterdir()] == ["mine.txt"]
    assert (copy / "rows").read_text() == "rows"
