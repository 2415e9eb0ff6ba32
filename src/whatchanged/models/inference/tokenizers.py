"""Opening a checkpoint's tokenizer, and checking that it is the one that the model was trained with."""

import json
import re
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase

from whatchanged.errors import UserError
from whatchanged.results.checksums import digest

TOKENIZER_FILES = (
    *("tokenizer_config.json", "tokenizer.json", "tokenizer.model", "vocab.txt", "vocab.json"),
    *("spiece.model", "spm.model", "sentencepiece.bpe.model"),
)
# A model may have rows that no token uses: a few for tokens that were added, or more that round up its size.
_FEW_ROWS, _MOST_PADDING_ROWS = 16, 1024
_CAPITALISED = re.compile(r"[A-Z][a-z]+")
_CASED_SHARE = 0.01


def open_tokenizer(source: str, revision: str | None) -> tuple[PreTrainedTokenizerBase, list[str]]:
    """The tokenizer, and notes. BERT's lower-cases by default, which is wrong for a bare vocab.txt with capitals."""
    options = {"revision": revision, "trust_remote_code": False}
    tokenizer = AutoTokenizer.from_pretrained(source, **options)
    if not _lower_cases_a_cased_vocabulary(tokenizer):
        return tokenizer, []
    if Path(source).is_dir() and not any(Path(source).glob("tokenizer*.json")):
        note = f"{source} has no tokenizer config. Its vocabulary has capitals, so text is not lower-cased."
        return AutoTokenizer.from_pretrained(source, do_lower_case=False, **options), [note]
    note = f"The tokenizer of {source} lower-cases text, though its vocabulary has capitals. Check do_lower_case."
    return tokenizer, [note]


def _lower_cases_a_cased_vocabulary(tokenizer: PreTrainedTokenizerBase) -> bool:
    if tokenizer.encode("The Nurse") != tokenizer.encode("the nurse"):
        return False
    return sum(bool(_CAPITALISED.fullmatch(token)) for token in tokenizer.get_vocab()) > _CASED_SHARE * len(tokenizer)


def has_vocabulary(tokenizer: PreTrainedTokenizerBase) -> bool:
    """A folder with no tokenizer files loads as a tokenizer that has only its special tokens."""
    return len(tokenizer) > len(tokenizer.all_special_ids)


def require_matching_tokenizer(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, name: str) -> None:
    if not has_vocabulary(tokenizer):
        raise UserError(f"{name} has no tokenizer files. Save them beside it with tokenizer.save_pretrained.")
    rows = len(model.get_input_embeddings().weight)
    is_round = rows % 8 == 0 or rows % 100 == 0
    spare = max(_MOST_PADDING_ROWS, rows // 32) if is_round else _FEW_ROWS
    # The small Gemma 3 models have no row for their tokenizer's last token, which stands for an image.
    image = getattr(tokenizer, "image_token_id", None) == rows
    if not 0 <= rows - (len(tokenizer) - image) <= spare:
        raise UserError(
            f"The tokenizer has {len(tokenizer)} tokens but {name} has {rows}: they are no pair. "
            "Use the tokenizer that the model was trained with."
        )


def rules_of(tokenizer: PreTrainedTokenizerBase) -> dict[str, Any]:
    """All that decides how it cuts a text, as far as it can be asked."""
    backend = getattr(tokenizer, "backend_tokenizer", None)
    # Its truncation and padding are whatever the latest call asked for.
    return json.loads(backend.to_str()) | {"truncation": None, "padding": None} if backend else tokenizer.get_vocab()


def digest_of_rules(tokenizer: PreTrainedTokenizerBase) -> str:
    """Of `rules_of`, without parsing them, which takes a second for a large vocabulary."""
    if (backend := getattr(tokenizer, "backend_tokenizer", None)) is None:
        return digest(tokenizer.get_vocab())
    text = backend.to_str()
    return digest(text[text.index('"added_tokens"') :])  # which follow the truncation and the padding


def added_around(tokenizer: PreTrainedTokenizerBase) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The special tokens that the tokenizer puts before a text, and those that it puts after it."""
    bare, whole = (tokenizer.encode("the", add_special_tokens=special) for special in (False, True))
    start = next(at for at in range(len(whole)) if whole[at : at + len(bare)] == bare)
    return tuple(whole[:start]), tuple(whole[start + len(bare) :])
