"""The types and limits of the config of `trace`."""

from dataclasses import dataclass

from whatchanged.config import CompareConfig, Length
from whatchanged.errors import UserError


@dataclass
class TraceConfig(CompareConfig):
    """Without `side_effects`, the one `axis` is traced even if it did not get worse."""

    examples: str | None
    text_column: str | None
    label_column: str | None
    by: str | None
    max_length: Length

    def __post_init__(self) -> None:
        if self.baseline is None:
            raise UserError("trace needs the model from before the training too: add baseline=BEFORE.")
        if self.examples is None:
            raise UserError("trace needs the training data: add examples=FILE.")
        super().__post_init__()
