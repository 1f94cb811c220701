from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


def register_decomposition(operator: object) -> Callable[[Function], Function]:
    """A decorator for a function that spells a PyTorch operator out in others, which Roost then compiles.

    `operator` is a name such as "mylib.swish", an object of `torch.ops`, or what `torch.library.custom_op`
    returns. The function takes the operator's arguments. It holds for the models compiled from now on.
    """
    from roost._pytorch.operators import decompositions, overloads_of

    overloads = overloads_of(operator)

    def register(function: Function) -> Function:
        decompositions.update(dict.fromkeys(overloads, function))
        return function

    return register
