"""An exported program as plain data. It mirrors src/frontend/aten/program.h, which explains the fields."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple, TypeAlias


class Range(NamedTuple):
    min: int
    opt: int
    max: int

    def within(self, low: int, high: int) -> Range:
        """The part that lies between two bounds, whose `min` exceeds its `max` if there is none."""
        low, high = max(low, self.min), min(high, self.max)
        return Range(low, min(max(self.opt, low), high), high)

    def __str__(self) -> str:
        return str(self.min) if self.min == self.max else f"{self.min} to {self.max}"


@dataclass(frozen=True)
class Reference:
    name: str


Argument: TypeAlias = "bool | int | float | str | Reference | list[Argument] | None"


def references(argument: Argument) -> Iterator[str]:
    if isinstance(argument, Reference):
        yield argument.name
    elif isinstance(argument, list):
        for element in argument:
            yield from references(element)


@dataclass(frozen=True)
class TracedTensor:
    dtype: str
    shape: list[str]
    on_host: bool


@dataclass(frozen=True)
class Result:
    name: str
    tensor: TracedTensor | None


@dataclass(frozen=True)
class Body:
    parameters: list[str]
    operations: list[Operation]
    results: list[Argument]


@dataclass(frozen=True)
class Operation:
    target: str
    arguments: dict[str, Argument]
    results: list[Result]
    obstacle: str = ""
    requested: bool = False
    pure: bool = True
    bodies: tuple[Body, ...] = ()

    def reads(self) -> list[str]:
        return list(references(list(self.arguments.values())))


class SourceKind(Enum):
    INPUT = 0
    WEIGHT = 1
    LITERAL = 2


@dataclass(frozen=True)
class Source:
    kind: SourceKind
    name: str
    label: str
    tensor: TracedTensor
    data: Any = None


@dataclass(frozen=True)
class Sink:
    label: str
    value: Reference
    updates: str | None = None


@dataclass(frozen=True)
class Symbol:
    label: str
    range: Range
    traced: int


@dataclass(frozen=True)
class Program:
    symbols: dict[str, Symbol]
    guards: list[str]
    sources: list[Source]
    operations: list[Operation]
    sinks: list[Sink]
