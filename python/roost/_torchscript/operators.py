"""Calls the operator of a TorchScript node with Python's values."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch

from roost.errors import UnsupportedError

# TorchScript holds these as their positions.
_DTYPE_NAMES = (
    "uint8 int8 int16 int32 int64 half float double complex32 cfloat cdouble bool qint8 quint8 qint32"
)
_DTYPES = [*(getattr(torch, name) for name in _DTYPE_NAMES.split()), torch.bfloat16]
_ENUMERATIONS: dict[str, list[Any]] = {
    "ScalarType": _DTYPES,
    "Layout": [torch.strided],
    "MemoryFormat": [
        torch.contiguous_format,
        torch.preserve_format,
        torch.channels_last,
        torch.channels_last_3d,
    ],
}


def _in_place(change: Callable[..., Any]) -> Callable[..., Any]:
    def call(container: Any, *operands: Any) -> Any:
        change(container, *operands)
        return container

    return call


def _new_tensor(data: Any, dtype: int | None, device: torch.device | None, *_: Any) -> torch.Tensor:
    return torch.tensor(data, dtype=None if dtype is None else _DTYPES[dtype], device=device)


_AS_IN_PYTHON = "add sub mul neg abs pow eq ne lt le gt ge floordiv __and__ __or__ __not__ __getitem__"
# TorchScript's own forms of these would fix every size that they are given, and change only a copy of a list.
_ON_PLAIN_VALUES: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in _AS_IN_PYTHON.split()},
    "__contains__": operator.contains,
    "div": operator.truediv,
    "remainder": operator.mod,
    "sqrt": torch.sym_sqrt,
    "min": lambda *values: functools.reduce(torch.sym_min, values if len(values) > 1 else values[0]),
    "max": lambda *values: functools.reduce(torch.sym_max, values if len(values) > 1 else values[0]),
    "Int": lambda value: value if isinstance(value, torch.SymInt) else torch.sym_int(value),
    "Float": torch.sym_float,
    "Bool": bool,
    "__is__": operator.is_,
    "__isnot__": operator.is_not,
    "__derive_index": lambda index, start, step: start + index * step,
    "len": len,
    "list": list,
    "slice": lambda elements, start, end, step: elements[start:end:step],
    "format": str.format,
    "str": str,
    "dict": dict,
    "keys": list,
    "values": lambda mapping: list(mapping.values()),
    "items": lambda mapping: list(mapping.items()),
    "get": dict.get,
    "pop": lambda container, *operands: container.pop(*operands),
    "add_": operator.iadd,
    "_set_item": _in_place(operator.setitem),
    **{name: _in_place(getattr(list, name)) for name in ("append", "extend", "insert", "reverse")},
    "tensor": _new_tensor,
    "is_grad_enabled": lambda: False,
}
_ON_TENSORS: dict[str, Callable[..., Any]] = {
    "size": lambda tensor, *axis: tensor.size(*axis) if axis else list(tensor.shape),
    "len": lambda tensor: tensor.shape[0],
    "numel": lambda tensor: tensor.numel(),
    "dim": lambda tensor: tensor.dim(),
    "dtype": lambda tensor: _DTYPES.index(tensor.dtype),
    "device": lambda tensor: tensor.device,
    "requires_grad": lambda tensor: False,
    "item": lambda tensor: tensor.item(),
    "ScalarImplicit": lambda tensor: tensor.item(),
    "Bool": lambda tensor: bool(tensor.item()),
    **dict.fromkeys(["Int", "IntImplicit"], lambda tensor: tensor.long().item()),
    **dict.fromkeys(["Float", "FloatImplicit"], lambda tensor: tensor.double().item()),
}


@functools.lru_cache(maxsize=4096)
def parse_schema(text: str) -> Any:
    """None for a node that is no operator."""
    return None if text == "(no schema)" else torch._C.parse_schema(text)


def call_operator(schema: Any, operands: list[Any]) -> Any:
    namespace, _, name = schema.name.partition("::")
    first_type = schema.arguments[0].type.kind() if schema.arguments else None
    if namespace in ("aten", "prim"):
        takes_tensors = any(argument.type.kind() == "TensorType" for argument in schema.arguments)
        if first_type == "TensorType" and name in _ON_TENSORS:
            return _ON_TENSORS[name](*operands)
        if not takes_tensors and name in _ON_PLAIN_VALUES:
            return _ON_PLAIN_VALUES[name](*operands)
    if schema.is_mutable and first_type in ("ListType", "DictType") and not name.startswith("_foreach"):
        raise UnsupportedError(f"the TorchScript model changes a list or a dict with {schema.name}")
    overload = getattr(getattr(getattr(torch.ops, namespace), name), schema.overload_name or "default")
    given = [
        (a, _converted(a, operand)) for a, operand in zip(overload._schema.arguments, operands, strict=False)
    ]
    return overload(
        *(value for argument, value in given if not argument.kwarg_only),
        **{argument.name: value for argument, value in given if argument.kwarg_only},
    )


def _converted(argument: Any, operand: Any) -> Any:
    members = _ENUMERATIONS.get(str(argument.real_type).removeprefix("Optional[").removesuffix("]"))
    if members is None or not isinstance(operand, int):
        return operand
    if operand >= len(members):
        raise UnsupportedError(
            f"the TorchScript model uses a {argument.name} that Roost lacks (code {operand})"
        )
    return members[operand]
