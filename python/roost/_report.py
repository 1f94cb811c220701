from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeAlias

from roost._device import Device

ReportRows: TypeAlias = tuple[
    list[tuple[str, str, list[str], str]],
    list[tuple[str, str, int]],
    list[tuple[str, str, str, str, bool]],
    int,
    int,
    int,
    int,
    str,
]


@dataclass(frozen=True)
class Segment:
    backend: str
    """A kind of device, "pytorch", or "custom" for kernels registered from C++."""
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
class Fallback:
    """An operator that runs outside the target's back end."""

    op: str
    backend: str
    device: Device
    reason: str
    requested: bool
    """Whether `fallback_ops` asked for it."""


@dataclass(frozen=True)
class Report:
    """What the compiler made of a model. Sizes that vary are taken at their optimum. Prints as a table."""

    segments: list[Segment]
    copies: list[Copy]
    fallbacks: list[Fallback]
    kernel_count: int
    weight_bytes: int
    arena_bytes: int
    variant_count: int
    """How many engines calls of an ONNX model have had compiled, because no earlier one could take them."""
    _table: str = field(repr=False)

    def __str__(self) -> str:
        return self._table


def report_from(rows: ReportRows) -> Report:
    segments, copies, fallbacks, kernel_count, weight_bytes, arena_bytes, variant_count, table = rows
    return Report(
        [Segment(backend, Device(device), ops, reason) for backend, device, ops, reason in segments],
        [Copy(Device(source), Device(destination), size) for source, destination, size in copies],
        [Fallback(op, backend, Device(device), why, asked) for op, backend, device, why, asked in fallbacks],
        kernel_count,
        weight_bytes,
        arena_bytes,
        variant_count,
        table,
    )
