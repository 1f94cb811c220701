"""Makes a module of a `.pt2` file's operations, for those that PyTorch has to decompose, rewrite or run.

`torch.export.load` is no way to get one: it unpickles, and evaluates text from the file.
"""

from __future__ import annotations

import contextlib
import functools
import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch._ops import OpOverload

from roost import _core
from roost._checkpoint import Builder
from roost._imported import ImportedModel
from roost._input import Input
from roost._program import SourceKind
from roost._pytorch import import_model
from roost._pytorch.coverage import RangeError
from roost._pytorch.operators import find_operator
from roost._pytorch.tracer import as_tensor
from roost.errors import FormatError, UnsupportedError

_ARITHMETIC = "add and_ eq floordiv ge gt le lshift lt mod mul ne neg or_ pos pow rshift sub truediv"
_SYMBOLIC = "_sym_sqrt sym_float sym_int sym_ite sym_max sym_min sym_not"
_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module, names in ((operator, _ARITHMETIC), (math, "ceil floor trunc"), (torch, _SYMBOLIC))
    for name in names.split()
}
_CONTROL = ("higher_order.cond", "higher_order.while_loop")
_ENUMERATIONS = {"ScalarType": torch.dtype, "Layout": torch.layout, "MemoryFormat": torch.memory_format}


def import_replayed(
    file: _core.ExportedModel, inputs: Mapping[str, Input], fallback_ops: Iterable[object]
) -> ImportedModel:
    """Its graph has the file's names for inputs, outputs and weights. Its weights have no values."""
    sources, operations, sinks = file.program(dict(inputs))
    module = _Replay(sources, operations, sinks)

    def attempt(least: int) -> ImportedModel:
        described = {
            label: _described(dtype, shape, least)
            for kind, _, label, dtype, shape, _ in sources
            if kind == SourceKind.INPUT.value
        }
        return import_model(module, (), described, {}, fallback_ops)

    if not inputs:
        # Export lets its programs run on a size of 1, but makes sure of nothing there.
        with contextlib.suppress(RangeError):
            return attempt(0)
    return attempt(0 if inputs else 2)


def _described(dtype: str, shape: Sequence[tuple[int, int, int, str | None]], least: int) -> Input:
    return Input(
        min_shape=[min(max(low, least), best) for low, best, _, _ in shape],
        opt_shape=[size[1] for size in shape],
        max_shape=[size[2] for size in shape],
        dims=[size[3] for size in shape],
        dtype=getattr(torch, dtype),
    )


class _Replay(torch.nn.Module):
    def __init__(self, sources: list[Any], operations: list[Any], sinks: list[Any]) -> None:
        super().__init__()
        self._program = (sources, operations, sinks)
        for kind, _, label, dtype, shape, data in sources:
            if kind == SourceKind.INPUT.value:
                continue
            # These names reach the code that PyTorch generates.
            if not re.fullmatch(r"[\w-]+(\.[\w-]+)*", label):
                raise UnsupportedError(
                    f"a tensor's name may have letters, digits, _ and -, but one is {label!r}"
                )
            owner, name = self._owner_of(label)
            if kind == SourceKind.WEIGHT.value:
                owner._buffers[name] = torch.empty(
                    [size[1] for size in shape], dtype=getattr(torch, dtype), device="meta"
                )
            else:
                owner._buffers[name] = Builder().tensor(data).torch().detach()
                owner._non_persistent_buffers_set.add(name)

    def _owner_of(self, label: str) -> tuple[torch.nn.Module, str]:
        *path, name = label.split(".")
        owner: Any = self
        for step in path:
            owner = owner._modules.setdefault(step, torch.nn.Module())
        return owner, name

    def forward(self, /, **inputs: torch.Tensor) -> dict[str, torch.Tensor]:
        sources, operations, sinks = self._program
        values: dict[str, Any] = {}
        for kind, name, label, *_ in sources:
            is_input = kind == SourceKind.INPUT.value
            values[name] = inputs[label] if is_input else self._held(label)
        _run(operations, values)
        for _, name, updates in sinks:
            if updates is not None:
                inputs[updates].copy_(values[name])
        return {label: as_tensor(values[name]) for label, name, updates in sinks if updates is None}

    def _held(self, label: str) -> Any:
        owner, name = self._owner_of(label)
        return owner._buffers[name]


def _resolved(argument: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(argument, tuple):
        return values[argument[0]]
    return [_resolved(part, values) for part in argument] if isinstance(argument, list) else argument


def _run(operations: list[Any], values: dict[str, Any]) -> None:
    for target, arguments, names, bodies in operations:
        result = _call(target, {key: _resolved(value, values) for key, value in arguments.items()}, bodies)
        values.update(zip(names, result if isinstance(result, list | tuple) else [result], strict=False))


def _run_body(body: Any, is_condition: bool, *operands: Any) -> Any:
    parameters, operations, results = body
    values = dict(zip(parameters, operands, strict=True))
    _run(operations, values)
    return _resolved(results[0], values) if is_condition else tuple(_resolved(results, values))


def _call(target: str, arguments: dict[str, Any], bodies: list[Any]) -> Any:
    if target in _ON_NUMBERS:
        return _ON_NUMBERS[target](*arguments.values())
    if target == "aten._assert_scalar.default":
        return torch._check(arguments["self"])
    if target in _CONTROL:
        is_loop = target.endswith("loop")
        first, second = (
            functools.partial(_run_body, body, is_loop and i == 0) for i, body in enumerate(bodies)
        )
        leading = (first, second, tuple(arguments["c"])) if is_loop else (arguments["a"], first, second)
        return find_operator(target)(*leading, tuple(arguments["d"]))
    function = find_operator(target) if re.fullmatch(r"\w+\.\w+\.\w+", target) else None
    if not isinstance(function, OpOverload):
        raise UnsupportedError(
            f"the exported program calls {target}, which is no plain operator that PyTorch knows; import "
            "the module that defines it, or pass what torch.export.load returns if you trust the file"
        )
    types = {argument.name: str(argument.real_type) for argument in function._schema.arguments}
    if unknown := arguments.keys() - types.keys():
        raise FormatError(f"{target} has no argument '{min(unknown)}'")
    return function(**{key: _typed(value, types[key]) for key, value in arguments.items()})


def _typed(value: Any, declared: str) -> Any:
    """The file has PyTorch's enumerations by their names. The whole trace is on the host."""
    kind = declared.removeprefix("Optional[").removesuffix("]")
    if isinstance(value, str) and kind == "Device":
        return torch.device("cpu")
    if isinstance(value, str) and kind in _ENUMERATIONS:
        if not isinstance(vars(torch).get(value), _ENUMERATIONS[kind]):
            raise FormatError(f"expected a {kind}, found '{value}'")
        return vars(torch)[value]
    return value
