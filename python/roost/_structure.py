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
