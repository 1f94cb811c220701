from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any

import torch

import roost
from roost._input import dtype_name
from roost.errors import InputError


class dtype(enum.Enum):
    """Each value is the name that PyTorch has for the type."""

    f64 = float64 = double = "float64"
    f32 = float32 = float = fp32 = "float32"
    f16 = float16 = half = fp16 = "float16"
    bf16 = bfloat16 = "bfloat16"
    f8 = float8 = fp8 = "float8_e4m3fn"
    i64 = int64 = long = "int64"
    i32 = int32 = int = "int32"
    i8 = int8 = "int8"
    u8 = uint8 = "uint8"
    b = bool = "bool"

    @classmethod
    def _from(cls, given: Any) -> dtype:
        try:
            return given if isinstance(given, cls) else cls(dtype_name(given))
        except ValueError:
            raise InputError(
                f"expected one of {', '.join(d.value for d in cls)}, but found {given!r}"
            ) from None

    def to(self, target: type[torch.dtype]) -> torch.dtype:
        if target is not torch.dtype:
            raise TypeError(f"a dtype converts to torch.dtype, not to {target!r}")
        converted: torch.dtype = getattr(torch, self.value)
        return converted


_as_dtype = dtype._from


class Input:
    """One `shape`, or `min_shape`, `opt_shape` and `max_shape`.

    An engine takes any strides and needs no calibration, so `format` and `tensor_domain` change nothing.
    """

    def __init__(
        self,
        shape: Sequence[int] | None = None,
        *,
        min_shape: Sequence[int] | None = None,
        opt_shape: Sequence[int] | None = None,
        max_shape: Sequence[int] | None = None,
        dtype: Any = None,
        format: Any = None,
        tensor_domain: tuple[float, float] | None = None,
        name: str = "",
    ) -> None:
        self.dtype = None if dtype is None else _as_dtype(dtype)
        self.format, self.tensor_domain, self.name = format, tensor_domain, name
        self.spec = roost.Input(
            shape,
            self.dtype and self.dtype.value,
            min_shape=min_shape,
            opt_shape=opt_shape,
            max_shape=max_shape,
        )
        ranges = {field: getattr(self.spec, field) for field in ("min_shape", "opt_shape", "max_shape")}
        self.shape = ranges if shape is None else self.spec.opt_shape

    @classmethod
    def from_tensor(cls, tensor: torch.Tensor) -> Input:
        return cls(tensor.shape, dtype=tensor.dtype)

    @classmethod
    def from_tensors(cls, tensors: Sequence[torch.Tensor]) -> list[Input]:
        return [cls.from_tensor(tensor) for tensor in tensors]

    def example_tensor(self, optimization_profile_field: str | None = None) -> torch.Tensor:
        """Random values in [0, 1). For a range, name "min_shape", "opt_shape" or "max_shape"."""
        shapes: dict[Any, Any] = self.shape if isinstance(self.shape, dict) else {None: self.shape}
        if optimization_profile_field not in shapes:
            raise InputError(f"expected one of {list(shapes)}, but found {optimization_profile_field!r}")
        return torch.rand(shapes[optimization_profile_field]).to((self.dtype or dtype.f32).to(torch.dtype))

    def __repr__(self) -> str:
        return f"Input(shape={self.shape}, dtype={self.dtype})"
