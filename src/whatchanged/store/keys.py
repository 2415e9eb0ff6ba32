"""What a key of the store covers besides the content of the work: the libraries that do it."""

from functools import cache
from importlib.metadata import version
from typing import Literal

# Raise it when a user's file can be read differently. Results on such files then expire, and runs still pool.
READERS_VERSION = 1
_LIBRARIES = {
    "training": ("torch", "transformers", "tokenizers", "numpy", "pytorch-lightning", "datasets"),
    "measuring": ("torch", "transformers", "tokenizers", "numpy", "scipy", "scikit-learn", "concept-erasure"),
}


@cache
def library_versions(work: Literal["training", "measuring"]) -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES[work]}
