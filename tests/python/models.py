"""Language models with random weights, and the accuracy that an engine for one must reach."""

import copy

import torch
import transformers
from support import holder_of, on, relative_error

SMALL = {"vocab_size": 211, "hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
SMALL |= {"max_position_embeddings": 64, "bos_token_id": 1, "eos_token_id": 2}

ARCHITECTURES = {
    "bert": (transformers.BertForMaskedLM, SMALL | {"intermediate_size": 256}),
    "gpt2": (transformers.GPT2LMHeadModel, SMALL),
    "llama": (
        transformers.LlamaForCausalLM,
        SMALL | {"intermediate_size": 192, "num_attention_heads": 4, "num_key_value_heads": 2},
    ),
    "bert-base": (transformers.BertForMaskedLM, {}),
    "gpt2-base": (transformers.GPT2LMHeadModel, {}),
}
DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}


def build(architecture, **settings):
    """Biases and norm scales are randomised, since zeros and ones would hide a mistake in folding them."""
    kind, sizes = ARCHITECTURES[architecture]
    model = kind(kind.config_class(**sizes | settings)).eval()
    for parameter in model.parameters():
        if parameter.dim() == 1:
            parameter.add_(0.1 * torch.randn_like(parameter))
    return model


def batch_for(model, rows, length, padded):
    batch = {"input_ids": torch.randint(model.config.vocab_size, (rows, length))}
    if padded:
        batch["attention_mask"] = (torch.arange(length) < torch.randint(1, length + 1, (rows, 1))).long()
    return batch


def error_limit(model, batch, expected, precision, device):
    """1e-4 in fp32, else twice the error of PyTorch's own run at that precision."""
    device = holder_of(device)
    if precision == "fp32" or (precision == "tf32" and device == "cpu"):
        return 1e-4
    if precision == "tf32" and batch["input_ids"].numel() == 1:
        # For one token PyTorch multiplies in full float32, which says nothing about tf32.
        batch = {name: tensor.expand(64, 1) for name, tensor in batch.items()}
        expected = expected.expand(64, -1, -1)
    peer = copy.deepcopy(model).to(device, DTYPES.get(precision))
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        return 2 * relative_error(peer(**on(device, batch)).logits, expected)
    finally:
        torch.set_float32_matmul_precision(before)


def assert_accurate(engine, model, batch, precision, device):
    expected = model(**batch).logits
    found = engine(**on(device, batch)).logits
    assert found.shape == expected.shape
    assert relative_error(found, expected) <= error_limit(model, batch, expected, precision, device)
    return found


class Logits(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids=input_ids, attention_mask=attention_mask, use_cache=False).logits


def trace_with_mask(model, batch):
    return torch.jit.trace(Logits(model).eval(), tuple(batch.values()), check_trace=False)
