"""Greedy decoding with a static cache of keys and values, in a form that one CUDA graph can replay."""

import torch
from torch.nn import functional

from . import GENERATED_TOKENS

HEAD = 128
ROPE_BASE = 500_000


def _weight(outputs: int, inputs: int) -> torch.Tensor:
    return torch.empty(outputs, inputs, dtype=torch.half).normal_(std=inputs**-0.5)


class Layer:
    def __init__(self, width: int, inner: int, cached_heads: int, context: int) -> None:
        self._heads = [width // HEAD, cached_heads]
        self._norms = torch.ones(2, width, dtype=torch.half)
        self._attention_in = _weight(width + 2 * cached_heads * HEAD, width)
        self._attention_out = _weight(width, width)
        self._up = _weight(2 * inner, width)
        self._down = _weight(width, inner)
        # Random entries stand for a prompt.
        self._keys, self._values = torch.randn(2, cached_heads, context, HEAD, dtype=torch.half)

    def attend(
        self, hidden: torch.Tensor, position: torch.Tensor, rotation: torch.Tensor, mask: torch.Tensor
    ) -> torch.Tensor:
        normal = functional.rms_norm(hidden, hidden.shape[1:], self._norms[0], 1e-5)
        heads = functional.linear(normal, self._attention_in).view(-1, 1, HEAD)
        unrotated, value = heads.split([sum(self._heads), self._heads[1]])
        rotated = torch.addcmul(unrotated * rotation[0], unrotated.roll(HEAD // 2, -1), rotation[1])
        query, key = rotated.split(self._heads)
        self._keys.index_copy_(1, position, key)
        self._values.index_copy_(1, position, value)
        scores = torch.baddbmm(mask, query.view(len(key), -1, HEAD), self._keys.mT, alpha=HEAD**-0.5)
        mixed = torch.bmm(scores.softmax(-1), self._values)
        return hidden + functional.linear(mixed.view(1, -1), self._attention_out)

    def feed_forward(self, hidden: torch.Tensor) -> torch.Tensor:
        normal = functional.rms_norm(hidden, hidden.shape[1:], self._norms[1], 1e-5)
        gate, up = functional.linear(normal, self._up).chunk(2, -1)
        return hidden + functional.linear(functional.silu(gate) * up, self._down)


class Decoder:
    """Each call gives the next token. After a generation it goes back to the end of the prompt."""

    def __init__(
        self,
        layers: int = 32,
        width: int = 4096,
        inner: int = 14336,
        cached_heads: int = 8,
        vocabulary: int = 128256,
        context: int = 512,
    ) -> None:
        self._layers = [Layer(width, inner, cached_heads, context) for _ in range(layers)]
        self._embedding = torch.randn(vocabulary, width, dtype=torch.half)
        self._norm = torch.ones(width, dtype=torch.half)
        self._output = _weight(vocabulary, width)
        angles = torch.outer(torch.arange(context), ROPE_BASE ** (-torch.arange(0, HEAD, 2) / HEAD))
        cosine, sine = angles.cos(), angles.sin()
        self._rotations = torch.stack([torch.cat([cosine, cosine], 1), torch.cat([-sine, sine], 1)]).half()
        self._masks = torch.full((context, context), -torch.inf).triu(1).half()
        self._prompt = context - GENERATED_TOKENS
        self._generated = torch.zeros(1, dtype=torch.long)
        self._token = torch.zeros(1, dtype=torch.long)

    def __call__(self) -> torch.Tensor:
        position = self._generated + self._prompt
        rotation, mask = self._rotations.index_select(1, position), self._masks.index_select(0, position)
        hidden = self._embedding.index_select(0, self._token)
        for layer in self._layers:
            hidden = layer.feed_forward(layer.attend(hidden, position, rotation, mask))
        normal = functional.rms_norm(hidden, hidden.shape[1:], self._norm, 1e-5)
        self._generated.add_(1).remainder_(GENERATED_TOKENS)
        return self._token.copy_(functional.linear(normal, self._output).argmax(-1))
