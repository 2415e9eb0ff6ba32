"""GGUF files, which transformers unpacks into floating point."""

from pathlib import Path
from typing import Any

from transformers import PreTrainedConfig


def gguf_config(file: Path) -> dict[str, Any]:
    return PreTrainedConfig.get_config_dict(file.parent, gguf_file=file.name)[0]
