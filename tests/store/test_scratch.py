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
