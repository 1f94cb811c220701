from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from roost._values import Unavailable
from roost.errors import InputError


@dataclass(frozen=True)
class Slot:
    """Stands for one of the engine's inputs."""

    index: int


@dataclass(frozen=True)
class Parameter:
    name: str
    position: int | None
    takes_keyword: bool
    leaves: list[Any]
    """Slots, and the values that the engine was compiled for."""
    flatten: Callable[[Any], list[Any]] | None = None
    """Gives the leaves of a nested argument, or raises ValueError."""
    may_be_omitted: bool = False
    tree: Any = None
    """The pytree TreeSpec that `flatten` follows."""


class FlatParameter(NamedTuple):
    """Mirrors Signature::Parameter in python/src/signature.h."""

    name: str
    position: int
    takes_keyword: bool
    input: int
    constant: Any
    may_be_omitted: bool


def is_same_value(a: Any, b: Any) -> bool:
    """1, 1.0 and True differ, since they promote tensors differently."""
    if isinstance(a, Unavailable):
        return a.describes(b)
    return a is b or (type(a) is type(b) and bool(a == b))


@dataclass(frozen=True)
class Signature:
    """How the arguments of a call become an engine's inputs."""

    parameters: list[Parameter]
    input_names: list[str]

    def flat_parameters(self) -> Iterator[FlatParameter]:
        """What the extension needs to bind the common calls by itself."""
        for parameter in self.parameters:
            leaf = parameter.leaves[0] if parameter.flatten is None else object()
            yield FlatParameter(
                parameter.name,
                -1 if parameter.position is None else parameter.position,
                parameter.takes_keyword,
                leaf.index if isinstance(leaf, Slot) else -1,
                leaf,
                parameter.may_be_omitted,
            )

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        given = self._by_name(args, kwargs)
        inputs: list[Any] = [None] * len(self.input_names)
        for parameter in self.parameters:
            if parameter.name not in given:
                if parameter.may_be_omitted:
                    continue
                raise InputError(f"the argument '{parameter.name}' is missing; {self._usage()}")
            argument = given[parameter.name]
            try:
                leaves = [argument] if parameter.flatten is None else parameter.flatten(argument)
            except ValueError as error:
                raise InputError(
                    f"'{parameter.name}' must be nested as it was when compiled: {error}"
                ) from None
            for expected, found in zip(parameter.leaves, leaves, strict=True):
                if isinstance(expected, Slot):
                    inputs[expected.index] = found
                elif not is_same_value(expected, found):
                    shown = "a tensor" if hasattr(found, "__dlpack__") else repr(found)
                    raise InputError(
                        f"the engine was compiled with {expected!r} for '{parameter.name}', but found {shown}"
                    )
        return inputs

    def _by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        positional = {p.position: p.name for p in self.parameters if p.position is not None}
        if len(args) > len(positional):
            raise InputError(
                f"expected at most {len(positional)} positional arguments, but found {len(args)}; "
                f"{self._usage()}"
            )
        given = {positional[position]: argument for position, argument in enumerate(args)}
        keywords = {parameter.name for parameter in self.parameters if parameter.takes_keyword}
        for name in kwargs:
            if name not in keywords:
                raise InputError(f"there is no argument '{name}'; {self._usage()}")
            if name in given:
                raise InputError(f"the argument '{name}' is given both by position and by keyword")
        return given | kwargs

    def _usage(self) -> str:
        return f"the engine takes ({', '.join(p.name for p in self.parameters if not p.may_be_omitted)})"
