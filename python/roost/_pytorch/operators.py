"""Decides what becomes of a PyTorch operator: lowered, decomposed, or called as it is."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch._library.custom_ops import CustomOpDef
from torch._ops import OpOverload, OpOverloadPacket

from roost import _core
from roost.errors import InputError

decompositions: dict[str, Callable[..., Any]] = {}
"""The user's own, by the names of overloads."""

_SEE_STRIDES = ("aten.as_strided", "aten._reshape_alias", "aten.resize", "aten.set.", "aten.set_.")


def overloads_of(operator: object) -> list[str]:
    """Of a name such as "aten.add" or "aten::add.Tensor", or of an object of `torch.ops`."""
    found = operator
    if isinstance(operator, str):
        found = find_operator(operator.removeprefix("torch.ops.").replace("::", "."))
    elif isinstance(operator, CustomOpDef):
        found = operator._opoverload
    if isinstance(found, OpOverloadPacket):
        return [f"{found}.{overload}" for overload in found.overloads()]
    if isinstance(found, OpOverload):
        return [str(found)]
    raise InputError(
        f'expected a PyTorch operator, such as "aten.embedding", but there is none like {operator!r}'
    )


def find_operator(name: str) -> Any:
    """None if there is none."""
    try:
        return functools.reduce(getattr, name.split("."), torch.ops)
    except (AttributeError, RuntimeError):
        return None


class FallbackOps:
    """The operators that the user wants in PyTorch. A name stands for its in-place form too."""

    def __init__(self, operators: Iterable[object] = ()) -> None:
        self._names = {_functional(name) for operator in operators for name in overloads_of(operator)}

    def __contains__(self, target: str) -> bool:
        return bool(self._names) and _functional(target) in self._names

    def is_kept_whole(self, target: str) -> bool:
        """Whether the operator reaches the engine as it is, even if there is a decomposition for it."""
        if target in self:
            return True
        return target not in decompositions and (
            _core.has_lowering(target) or _core.has_custom_kernel(target)
        )

    def decomposition_table(self) -> dict[Any, Callable[..., Any]]:
        own = {find_operator(name): rule for name, rule in decompositions.items()}
        table = dict(torch.export.default_decompositions().items())
        table |= own
        return {op: rule for op, rule in table.items() if op is not None and not self.is_kept_whole(str(op))}


def _functional(target: str) -> str:
    return target if "__." in target else target.replace("_.", ".")


def is_pure(target: Any) -> bool:
    """Only PyTorch's own operators are known to say when they are random."""
    return (
        isinstance(target, OpOverload)
        and target.namespace in ("aten", "prims")
        and torch.Tag.nondeterministic_seeded not in target.tags
        and bool(target._schema.returns)
    )


def obstacle_to_fallback(target: Any, arguments: Mapping[str, Any], results: Iterable[Any]) -> str:
    """Why PyTorch cannot run the operator inside an engine, or nothing if it can."""
    if not isinstance(target, OpOverload):
        return "it is no plain operator"
    name = str(target)
    is_training = any(arguments.get(key) for key in ("train", "training", "use_input_stats"))
    if arguments.get("dropout_p") or (is_training and ("dropout" in name or arguments.get("running_mean"))):
        return "in training mode; export the model after calling eval()"
    if name.startswith(_SEE_STRIDES):
        return "it depends on how a tensor lies in memory"
    if arguments.get("generator") is not None:
        return "it takes a generator of its own"
    for result in results:
        if result is not None and not (isinstance(result, torch.Tensor) and result.layout == torch.strided):
            return "it gives something other than dense tensors"
    return ""
