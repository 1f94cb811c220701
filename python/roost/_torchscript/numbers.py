"""Tracing records arithmetic on sizes as operators on rank-0 tensors. Here they stay numbers."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import _disable_current_modes

from roost._torchscript.operators import call_operator

_UNWRAPPING: dict[str, Callable[[Any], Any]] = {
    "Int": torch.sym_int,
    "IntImplicit": torch.sym_int,
    "Float": torch.sym_float,
    "FloatImplicit": torch.sym_float,
    "ScalarImplicit": lambda value: value,
    "item": lambda value: value,
}
_TAKING_PLAIN_NUMBERS = {"add", "sub", "mul", "div", "floor_divide"}
_ON_FIXED_NUMBERS = ("pow", "sqrt", "rsqrt", "reciprocal", "floor", "ceil", "to")


def _divide(a: Any, b: Any, rounding: str | None = None) -> Any:
    return a // b if rounding == "floor" or (rounding == "trunc" and a >= 0 and b > 0) else NotImplemented


_ON_INTEGERS: dict[str, Callable[..., Any]] = {
    "add": lambda a, b, alpha: a + alpha * b,
    "sub": lambda a, b, alpha: a - alpha * b,
    "rsub": lambda a, b, alpha: b - alpha * a,
    "mul": operator.mul,
    "neg": operator.neg,
    "div": _divide,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "detach": lambda a: a,
}


@dataclass(eq=False)
class Number:
    """A rank-0 tensor whose value is known, if only in terms of the sizes."""

    value: Any
    dtype: torch.dtype
    is_literal: bool = False
    """A number in the source, which promotes other operands as a Python number does."""
    remake: Callable[[torch.device], torch.Tensor] | None = None
    """Repeats the operators that a varying size would go through, so that traces at all sizes agree."""
    written: torch.Tensor | None = None
    """Takes over once an operator has written a value that is not known."""

    @staticmethod
    def of(value: Any) -> Number:
        if isinstance(value, bool | torch.SymBool):
            return Number(value, torch.bool)
        return Number(value, torch.int64 if isinstance(value, int | torch.SymInt) else torch.float64)

    @staticmethod
    def of_constant(value: Any) -> Number | None:
        """None if the constant has axes."""
        if not isinstance(value, torch.Tensor):
            return Number(value, Number.of(value).dtype, is_literal=True)
        with _untraced():
            is_literal = value.dtype in (torch.int64, torch.float64)
            return Number(value.item(), value.dtype, is_literal) if value.dim() == 0 else None

    def tensor(self, device: torch.device) -> torch.Tensor:
        if self.written is not None:
            return self.written
        if self.remake is not None:
            return self.remake(device)
        return torch.scalar_tensor(self.value, dtype=self.dtype, device=device)


def with_tensors(values: Any, device: torch.device) -> Any:
    return pytree.tree_map_only(Number, lambda number: number.tensor(device), values)


def call_with_numbers(schema: Any, operands: list[Any], target: torch.device) -> Any:
    """Calls an operator, any of whose tensor operands may be a Number."""
    leaves = [leaf.written if _is_overwritten(leaf) else leaf for leaf in pytree.tree_leaves(operands)]
    name = schema.name.partition("::")[2].removesuffix("_")
    if not any(isinstance(leaf, Number) for leaf in pytree.tree_leaves(operands)) or _is_generic(schema):
        return call_operator(schema, operands)
    first, tensors = operands[0], [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    if not tensors and isinstance(first, Number):
        if name in _UNWRAPPING:
            return _UNWRAPPING[name](first.value)
        if result := _compute(schema, name, operands):
            if not schema.is_mutable:
                return result
            first.value, first.is_literal = result.value, False
            return first
    device = tensors[0].device if tensors else target
    if schema.is_mutable and isinstance(first, Number):
        first.written = first.tensor(device)
    return call_operator(schema, _as_operands(name, operands, device))


def _is_overwritten(value: Any) -> bool:
    return isinstance(value, Number) and value.written is not None


def _is_generic(schema: Any) -> bool:
    """An operator on containers hands its elements on as they are."""
    return not any("Tensor" in str(argument.type) for argument in schema.arguments)


def _as_operands(name: str, operands: list[Any], device: torch.device) -> Any:
    other = operands[1] if name in _TAKING_PLAIN_NUMBERS else None
    if isinstance(other, Number) and other.is_literal and other.written is None:
        operands = [operands[0], other.value, *operands[2:]]
    return with_tensors(operands, device)


def _compute(schema: Any, name: str, operands: list[Any]) -> Number | None:
    """None if the result is no number, or needs an operator that sizes lack."""
    values = [operand.value if isinstance(operand, Number) else operand for operand in operands]
    numbers = [operand for operand in operands if isinstance(operand, Number)]
    is_whole = all(number.dtype == torch.int64 and number.remake is None for number in numbers)
    if is_whole and name in _ON_INTEGERS and not any(isinstance(value, float) for value in values):
        value = _ON_INTEGERS[name](*values)
        if value is not NotImplemented:
            return Number.of(value)
    is_symbolic = any(isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool) for value in values)
    if is_symbolic or schema.is_mutable or name not in (*_ON_INTEGERS, *_ON_FIXED_NUMBERS):
        return None
    kept = [replace(operand) if isinstance(operand, Number) else operand for operand in operands]
    host = torch.device("cpu")
    with _untraced():
        on_host = pytree.tree_map_only(torch.device, lambda _: host, [_without_remake(o) for o in kept])
        result = call_operator(schema, _as_operands(name, on_host, host))
        value = result.item()
    return Number(
        value, result.dtype, remake=lambda device: call_operator(schema, _as_operands(name, kept, device))
    )


def _without_remake(operand: Any) -> Any:
    return replace(operand, remake=None) if isinstance(operand, Number) else operand


@contextlib.contextmanager
def _untraced() -> Iterator[None]:
    with _disable_current_modes(), torch._C.DisableTorchFunction():
        yield
