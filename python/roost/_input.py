from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from roost.errors import InputError


@dataclass(frozen=True, init=False)
class Input:
    """Describes an input by one `shape`, or by a range of shapes and the one to tune for.

    `opt_shape` defaults to `max_shape`. `dtype` is PyTorch's, NumPy's or a name; the default is what the
    model declares, else float32. `dims` has a name or None for each axis, and axes with one name, in any
    input, have one size.
    """

    min_shape: tuple[int, ...]
    opt_shape: tuple[int, ...]
    max_shape: tuple[int, ...]
    dtype: str | None
    dims: tuple[str | None, ...]

    def __init__(
        self,
        shape: Sequence[int] | None = None,
        dtype: Any = None,
        *,
        min_shape: Sequence[int] | None = None,
        opt_shape: Sequence[int] | None = None,
        max_shape: Sequence[int] | None = None,
        dims: Sequence[str | None] | None = None,
    ) -> None:
        if shape is not None and min_shape is None and opt_shape is None and max_shape is None:
            low = best = high = _sizes("shape", shape)
        elif shape is None and min_shape is not None and max_shape is not None:
            low, high = _sizes("min_shape", min_shape), _sizes("max_shape", max_shape)
            best = high if opt_shape is None else _sizes("opt_shape", opt_shape)
        else:
            raise InputError(
                "an Input takes either shape, or min_shape and max_shape with an optional opt_shape"
            )
        if not len(low) == len(best) == len(high) or not all(
            a <= b <= c for a, b, c in zip(low, best, high, strict=True)
        ):
            raise InputError(
                f"expected min_shape <= opt_shape <= max_shape, but found {low}, {best} and {high}"
            )
        names = (None,) * len(low) if dims is None else tuple(dims)
        if (
            isinstance(dims, str)
            or len(names) != len(low)
            or not all(isinstance(name, str | None) for name in names)
        ):
            raise InputError(f"dims must have a name or None for each of {len(low)} axes, but it is {dims!r}")
        vars(self).update(
            min_shape=low,
            opt_shape=best,
            max_shape=high,
            dtype=None if dtype is None else dtype_name(dtype),
            dims=names,
        )


def _sizes(argument: str, shape: Sequence[int]) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape))
    except TypeError as error:
        raise InputError(f"{argument} must be a sequence of integers, but it is {shape!r}") from error
    if any(size < 0 for size in sizes):
        raise InputError(
            f"{argument} must not have negative sizes, but it is {sizes}; give min_shape and max_shape"
        )
    return sizes


def dtype_name(dtype: Any) -> str:
    """The name that NumPy and PyTorch share, such as "float32"."""
    if type(dtype).__module__ == "torch" or (isinstance(dtype, str) and dtype == "bfloat16"):
        return str(dtype).removeprefix("torch.")
    try:
        return str(np.dtype(dtype).name)
    except TypeError as error:
        raise InputError(
            f"dtype must be PyTorch's, NumPy's or the name of one, but it is {dtype!r}"
        ) from error
