import torch

from tests.tiny import HEADS, tiny_model
from whatchanged.models.stack import Stack


def test_elementwise_attention_is_pytorchs():
    block, generator = Stack(tiny_model("gpt2")).blocks[0], torch.Generator().manual_seed(0)
    query, key, value = (torch.randn(2, HEADS, tokens, 4, generator=generator) for tokens in (3, 5, 5))
    bias = torch.full((3, 5), -torch.inf).triu(3)
    expected = torch.nn.functional.scaled_dot_product_attention(query, key, value, bias, scale=block.scaling)
    torch.testing.assert_close(block.attend_elementwise(query, key, value, bias), expected)
