"""Which weights belong to a neuron, a head, a block or the embeddings."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from jaxtyping import Bool
from torch import Tensor, nn

from whatchanged.models.language_model import LanguageModel
from whatchanged.models.stack import head_width

Masks = dict[str, Bool[Tensor, "..."]]  # by the name of the parameter


@dataclass(frozen=True)
class Span:
    """`count` slices of a parameter along one axis."""

    name: str
    axis: int
    start: int
    count: int


Part = tuple[Span, ...]


class Anatomy:
    def __init__(self, model: LanguageModel) -> None:
        self._model, self._family, self._base = model.model, model.require_family(), model.model.base_model_prefix
        self._shapes = {name: weight.shape for name, weight in model.model.named_parameters()}
        words = model.model.get_input_embeddings().weight
        self.words: str = next(name for name, weight in model.model.named_parameters() if weight is words)
        self._heads, self._width = model.config.num_attention_heads, head_width(model)
        self.total = sum(shape.numel() for shape in self._shapes.values())

    def size(self, part: Part) -> int:
        return sum(self._shapes[span.name].numel() // self._shapes[span.name][span.axis] * span.count for span in part)

    def masks(self, parts: Iterable[Part]) -> Masks:
        masks: Masks = {}
        for span in (span for part in parts for span in part):
            if span.name not in masks:
                masks[span.name] = torch.zeros(self._shapes[span.name], dtype=torch.bool)
            masks[span.name].narrow(span.axis, span.start, span.count).fill_(True)
        return masks

    def neuron(self, layer: int, index: int) -> Part:
        """What writes to it: a column of the word embeddings, or its row of the MLP and of a norm after that."""
        if layer == 0:
            widening = f"{self._base}.{self._family.widening}"
            has_widening = f"{widening}.weight" in self._shapes
            return tuple(self._outputs(widening, index, 1)) if has_widening else (Span(self.words, 1, index, 1),)
        layout = self._family.block
        writers = filter(None, [layout.mlp_output, layout.mlp_output_norm if layout.norm_first else layout.mlp_norm])
        return tuple(span for path in writers for span in self._outputs(self._path(layer - 1, path), index, 1))

    def head(self, layer: int, index: int) -> Part:
        """Its queries, keys and values, and its share of the output projection. Heads may share keys and values."""
        layout, heads, width = self._family.block, self._heads, self._width
        inputs = [self._path(layer, path) for path in layout.query_key_value]
        counts = [self._shapes[f"{path}.weight"][self._output_axis(path)] // width for path in inputs]
        if layout.fused_by_head:
            places = [(inputs[0], 3 * index + part) for part in range(3)]
        elif len(inputs) == 1:
            shared = (counts[0] - heads) // 2
            key = heads + index * shared // heads
            places = [(inputs[0], at) for at in (index, key, key + shared)]
        else:
            places = [(path, index * count // heads) for path, count in zip(inputs, counts, strict=True)]
        output = self._path(layer, layout.attention_output)
        spans = [span for path, at in places for span in self._outputs(path, at * width, width)]
        return (*spans, Span(f"{output}.weight", 1 - self._output_axis(output), index * width, width))

    def block(self, index: int) -> Part:
        return self._whole(self._path(index, ""))

    def embeddings(self) -> Part:
        """Words, and whatever else comes before the first block."""
        others = filter(None, (self._family.embedder, self._family.positions, self._family.widening))
        return self._whole(self.words, *(f"{self._base}.{path}." for path in others))

    def _whole(self, *prefixes: str) -> Part:
        return tuple(Span(name, 0, 0, shape[0]) for name, shape in self._shapes.items() if name.startswith(prefixes))

    def _path(self, block: int, path: str) -> str:
        return f"{self._base}.{self._family.blocks}.{block}.{path}"

    def _output_axis(self, path: str) -> int:
        """GPT-2 keeps its matrices transposed."""
        return 0 if isinstance(self._model.get_submodule(path), nn.Linear) else len(self._shapes[f"{path}.weight"]) - 1

    def _outputs(self, path: str, start: int, count: int) -> list[Span]:
        spans = [Span(f"{path}.weight", self._output_axis(path), start, count), Span(f"{path}.bias", 0, start, count)]
        return [span for span in spans if span.name in self._shapes]
