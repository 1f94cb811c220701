"""Splits example arguments into the tensors, which become inputs, and the rest, which is fixed."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, replace
from enum import Enum
from typing import Any, cast

import numpy as np
import torch
from torch.utils import _pytree as pytree

from roost._input import Input
from roost._signature import Parameter, Signature, Slot, is_same_value
from roost._tensor import Tensor
from roost.errors import InputError, UnsupportedError

PLAIN_VALUES = (type(None), bool, int, float, str, bytes, slice, Enum, np.generic, torch.dtype, torch.device)


@dataclass(frozen=True)
class TensorArgument:
    name: str
    spec: Input
    device: torch.device | None
    """Where the example was, if there was one."""


def first_accelerator(devices: Iterable[object]) -> torch.device | None:
    return next((d for d in devices if isinstance(d, torch.device) and d.type not in ("cpu", "meta")), None)


def as_arguments(inputs: Any) -> tuple[Any, ...]:
    return () if inputs is None else tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)


def unique_name(name: str, taken: Sequence[str]) -> str:
    while name in taken:
        name += "_"
    return name


class Arguments:
    """The example arguments of a function with the signature `declared`."""

    def __init__(self, declared: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        try:
            declared.bind(*args, **kwargs)
        except TypeError as error:
            raise InputError(
                f"the inputs do not fit the model's arguments ({', '.join(declared.parameters)}): {error}"
            ) from None
        self.tensors: list[TensorArgument] = []
        self._declared = declared.parameters
        self._positions = {
            name: position
            for position, (name, parameter) in enumerate(declared.parameters.items())
            if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        }
        for parameter in declared.parameters.values():
            if parameter.kind == parameter.VAR_POSITIONAL:
                first = len(self._positions)
                self._positions |= {f"{parameter.name}_{i - first}": i for i in range(first, len(args))}
        self._positional_count = len(args)
        given = dict(zip(self._positions, args, strict=False)) | kwargs
        self._given = {name: self._take_apart(name, value) for name, value in given.items()}

    @staticmethod
    def of_module(module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        return Arguments(inspect.signature(module.forward), args, kwargs)

    def rebuild(self, tensors: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        """The positional and keyword arguments, with `tensors` in the place of the examples."""
        values = [
            (
                name,
                tree.unflatten([tensors[leaf.index] if isinstance(leaf, Slot) else leaf for leaf in leaves]),
            )
            for name, (leaves, tree) in self._given.items()
        ]
        return [value for _, value in values[: self._positional_count]], dict(
            values[self._positional_count :]
        )

    @property
    def signature(self) -> Signature:
        defaulted = [name for name, p in self._declared.items() if p.default is not p.empty]
        parameters = [self._parameter(name) for name in dict.fromkeys([*self._given, *defaulted])]
        return Signature(parameters, [tensor.name for tensor in self.tensors])

    def _parameter(self, name: str) -> Parameter:
        declared, position = self._declared.get(name), self._positions.get(name)
        takes_keyword = position is None if declared is None else declared.kind != declared.POSITIONAL_ONLY
        default = inspect.Parameter.empty if declared is None else declared.default
        if name not in self._given:
            return Parameter(name, position, takes_keyword, [default], may_be_omitted=True)
        leaves, tree = self._given[name]
        is_default = not any(isinstance(leaf, Slot) for leaf in leaves) and is_same_value(
            tree.unflatten(leaves), default
        )
        flatten = None if tree.is_leaf() else tree.flatten_up_to
        return Parameter(name, position, takes_keyword, leaves, flatten, is_default, tree)

    def _take_apart(self, name: str, value: Any) -> tuple[list[Any], pytree.TreeSpec]:
        found, tree = pytree.tree_flatten_with_path(value)
        steps = [[str(*astuple(cast(Any, key))) for key in path] for path, _ in found]
        return [
            self._leaf("_".join([name, *path]), leaf) for path, (_, leaf) in zip(steps, found, strict=True)
        ], tree

    def _leaf(self, name: str, value: Any) -> Any:
        if isinstance(value, PLAIN_VALUES):
            return value
        described = value if isinstance(value, TensorArgument) else _described(name, value)
        self.tensors.append(replace(described, name=unique_name(name, [t.name for t in self.tensors])))
        return Slot(len(self.tensors) - 1)


def _described(name: str, value: Any) -> TensorArgument:
    if not isinstance(value, Input | Tensor | torch.Tensor | np.ndarray):
        raise UnsupportedError(
            f"'{name}' must be a tensor, a roost.Input, a plain value or a container of them, "
            f"but it is a {type(value).__name__}"
        )
    if isinstance(value, torch.Tensor) and (value.layout != torch.strided or value.is_nested):
        raise InputError(f"'{name}' must be a dense tensor, but its layout is {value.layout}")
    spec = value if isinstance(value, Input) else Input(value.shape, value.dtype)
    if not isinstance(getattr(torch, spec.dtype or "float32", None), torch.dtype):
        raise InputError(f"'{name}' must have a dtype that PyTorch has, but it is {spec.dtype}")
    return TensorArgument(name, spec, value.device if isinstance(value, torch.Tensor) else None)
