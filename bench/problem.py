"""A workload's model, inputs and right answer."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
import transformers

from .workload import FAMILIES, Workload

DTYPES = {"fp32": torch.float32, "tf32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
FLOAT32_ERROR_LIMIT = 1e-4


def _build_model(family_name: str) -> Any:
    family = FAMILIES[family_name]
    model_class = getattr(transformers, family.model_class)
    model = model_class(model_class.config_class(**family.config)).eval()
    # Biases start as zeros and norm scales as ones, which would hide a dropped or misplaced one.
    for parameter in model.parameters():
        if parameter.ndim == 1:
            parameter.add_(0.1 * torch.randn_like(parameter))
    for name, statistic in model.named_buffers():
        if name.endswith(("running_mean", "running_var")):
            statistic.add_(0.1 * torch.rand_like(statistic))
    return model


class Positional(torch.nn.Module):
    """Tensors in and out, as exporters like them."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, first: torch.Tensor, attention_mask: torch.Tensor | None = None) -> Any:
        mask = {} if attention_mask is None else {"attention_mask": attention_mask}
        return self.model(first, **mask, return_dict=False)


def output_tensors(output: Any) -> list[torch.Tensor]:
    if isinstance(output, torch.Tensor):
        return [output]
    return [torch.as_tensor(item) for item in (output.values() if isinstance(output, Mapping) else output)]


class Problem:
    """Seeded, so that an exported file from an earlier run holds the same weights."""

    def __init__(self, workload: Workload, device: str) -> None:
        torch.manual_seed(0)
        self.workload = workload
        self.device = device
        self.host_model = _build_model(workload.family)
        host_inputs = self._random_inputs()
        self.expected = output_tensors(self.host_model(**host_inputs))

        self.model = self._placed(DTYPES[workload.precision])
        unchanged = workload.half or DTYPES[workload.precision] == torch.float32
        self.model_for_roost = self.model if unchanged else self._placed(torch.float32)
        self.inputs = self._fitted(host_inputs, self.model)
        self.inputs_for_roost = self._fitted(host_inputs, self.model_for_roost)
        # Compilers see other values than the ones that they are checked on.
        self.examples = self._fitted(self._random_inputs(), self.model_for_roost)

    def _fitted(self, inputs: dict[str, torch.Tensor], model: Any) -> dict[str, torch.Tensor]:
        return {
            name: tensor.to(self.device, model.dtype if tensor.is_floating_point() else None)
            for name, tensor in inputs.items()
        }

    def _placed(self, dtype: torch.dtype) -> Any:
        if self.device == "cpu" and dtype == torch.float32:
            return self.host_model
        # The layout that PyTorch's convolutions are fastest in.
        return copy.deepcopy(self.host_model).to(self.device, dtype, memory_format=torch.channels_last)

    def _random_inputs(self) -> dict[str, torch.Tensor]:
        batch, length = self.workload.batch, self.workload.length
        if FAMILIES[self.workload.family].takes_images:
            return {"pixel_values": torch.randn(batch, 3, length, length)}
        inputs = {"input_ids": torch.randint(self.host_model.config.vocab_size, (batch, length))}
        if self.workload.mask:
            kept = torch.randint(length // 2, length, (batch, 1)).clamp(min=1)
            inputs["attention_mask"] = (torch.arange(length) < kept).long()
        return inputs

    def errors(self, output: Any) -> list[float]:
        errors = []
        for found, expected in zip(output_tensors(output), self.expected, strict=True):
            if found.shape != expected.shape:
                raise ValueError(f"expected an output of shape {expected.shape}, found {found.shape}")
            wanted = expected.to(found.device, torch.float64)
            errors.append(float((found - wanted).norm() / wanted.norm()))
        return errors

    def error_limits(self) -> list[float]:
        """Below float32, twice the error of PyTorch's own run at that precision."""
        if self.workload.precision == "fp32":
            return [FLOAT32_ERROR_LIMIT] * len(self.expected)
        return [max(2 * error, FLOAT32_ERROR_LIMIT) for error in self.errors(self.model(**self.inputs))]
