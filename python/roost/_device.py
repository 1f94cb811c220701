from __future__ import annotations

import sys
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from roost import _core
from roost.errors import DeviceError

if TYPE_CHECKING:
    import torch

DeviceLike: TypeAlias = "Device | str | torch.device"


@dataclass(frozen=True, init=False)
class Device:
    """Names a device, present or not: "cpu", "cuda:1", "gpu:1", "opencl:4", "dla:0", "npu" or "meta".

    Without an index, "cuda" is whichever GPU is current when a model is compiled for it.
    """

    kind: str
    index: int | None
    allow_gpu_fallback: bool

    def __init__(
        self,
        spec: DeviceLike | None = None,
        *,
        gpu_id: int | None = None,
        dla_core: int | None = None,
        allow_gpu_fallback: bool = False,
    ) -> None:
        if (spec is None) == (gpu_id is None and dla_core is None):
            raise DeviceError('a device takes either a name such as "cuda:0", or gpu_id or dla_core')
        if not isinstance(allow_gpu_fallback, bool):
            raise DeviceError(f"allow_gpu_fallback must be True or False, but it is {allow_gpu_fallback!r}")
        if dla_core is not None and gpu_id not in (None, 0):
            warnings.warn(f"GPU 0 manages every DLA core, so gpu_id={gpu_id} is overridden", stacklevel=2)
        if spec is None:
            spec = f"cuda:{gpu_id}" if dla_core is None else f"dla:{dla_core}"
        elif isinstance(spec, Device):
            allow_gpu_fallback |= spec.allow_gpu_fallback
        elif not isinstance(spec, str | getattr(sys.modules.get("torch"), "device", str)):
            raise DeviceError(
                f"a device must be a name, a torch.device or a roost.Device, but it is {spec!r}"
            )
        kind, index = _core.parse_device(str(spec))
        object.__setattr__(self, "kind", kind)
        object.__setattr__(self, "index", None if index < 0 else index)
        object.__setattr__(self, "allow_gpu_fallback", allow_gpu_fallback)

    @property
    def gpu_id(self) -> int | None:
        """The index of the GPU that this device is, or that manages it."""
        return {"cuda": self.index, "dla": 0}.get(self.kind)

    @property
    def dla_core(self) -> int | None:
        return self.index if self.kind == "dla" else None

    def to(self, target: type[torch.device]) -> torch.device:
        """`device.to(torch.device)` is PyTorch's name for it. A DLA core gives its GPU."""
        if target is not getattr(sys.modules.get("torch"), "device", object()):
            raise DeviceError(f"a device converts to torch.device, not to {target!r}")
        try:
            return target("cuda:0" if self.kind == "dla" else str(self))
        except RuntimeError as error:
            raise DeviceError(f"PyTorch has no device like {self}") from error

    def __str__(self) -> str:
        return self.kind if self.index is None else f"{self.kind}:{self.index}"

    def __repr__(self) -> str:
        return f"Device({str(self)!r}{', allow_gpu_fallback=True' if self.allow_gpu_fallback else ''})"


def devices() -> list[Device]:
    """The devices that are present, the CPU first."""
    return [Device(name) for name in _core.devices()]
