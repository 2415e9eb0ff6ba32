"""Sizes far above real use, past which a file is refused rather than left to fill the memory."""

FIELD_CHARACTERS = 16_000_000  # also bounds one line
DOCUMENT_CHARACTERS = 256_000_000  # anything that has to be held whole
UNPACKED_BYTES = 100_000_000_000
NESTED_ARCHIVES = 3
