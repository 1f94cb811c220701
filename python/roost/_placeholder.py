"""What becomes of the objects in a checkpoint that are neither tensors nor Python's own containers."""

from __future__ import annotations

import collections
import contextlib
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from roost._device import Device


class Placeholder:
    """An inert record of an object. Its class was neither imported nor called.

    Saved attributes can be read as attributes, and the entries of a dictionary's subclass by their keys.
    """

    def __init__(self, type_name: str) -> None:
        self.type_name = type_name
        """Such as "argparse.Namespace"."""
        self.args: Any = None
        """What it would have been called with, or None if the class or function itself was saved."""
        self.state: Any = None
        self.elements: list[Any] = []
        self.entries: dict[Any, Any] = {}

    def __getattr__(self, name: str) -> Any:
        state = vars(self).get("state")
        if name.startswith("__") or not isinstance(state, dict) or name not in state:
            raise AttributeError(f"the placeholder has no attribute {name!r}")
        return state[name]

    def __getitem__(self, key: Any) -> Any:
        return (self.entries or self.elements)[key]

    def __repr__(self) -> str:
        return f"<roost.Placeholder for {self.type_name}>"


def plain_value(placeholder: Placeholder) -> Any:
    """The number, array or other plain value that a placeholder describes, else the placeholder."""
    maker = _MAKERS.get(placeholder.type_name.replace("numpy._core.", "numpy.core."))
    if maker and placeholder.args is not None:
        with contextlib.suppress(TypeError, ValueError, LookupError, AttributeError, OverflowError):
            return maker(placeholder)
    return placeholder


def _only(value: Any, *types: type) -> Any:
    if type(value) not in types:
        raise TypeError
    return value


def _integer(saved: Placeholder) -> int:
    digits = _only(saved.args[0], bytes, str)
    return int.from_bytes(digits, "little", signed=True) if isinstance(digits, bytes) else int(digits)


def _dtype(saved: Placeholder) -> np.dtype[Any]:
    """Only numbers and text: any other kind could hold Python objects."""
    code: str = _only(saved.state[1], str) + _only(saved.args[0], str)
    if not re.fullmatch(r"[<>|=][biufcSU]\d{1,6}", code):
        raise TypeError
    return np.dtype(code)


def _elements(data: Any, dtype: Any) -> np.ndarray[Any, Any]:
    if not isinstance(dtype, np.dtype):
        raise TypeError
    return np.frombuffer(_only(data, bytes), dtype)


def _array(saved: Placeholder) -> np.ndarray[Any, Any]:
    _, shape, dtype, is_fortran, data = saved.state
    return _elements(data, dtype).reshape(_sizes(shape), order="F" if is_fortran is True else "C")


def _buffer(saved: Placeholder) -> np.ndarray[Any, Any]:
    data, dtype, shape, order = saved.args
    return _elements(data, dtype).reshape(_sizes(shape), order=_only(order, str))


def _sizes(shape: Any) -> tuple[int, ...]:
    return tuple(_only(size, int) for size in _only(shape, tuple, list))


_MAKERS: dict[str, Callable[[Placeholder], Any]] = {
    "builtins.bytearray": lambda saved: bytearray(*(_only(data, bytes) for data in saved.args)),
    "builtins.complex": lambda saved: complex(*(_only(part, float) for part in saved.args)),
    "builtins.int": _integer,
    "collections.Counter": lambda saved: collections.Counter(_only(saved.args[0], dict)),
    "numpy.core.multiarray._reconstruct": _array,
    "numpy.core.multiarray.scalar": lambda saved: _elements(saved.args[1], saved.args[0])[0],
    "numpy.core.numeric._frombuffer": _buffer,
    "numpy.dtype": _dtype,
    "torch.Size": lambda saved: _sizes(saved.args[0]),
    "torch.device": lambda saved: Device(":".join(str(_only(part, str, int)) for part in saved.args)),
}
