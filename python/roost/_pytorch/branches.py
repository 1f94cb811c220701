"""Watches the questions about sizes that are asked during a trace."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import sympy
import torch
from torch.overrides import TorchFunctionMode


@dataclass(frozen=True)
class Branches:
    of_model: list[Any] = field(default_factory=list)
    """The conditions that the model's own code branched on, as they came out.

    Export takes every dynamic size to be at least 2, and answers `size == 1` without recording a guard.
    """
    incidental: set[Any] = field(default_factory=set)
    """The guards that only chose PyTorch's way to reshape, divide or attend: nothing to an engine."""

    @contextlib.contextmanager
    def watch(self) -> Iterator[None]:
        answer_of = torch.SymBool.__bool__

        def answer_and_note(condition: torch.SymBool) -> bool:
            guards = _guards_behind(condition)
            known = len(guards)
            answer = bool(answer_of(condition))  # type: ignore[no-untyped-call]
            asker = sys._getframe(1)
            module = asker.f_globals.get("__name__", "")
            if module.startswith("torch.nn.") or not module.startswith("torch."):
                self.of_model.append(condition.node.expr if answer else sympy.Not(condition.node.expr))
            elif asker.f_code.co_name.startswith(("_reshape_view_helper", "div_rtn")):
                self.incidental.update(guard.expr for guard in guards[known:])
            return answer

        torch.SymBool.__bool__ = answer_and_note  # type: ignore[method-assign]
        try:
            with _AttentionWatch(self.incidental):
                yield
        finally:
            torch.SymBool.__bool__ = answer_of  # type: ignore[method-assign]


class _AttentionWatch(TorchFunctionMode):
    """On a GPU, attention picks a kernel by the alignment of its sizes."""

    def __init__(self, noted: set[Any]) -> None:
        super().__init__()
        self._noted = noted

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is not torch.nn.functional.scaled_dot_product_attention:
            return func(*args, **kwargs)
        sizes = (size for t in (*args, *kwargs.values()) if isinstance(t, torch.Tensor) for size in t.shape)
        guards = _guards_behind(next((size for size in sizes if isinstance(size, torch.SymInt)), None))
        known = len(guards)
        result = func(*args, **kwargs)
        self._noted.update(guard.expr for guard in guards[known:])
        return result


def _guards_behind(symbolic: Any) -> list[Any]:
    """The list that export adds its guards to, given a symbolic size or condition, or None."""
    environment = None if symbolic is None else getattr(symbolic.node, "shape_env", None)
    return [] if environment is None else environment.guards
