"""Splits a model's result into the values that an engine computes and the structure around them."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

import torch
from torch.utils import _pytree as pytree

from roost._pytorch.arguments import PLAIN_VALUES, unique_name
from roost._structure import FillFields, Kind, Structure, Unflatten, only_element
from roost.errors import UnsupportedError

NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool)


class Outputs:
    """Numbers are counted as they are met. Those in `varying_numbers` are outputs even if they are plain."""

    def __init__(self, result: Any, varying_numbers: Iterable[int] = ()) -> None:
        self.varying_numbers = set(varying_numbers)
        self._number_count = 0
        self.values: list[Any] = []
        self.names: list[str] = []
        self.structure = self._visit(result, None)

    def _visit(self, value: Any, name: str | None) -> Structure:
        if isinstance(value, torch.Tensor) or self._is_varying_number(value):
            self.names.append(unique_name(name or f"output_{len(self.values)}", self.names))
            self.values.append(value)
            output = Structure(Kind.OUTPUT, len(self.values) - 1)
            return (
                output if isinstance(value, torch.Tensor) else Structure(Kind.CUSTOM, only_element, (output,))
            )
        if _is_transformers(value, "Cache"):
            return Structure(Kind.CONSTANT)
        if isinstance(value, PLAIN_VALUES):
            return Structure(Kind.CONSTANT, value)
        if type(value) in (tuple, list, torch.Size):
            parts = self._numbered([part for part in value if not _is_transformers(part, "Cache")], name)
            if type(value) is torch.Size:
                return Structure(Kind.CUSTOM, torch.Size, parts)
            return Structure(Kind.TUPLE if type(value) is tuple else Kind.LIST, None, parts)
        if type(value) is dict:
            return Structure(Kind.DICT, None, self._named(value, name), tuple(value))
        if dataclasses.is_dataclass(value):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            if isinstance(value, OrderedDict) and _is_transformers(value, "ModelOutput"):
                fields = dict(value) | {key: field for key, field in fields.items() if key not in value}
                return Structure(Kind.RECORD, type(value), self._named(fields, name), tuple(fields))
            return Structure(Kind.CUSTOM, FillFields(type(value), tuple(fields)), self._named(fields, name))
        return self._visit_registered(value, name)

    def _is_varying_number(self, value: Any) -> bool:
        if not isinstance(value, (int, float, *NUMBERS)):
            return False
        self._number_count += 1
        if isinstance(value, NUMBERS):
            self.varying_numbers.add(self._number_count)
        return self._number_count in self.varying_numbers

    def _visit_registered(self, value: Any, name: str | None) -> Structure:
        children, tree = pytree.tree_flatten(value, is_leaf=lambda child: child is not value)
        if tree.is_leaf():
            raise UnsupportedError(
                "the model must return tensors, plain values or containers of them, "
                f"but returns a {type(value).__name__}"
            )
        keys = (
            list(value)
            if isinstance(value, dict)
            else getattr(value, "_fields", getattr(value, "__match_args__", ()))
        )
        if len(keys) == len(children):
            return Structure(
                Kind.CUSTOM, Unflatten(tree), self._named(dict(zip(keys, children, strict=True)), name)
            )
        return Structure(Kind.CUSTOM, Unflatten(tree), self._numbered(children, name))

    def _named(self, parts: dict[Any, Any], name: str | None) -> tuple[Structure, ...]:
        return tuple(self._visit(part, f"{name}_{key}" if name else str(key)) for key, part in parts.items())

    def _numbered(self, parts: list[Any], name: str | None) -> tuple[Structure, ...]:
        return tuple(self._visit(part, name and f"{name}_{index}") for index, part in enumerate(parts))


def _is_transformers(value: Any, class_name: str) -> bool:
    return any(
        c.__name__ == class_name and c.__module__.startswith("transformers.") for c in type(value).__mro__
    )
