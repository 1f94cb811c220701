from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

import roost
from roost.errors import DeviceError


class DeviceType(enum.Enum):
    GPU = enum.auto()
    DLA = enum.auto()


@dataclass(init=False)
class Device:
    """A GPU or a DLA core: "cuda:1", "gpu:1" or "dla:0", or the keywords. An id that is not set is -1."""

    device_type: DeviceType
    gpu_id: int
    dla_core: int
    allow_gpu_fallback: bool

    def __init__(
        self,
        *spec: str | torch.device,
        gpu_id: int = -1,
        dla_core: int = -1,
        allow_gpu_fallback: bool = False,
        device_type: DeviceType | None = None,
    ) -> None:
        if len(spec) > 1:
            raise DeviceError(f"a Device takes at most one positional argument, but found {len(spec)}")
        if spec and not isinstance(spec[0], str | torch.device):
            raise TypeError(f'a Device is named by text such as "cuda:0", but found {spec[0]!r}')
        if not isinstance(allow_gpu_fallback, bool):
            raise TypeError(f"allow_gpu_fallback must be True or False, but it is {allow_gpu_fallback!r}")
        named = roost.Device(
            *spec, gpu_id=None if gpu_id == -1 else gpu_id, dla_core=None if dla_core == -1 else dla_core
        )
        if named.kind not in ("cuda", "dla"):
            raise DeviceError(f"a Device must be a CUDA GPU or a DLA core, but found {named}")
        self.device_type = DeviceType.DLA if named.kind == "dla" else DeviceType.GPU
        if device_type not in (None, self.device_type):
            raise DeviceError(f"{named} is a {self.device_type}, but device_type is {device_type}")
        self.gpu_id = _current_gpu() if named.gpu_id is None else named.gpu_id
        self.dla_core = (named.index or 0) if named.kind == "dla" else -1
        self.allow_gpu_fallback = allow_gpu_fallback

    @classmethod
    def _from(cls, device: Device | torch.device | str | None) -> Device:
        return device if isinstance(device, Device) else cls("cuda" if device is None else device)

    def to(self, target: type[Any]) -> Any:
        """Converts to `torch.device`, where a DLA core gives its GPU, or to `roost.Device`."""
        if target is torch.device:
            return torch.device("cuda", self.gpu_id)
        if target is roost.Device and self.device_type == DeviceType.DLA:
            return roost.Device(dla_core=self.dla_core, allow_gpu_fallback=self.allow_gpu_fallback)
        if target is roost.Device:
            return roost.Device(gpu_id=self.gpu_id)
        raise TypeError(f"a Device converts to torch.device or roost.Device, not to {target!r}")

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        core = f", dla_core={self.dla_core}, allow_gpu_fallback={self.allow_gpu_fallback}"
        is_dla = self.device_type == DeviceType.DLA
        return f"Device(type={self.device_type}, gpu_id={self.gpu_id}{core if is_dla else ''})"


def target_of(device: Any) -> roost.Device:
    """Takes Roost's names too, and the dictionary of keywords that older scripts pass."""
    if isinstance(device, Mapping):
        keywords = dict(device)
        # Such scripts set dla_core to 0 for a GPU.
        if keywords.get("device_type") == DeviceType.GPU:
            keywords |= {"gpu_id": keywords.get("gpu_id", 0), "dla_core": -1}
        keywords.pop("disable_tf32", None)
        device = Device(**keywords)
    target: roost.Device = device.to(roost.Device) if isinstance(device, Device) else roost.Device(device)
    return target


def _current_gpu() -> int:
    return torch.cuda.current_device() if torch.cuda.is_initialized() else 0
