from __future__ import annotations

import inspect
import os
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from roost import _core
from roost._device import Device
from roost._placeholder import Placeholder, plain_value
from roost._tensor import Storage, Tensor, active_fake_mode
from roost.errors import InputError


def load_checkpoint(path: str | os.PathLike[str], map_location: Any = None, fake: bool = False) -> Any:
    """Opens a checkpoint without PyTorch. No tensor is read until it is used, and nothing is executed.

    Args:
        path: A file from `torch.save`, a safetensors file, an index of shards, or a model's folder.
        map_location: A device; a mapping from saved devices, or kinds of them, to devices; or a function of
            the saved device, or of `(storage, location)` as for `torch.load`, that gives a device or None.
            By default a tensor goes to the device that it was saved on if that is here, else to the host.
        fake: Gives tensors without values, on their devices whether those are here or not. A load inside
            PyTorch's `FakeTensorMode` is always fake.

    Returns:
        What was saved, with a `roost.Tensor` for each tensor and a `roost.Placeholder` for unknown objects.
    """
    if not isinstance(path, str | bytes | os.PathLike):
        raise InputError(f"path must name a file or a folder, but it is a {type(path).__name__}")
    if not isinstance(fake, bool):
        raise InputError(f"fake must be True or False, but it is {fake!r}")
    mode = active_fake_mode()
    locate = None if map_location is None else _locator(map_location)
    return _core.load_checkpoint(os.fsdecode(path), locate, fake or mode is not None, Builder(mode))


class Builder:
    """Makes the objects that python/src/saved.cpp asks for."""

    placeholder = Placeholder
    finish = staticmethod(plain_value)

    def __init__(self, fake_mode: Any = None) -> None:
        self._fake_mode = fake_mode
        self._storages: dict[int, Storage] = {}

    def tensor(self, lazy: _core.LazyTensor) -> Tensor:
        return Tensor(lazy, self._storages.setdefault(lazy._storage()[0], Storage(self._fake_mode)))

    def set_metadata(self, state_dict: OrderedDict[Any, Any], state: Any) -> None:
        if isinstance(state, dict) and "_metadata" in state:
            vars(state_dict)["_metadata"] = state["_metadata"]


@dataclass(frozen=True)
class _HostStorage:
    """Stands for the storage that `torch.load` hands to a function, on the host until it is moved."""

    device: Any = "cpu"

    def cpu(self) -> _HostStorage:
        return _HostStorage()

    def cuda(self, device: Any = None) -> _HostStorage:
        return _HostStorage(f"cuda:{device}" if isinstance(device, int) else device or "cuda")

    def to(self, device: Any) -> _HostStorage:
        return _HostStorage(device)


def _locator(map_location: Any) -> Callable[[str], Device | None]:
    if isinstance(map_location, Mapping):
        table = {str(Device(saved)): Device(device) for saved, device in map_location.items()}
        return lambda saved: table.get(saved) or table.get(saved.partition(":")[0])
    if not callable(map_location):
        device = Device(map_location)
        return lambda saved: device

    def locate(saved: str) -> Device | None:
        found = (
            map_location(Device(saved)) if _takes_one(map_location) else map_location(_HostStorage(), saved)
        )
        return None if found is None else Device(found.device if isinstance(found, _HostStorage) else found)

    return locate


def _takes_one(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return False
    except ValueError:
        pass  # Some built-in functions have no signature.
    return True
