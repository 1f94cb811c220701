from __future__ import annotations

import contextlib
import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from roost import _core
from roost._device import Device
from roost.errors import UnsupportedError

_DLPACK_CPU, _DLPACK_CUDA = 1, 2


def active_fake_mode() -> Any:
    """PyTorch's FakeTensorMode if the caller is inside one, else None."""
    torch = sys.modules.get("torch")
    return torch and torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE)


@dataclass
class Storage:
    """What the tensors of one storage have in common."""

    fake_mode: Any
    kept: dict[bool, Any] = field(default_factory=dict)
    """The bytes that were read, on the host and off it."""
    in_pytorch: dict[str, Any] = field(default_factory=dict)
    """By the kind of device."""


class Tensor(_core.LazyTensor):
    """A tensor of a checkpoint. Its bytes are read when first asked for, and kept for as long as it lives.

    `strides` and `storage_offset` count elements. Engines take it as an input and as a weight.
    """

    def __init__(self, lazy: _core.LazyTensor, storage: Storage) -> None:
        super().__init__(lazy)
        self._shared = storage

    @property
    def device(self) -> Device:
        return Device(self._device())

    @property
    def saved_device(self) -> Device:
        return Device(self._saved_device())

    @property
    def npu_format(self) -> str | None:
        """How an Ascend NPU held it, such as "FRACTAL_NZ". Its values here are always plainly strided."""
        return self._npu_format().decode(errors="replace") or None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def shares_storage(self, other: Tensor) -> bool:
        """Whether the two viewed the same memory when they were saved. It needs no bytes."""
        return self._shared is other._shared

    def numpy(self) -> np.ndarray[Any, Any]:
        """On the host, whatever its device. The types that NumPy lacks need the ml_dtypes package."""
        dtype = _numpy_dtype(self.dtype)
        memory, offset, strides = self._keep(True)
        steps = [stride * dtype.itemsize for stride in strides]
        return np.ndarray(self.shape, dtype, memory, offset * dtype.itemsize, steps)

    def torch(self) -> Any:
        """On its device if PyTorch has that, else on the host.

        A fake one gives a FakeTensor if it is used or was loaded in a FakeTensorMode, else a meta tensor.
        """
        import torch
        from torch._subclasses.fake_tensor import FakeTensor, unset_fake_temporarily

        mode = active_fake_mode() or self._shared.fake_mode
        with unset_fake_temporarily():
            storage, offset, strides = self._meta_storage() if self.is_fake else self._real_storage()
            tensor = torch.empty(0, dtype=getattr(torch, self.dtype), device=storage.device)
            tensor.set_(storage, offset, self.shape, strides)
            if self.is_fake and mode and self.device.kind != "meta":
                # PyTorch cannot even name a device whose extension is missing.
                with contextlib.suppress(RuntimeError, AttributeError):
                    tensor = FakeTensor(mode, tensor, torch.device(str(self.device)))
            can_require_grad = tensor.is_floating_point() or tensor.is_complex()
            return tensor.requires_grad_(self.requires_grad and can_require_grad)

    def _meta_storage(self) -> tuple[Any, int, Any]:
        import torch

        fresh = torch.UntypedStorage(self._storage()[1], device="meta")
        return self._shared.in_pytorch.setdefault("meta", fresh), self.storage_offset, self.strides

    def _real_storage(self) -> tuple[Any, int, Any]:
        import torch

        on_host = self.device.kind != "cuda" or (self.device.index or 0) >= torch.cuda.device_count()
        memory, offset, strides = self._keep(on_host) if on_host else self._bytes(False)
        fresh = (
            torch.from_numpy(memory) if on_host else torch.utils.dlpack.from_dlpack(memory)
        ).untyped_storage()
        known = self._shared.in_pytorch.setdefault(fresh.device.type, fresh)
        # A lazily negated or conjugated tensor has bytes of its own.
        return known if known.data_ptr() == fresh.data_ptr() else fresh, offset, strides

    def _keep(self, on_host: bool) -> tuple[Any, int, list[int]]:
        found = self._bytes(on_host)
        self._shared.kept.setdefault(on_host, found[0])
        return found

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_DLPACK_CUDA, self.device.index or 0) if self.device.kind == "cuda" else (_DLPACK_CPU, 0)

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        """The bytes are in place when this returns, so it suits any stream."""
        wanted = tuple(dl_device or self.__dlpack_device__())
        if wanted not in (self.__dlpack_device__(), (_DLPACK_CPU, 0)):
            raise BufferError(f"the tensor is on {self.device}, but DLPack device {wanted} is asked for")
        self._keep(wanted[0] == _DLPACK_CPU)
        return self._capsule(wanted[0] == _DLPACK_CPU, bool(copy))

    def __repr__(self) -> str:
        fake = "fake " if self.is_fake else ""
        return f"<{fake}roost.Tensor {self.dtype}{list(self.shape)} on {self.device}>"


def _numpy_dtype(name: str) -> np.dtype[Any]:
    with contextlib.suppress(TypeError):
        return np.dtype(name)
    try:
        import ml_dtypes

        dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    except (ImportError, AttributeError):
        raise UnsupportedError(
            f"NumPy lacks {name}; use torch(), or install ml_dtypes for bfloat16 and the 8-bit floats"
        ) from None
    return dtype
