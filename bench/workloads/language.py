"""Language models from `transformers`, in bf16. Only building one imports that package."""

from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from . import GENERATED_TOKENS

PROMPT_TOKENS = 256
# cuDNN's attention makes a plan for each new length of the cache, which would make loading slow.
ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def _model(family: str, **sizes: int) -> Any:
    from transformers import AutoConfig, AutoModelForCausalLM

    return AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **sizes), dtype=torch.bfloat16)


def llama(layers: int, width: int, inner: int, vocabulary: int) -> Any:
    return _model(
        "llama",
        num_hidden_layers=layers,
        hidden_size=width,
        intermediate_size=inner,
        vocab_size=vocabulary,
        num_attention_heads=32,
        num_key_value_heads=8,
        max_position_embeddings=8192,
        tie_word_embeddings=True,
    )


class Decoding:
    """Each call gives the next token, greedily. After a generation it goes back to the end of the prompt."""

    def __init__(self, model: Any) -> None:
        from transformers import DynamicCache

        self._model = model.eval()
        self._cache = DynamicCache(config=model.config)
        self._token = self._first = self._after(torch.randint(model.config.vocab_size, (1, PROMPT_TOKENS)))
        # The first generation grows the allocator's pool.
        for _ in range(GENERATED_TOKENS):
            self()

    def _after(self, tokens: torch.Tensor) -> torch.Tensor:
        with sdpa_kernel(ATTENTION):
            output = self._model(input_ids=tokens, past_key_values=self._cache, use_cache=True)
        return output.logits[:, -1:].argmax(-1)

    def __call__(self) -> torch.Tensor:
        if self._cache.get_seq_length() == PROMPT_TOKENS + GENERATED_TOKENS:
            self._cache.crop(-GENERATED_TOKENS)
            self._token = self._first
        self._token = self._after(self._token)
        return self._token


def llama_decoding(**sizes: int) -> Decoding:
    return Decoding(llama(**sizes))


def gpt2_decoding(layers: int, width: int, heads: int) -> Decoding:
    return Decoding(_model("gpt2", n_layer=layers, n_embd=width, n_head=heads))
