"""A tiny language model with random weights, which waits for the GPU after each token."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM

DEVICE = "cuda"
TOKENS = 8


def greedy():
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=256, hidden_size=64, intermediate_size=128, num_hidden_layers=2, num_attention_heads=4
    )
    model = LlamaForCausalLM(config).eval().to(DEVICE)
    prompt = torch.randint(3, config.vocab_size, (1, 6)).to(DEVICE)

    def step():
        output = model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            do_sample=False,
            min_new_tokens=TOKENS,
            max_new_tokens=TOKENS,
            pad_token_id=0,
            output_logits=True,
            return_dict_in_generate=True,
        )
        return [output.sequences.cpu(), torch.cat(output.logits).cpu()]

    yield step
