from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import Any


class Kind(Enum):
    """Mirrors Structure::Kind in python/src/structure.h. Each member says what `detail` holds."""

    OUTPUT = 0
    """The index of one of the engine's outputs."""
    CONSTANT = 1
    """The value."""
    TUPLE = 2
    LIST = 3
    DICT = 4
    RECORD = 5
    """A subclass of OrderedDict whose items are its attributes too, except those that are None."""
    CUSTOM = 6
    """A function of the list of parts."""


@dataclass(frozen=True)
class Structure:
    """How a model's result is made of an engine's outputs."""

    kind: Kind
    detail: Any = None
    parts: tuple[Structure, ...] = ()
    keys: tuple[Any, ...] = ()


def only_element(parts: list[Any]) -> Any:
    return parts[0].item()


@dataclass(frozen=True)
class Unflatten:
    tree: Any
    """A pytree TreeSpec of one level."""

    def __call__(self, parts: list[Any]) -> Any:
        return self.tree.unflatten(parts)


@dataclass(frozen=True)
class FillFields:
    """Bypasses the constructor, whose work on the fields is in the graph already."""

    cls: type
    names: tuple[str, ...]

    def __call__(self, parts: list[Any]) -> Any:
        instance: Any = object.__new__(self.cls)
        for name, part in zip(self.names, parts, strict=True):
            object.__setattr__(instance, name, part)
        return instance
