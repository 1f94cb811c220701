"""Plain Python values and the names of classes as JSON, which is read without trusting what it names."""

from __future__ import annotations

import importlib
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

_TRANSFORMERS_OUTPUTS = re.compile(r"transformers\.(modeling_outputs|models\.\w+\.modeling_\w+)")


def class_name(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def encode(value: Any) -> Any:
    """A value of no known type keeps only the name of its class."""
    kind = type(value)
    if value is None or kind in (bool, int, str):
        return value
    if kind is float:
        return {"float": value.hex()}
    if kind is bytes:
        return {"bytes": value.hex()}
    if kind is slice:
        return {"slice": [encode(value.start), encode(value.stop), encode(value.step)]}
    if kind in (tuple, list):
        return {kind.__name__: [encode(element) for element in value]}
    if kind is dict:
        return {"dict": [[encode(key), encode(element)] for key, element in value.items()]}
    if isinstance(value, Enum):
        return {"enum": [class_name(kind), value.name]}
    if isinstance(value, np.bool_ | np.number):
        return {"numpy": [value.dtype.name, value.tobytes().hex()]}
    if class_name(kind) in ("torch:dtype", "torch:device"):
        return {kind.__name__: str(value).removeprefix("torch.")}
    return {"other": class_name(kind)}


@dataclass(frozen=True)
class Unavailable:
    """Stands for a saved value that cannot be made here."""

    data: Any

    def describes(self, value: Any) -> bool:
        return "'other'" not in repr(self.data) and bool(encode(value) == self.data)

    def __repr__(self) -> str:
        ((kind, held),) = self.data.items()
        return f"a {held}" if kind == "other" else f"the {kind} {held}"


class Decoder:
    """`classes` are those that the caller vouches for."""

    def __init__(self, classes: Iterable[type]) -> None:
        self._vouched = {class_name(cls): cls for cls in classes}

    def value(self, data: Any) -> Any:
        try:
            return self._value(data)
        except _UnavailableError:
            return Unavailable(data)

    def trusted_class(self, name: str) -> type | None:
        """One that may be instantiated: the caller's, one registered with pytree, or transformers' own."""
        if name in self._vouched:
            return self._vouched[name]
        module = name.partition(":")[0]
        if "transformers" in sys.modules and _TRANSFORMERS_OUTPUTS.fullmatch(module):
            try:
                importlib.import_module(module)
            except ImportError:
                return None
        # Each of transformers' output classes registers itself as it is defined or first made.
        cls = self.imported_class(name)
        if cls and module.startswith("transformers.") and is_model_output(cls):
            return cls
        registered = getattr(sys.modules.get("torch.utils._pytree"), "SUPPORTED_NODES", ())
        return next((c for c in list(registered) if isinstance(c, type) and class_name(c) == name), None)

    def imported_class(self, name: str) -> type | None:
        """It reads dictionaries only, since `getattr` may import or run anything."""
        module, _, path = name.partition(":")
        found: Any = sys.modules.get(module)
        for part in path.split("."):
            found = vars(found).get(part) if issubclass(type(found), (type, type(sys))) else None
        return self._vouched.get(name, found if issubclass(type(found), type) else None)

    def _value(self, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        ((kind, held),) = data.items()
        match kind:
            case "float":
                return float.fromhex(held)
            case "bytes":
                return bytes.fromhex(held)
            case "slice":
                return slice(*map(self._value, held))
            case "tuple":
                return tuple(map(self._value, held))
            case "list":
                return list(map(self._value, held))
            case "dict":
                return {self._value(key): self._value(element) for key, element in held}
            case "numpy":
                return np.frombuffer(bytes.fromhex(held[1]), np.dtype(str(held[0])))[0]
            case "enum":
                cls = self.imported_class(held[0])
                if cls and issubclass(cls, Enum) and held[1] in cls.__members__:
                    return cls.__members__[held[1]]
            case "dtype" | "device":
                import torch

                found = torch.device(held) if kind == "device" else vars(torch).get(held)
                if isinstance(found, torch.dtype | torch.device):
                    return found
            case "other":
                pass
            case _:
                raise ValueError(f"the kind of value {kind!r} is unknown")
        raise _UnavailableError


def is_model_output(cls: type) -> bool:
    return any(class_name(base) == "transformers.utils.generic:ModelOutput" for base in cls.__mro__)


class _UnavailableError(Exception):
    pass
