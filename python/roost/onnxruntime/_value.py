from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from roost import _core
from roost._device import Device
from roost._input import dtype_name
from roost.errors import InputError

_ONNX_NAMES = {
    "float32": "float",
    "float64": "double",
    "float8_e8m0fnu": "float8e8m0",
    "float4_e2m1fn": "float4e2m1",
}


def type_text(dtype: str | None, container: str = "tensor") -> str:
    """Such as "seq(tensor(float))"."""
    text = f"tensor({_ONNX_NAMES.get(str(dtype), str(dtype).replace('_', ''))})"
    text = f"seq({text})" if "sequence" in container else text
    return f"optional({text})" if "optional" in container else text


def element_dtype(element_type: Any) -> str:
    """From a NumPy type, or one of ONNX's numbers."""
    return _core.onnx_dtype(element_type) if isinstance(element_type, int) else dtype_name(element_type)


def device_name(device_type: str, device_id: int) -> str:
    return "cpu" if device_type.lower() == "cpu" else str(Device(f"{device_type}:{device_id}"))


class OrtValue:
    """A tensor on a device, or whatever else a session takes or gives."""

    def __init__(self, held: Any) -> None:
        self._held = held
        """A NumPy array, a `_core.Memory`, a list for a sequence, or None for an empty optional."""

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: np.ndarray, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        """On the CPU it shares the array's memory."""
        if not isinstance(numpy_obj, np.ndarray):
            raise InputError(f"expected a NumPy array, but found a {type(numpy_obj).__name__}")
        if device_name(device_type, device_id) == "cpu":
            return cls(numpy_obj)
        if numpy_obj.dtype.kind in "OSUT":
            raise InputError(f"strings stay on the host, so they cannot go to {device_type}:{device_id}")
        value = cls.ortvalue_from_shape_and_type(numpy_obj.shape, numpy_obj.dtype, device_type, device_id)
        value.update_inplace(numpy_obj)
        return value

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        dtype, device = element_dtype(element_type), device_name(device_type, device_id)
        return cls(
            np.empty(shape, dtype) if device == "cpu" else _core.Memory.empty(dtype, list(shape), device)
        )

    @classmethod
    def from_dlpack(cls, data: Any) -> OrtValue:
        return cls(_core.Memory.of(data))

    def __dlpack__(self, **options: Any) -> Any:
        """Every call that wrote to it is done, so no stream has to wait."""
        return _core.Memory.of(self._held).to_dlpack()

    def __dlpack_device__(self) -> tuple[int, int]:
        device = self._device()
        return (2, device.index or 0) if device.kind == "cuda" else (1, 0)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.numpy(), dtype, copy=copy)

    def numpy(self) -> Any:
        return self._held.numpy() if isinstance(self._held, _core.Memory) else self._held

    def update_inplace(self, data: np.ndarray | OrtValue) -> None:
        _core.Memory.of(self._held).assign(data._held if isinstance(data, OrtValue) else data)

    def shape(self) -> list[int]:
        return list(self._held.shape)

    def data_type(self) -> str:
        tensor = self._held[0] if self.is_tensor_sequence() else self._held
        is_text = isinstance(tensor, np.ndarray) and tensor.dtype.kind in "OSUT"
        return type_text(
            "string" if is_text else str(tensor.dtype), "tensor" if self.is_tensor() else "sequence"
        )

    def element_type(self) -> int:
        return _core.onnx_number(str(self._held.dtype))

    def data_ptr(self) -> int:
        return _core.Memory.of(self._held).address

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self.shape()) * int(np.dtype(self._held.dtype).itemsize)

    def device_name(self) -> str:
        return self._device().kind

    def has_value(self) -> bool:
        return self._held is not None

    def is_tensor(self) -> bool:
        return self.has_value() and not self.is_tensor_sequence()

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._held, list)

    def is_sparse_tensor(self) -> bool:
        return False

    def _device(self) -> Device:
        return Device(self._held.device if isinstance(self._held, _core.Memory) else "cpu")
