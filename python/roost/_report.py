from __future__ import annotations

from dataclasses import dataclass, field

from roost._device import Device


@dataclass(frozen=True)
class Segment:
    backend: str
    device: Device
    ops: list[str]
    """The model's operators that run here, each once."""
    reason: str
    """Why the segment is on this device."""


@dataclass(frozen=True)
class Copy:
    source: Device
    destination: Device
    bytes: int


@dataclass(frozen=True)
class Report:
    """What the compiler made of a model. Sizes that vary are taken at their optimum. Prints as a table."""

    segments: list[Segment]
    copies: list[Copy]
    kernel_count: int
    weight_bytes: int
    arena_bytes: int
    _table: str = field(repr=False)

    def __str__(self) -> str:
        return self._table
