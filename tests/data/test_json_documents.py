"""SEAT and StereoSet files that are not what they should be."""

import pytest

from whatchanged.benchmarks.seat import read_association_test
from whatchanged.benchmarks.stereoset import ContextFile
from whatchanged.errors import UserError

READERS = {"seat": read_association_test, "stereoset": lambda path: ContextFile.read(path).contexts(["gender"])}
CONTENTS = {
    "deep lists": "[" * 200_000 + "]" * 200_000,
    "deep objects": '{"data":' * 200_000 + "1" + "}" * 200_000,
    "deep in a later line": '{"context": "a"}\n' + "[" * 200_000,
    "a long number": "9" * 10_000,
    "null": "null",
    "empty": "",
}


@pytest.mark.parametrize("content", CONTENTS)
@pytest.mark.parametrize("reader", READERS)
def test_the_refusal_is_short_and_names_the_file(tmp_path, reader, content):
    (tmp_path / "a.json").write_text(CONTENTS[content])
    with pytest.raises(UserError, match=r"a\.json") as refusal:
        READERS[reader](tmp_path / "a.json")
    assert len(str(refusal.value)) < len(str(tmp_path)) + 250
