"""Relates the sizes that the caller declared to the symbols that export made for them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import sympy

from roost._program import Range
from roost._pytorch.arguments import TensorArgument
from roost.errors import InputError

Ranges = dict[str, Range]


@dataclass(frozen=True)
class Axis:
    label: str
    is_named: bool
    range: Range


def axes_of(tensor: TensorArgument) -> list[Axis]:
    spec = tensor.spec
    bounds = zip(spec.min_shape, spec.opt_shape, spec.max_shape, strict=True)
    return [
        Axis(name or f"{tensor.name}.shape[{index}]", name is not None, Range(*bound))
        for index, (name, bound) in enumerate(zip(spec.dims, bounds, strict=True))
    ]


def common_range(axes: Sequence[Axis]) -> Range:
    common = axes[0].range
    for axis in axes:
        common = common.within(axis.range.min, axis.range.max)
    if common.min > common.max:
        found = ", ".join(f"{axis.label} is {axis.range}" for axis in axes)
        raise InputError(f"sizes that must be equal need a value in common, but {found}")
    return common


class Sizes:
    """Joins the axes that share a name or one of export's symbols into one labelled size."""

    def __init__(self, axes: Sequence[Sequence[Axis]], traced_shapes: Sequence[Sequence[Any]]) -> None:
        self._pairs = list(flat_pairs(axes, traced_shapes))
        self.ranges: Ranges = {}
        self.labels: dict[Any, str] = {}
        """By export's symbol."""
        groups: list[list[tuple[Axis, Any]]] = []
        for axis, size in self._pairs:
            if size.is_Symbol:
                joined = [g for g in groups if any(a.label == axis.label or s == size for a, s in g)]
                groups = [g for g in groups if g not in joined] + [
                    [*(pair for g in joined for pair in g), (axis, size)]
                ]
        for group in groups:
            members = [axis for axis, _ in group]
            label = max(members, key=lambda axis: axis.is_named).label
            self.ranges[label] = common_range(members)
            self.labels |= {size: label for _, size in group}

    def conditions(self) -> Iterator[Any]:
        """What the declarations ask of the axes that export derives from others, as it does 2*s from s."""
        for axis, size in self._pairs:
            if size.free_symbols and not size.is_Symbol:
                yield from (sympy.Eq(size, other) for peer, other in self._pairs if peer.label == axis.label)


def flat_pairs(first: Sequence[Sequence[Any]], second: Sequence[Sequence[Any]]) -> Iterator[tuple[Any, Any]]:
    for a, b in zip(first, second, strict=True):
        yield from zip(a, b, strict=True)
