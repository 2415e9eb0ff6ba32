import re

import pytest

from whatchanged.config import config_folder

GROUPS = {folder.name for folder in config_folder().iterdir() if folder.is_dir()} - {"hydra", "__pycache__"}


@pytest.mark.parametrize("name", ["train", "compare", "evaluate", "mediate"])
def test_help_lists_the_groups_that_the_command_takes_and_no_other(command, name):
    choices = command(name, "--help").out.partition("Choices")[2].partition("Keys and")[0]
    listed = dict(re.findall(r"^(\w+): (\w+)", choices, re.MULTILINE))
    assert command(name, *(f"{group}={choice}" for group, choice in listed.items()), "--cfg", "job").code == 0
    for group in GROUPS - listed.keys():
        choice = next((config_folder() / group).glob("*.yaml")).stem
        assert group in command(name, f"{group}={choice}", "--cfg", "job").message


def test_help_lists_a_users_own_choices(command, tmp_path):
    (tmp_path / "conf" / "model").mkdir(parents=True)
    (tmp_path / "conf" / "model" / "mine.yaml").write_text("path: somewhere\n")
    assert re.search(r"^model: .*mine", command("compare", "--config-dir", "conf", "--help").out, re.MULTILINE)
