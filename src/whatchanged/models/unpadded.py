"""Running a model that gives one row of outputs for each text. Texts of one length share a batch, so none is padded."""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby

import torch
from jaxtyping import Float
from torch import Tensor
from transformers import PreTrainedModel

from whatchanged.console import progress
from whatchanged.errors import NotFinite
from whatchanged.models.inference.devices import Automatic, Batches, token_bytes, upload
from whatchanged.models.inference.modes import measuring

BATCH_TOKENS = Automatic(1_024)
Tokens = tuple[int, ...]


def outputs_by_tokens(
    model: PreTrainedModel,
    forward: Callable[[dict[str, Tensor]], Float[Tensor, "text output"]],
    inputs: Mapping[str, Sequence[Sequence[int]]],
    known: dict[Tokens, Tensor],
    batch_tokens: int,
    name: str,
    description: str,
) -> list[Float[Tensor, " output"]]:
    """In float64, for each of the tokenizer's `inputs`. What is not `known` yet is computed, and added there."""
    sequences = list(map(tuple, inputs["input_ids"]))
    row_of = {tokens: row for row, tokens in enumerate(sequences) if tokens not in known}
    # Longest first, so that a lack of memory shows at once.
    new, found = sorted(row_of, key=lambda tokens: (-len(tokens), tokens)), []
    with measuring(model), progress(description, sum(map(len, new))) as advance:
        for length, alike in groupby(new, len):
            rows = [row_of[tokens] for tokens in alike]

            def run(batch: slice, rows: list[int] = rows) -> Tensor:
                return forward(
                    {key: upload([each[row] for row in rows[batch]], model.device) for key, each in inputs.items()}
                )

            tokens = Batches.of(batch_tokens, model.device, token_bytes(model, length)).size
            for _, outputs in Batches(max(1, tokens // length)).map(run, len(rows)):
                found.append(outputs)
                advance(length * len(outputs))
    if found:
        if not (outputs := torch.cat(found)).isfinite().all():
            raise NotFinite(f"{name} gives outputs that are not finite: its weights are damaged.")
        known.update(zip(new, outputs.cpu().double(), strict=True))
    return [known[tokens] for tokens in sequences]
