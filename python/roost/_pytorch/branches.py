"""Watches the questions about sizes that are asked during a trace."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import sympy
import torch


@dataclass(frozen=True)
class Branches:
    of_model: list[Any] = field(default_factory=list)
    """The conditions that the model's own code branched on, as they came out.

    Export takes every dynamic size to be at least 2, and answers `size == 1` without recording a guard.
    """
    on_layout: set[Any] = field(default_factory=set)
    """The guards that only decided whether a reshape copies, which makes no difference to an engine."""

    @contextlib.contextmanager
    def watch(self) -> Iterator[None]:
        answer_of = torch.SymBool.__bool__

        def answer_and_note(condition: torch.SymBool) -> bool:
            guards = getattr(getattr(condition.node, "shape_env", None), "guards", [])
            known = len(guards)
            answer = bool(answer_of(condition))  # type: ignore[no-untyped-call]
            asker = sys._getframe(1)
            module = asker.f_globals.get("__name__", "")
            if module.startswith("torch.nn.") or not module.startswith("torch."):
                self.of_model.append(condition.node.expr if answer else sympy.Not(condition.node.expr))
            elif asker.f_code.co_name.startswith("_reshape_view_helper"):
                self.on_layout.update(guard.expr for guard in guards[known:])
            return answer

        torch.SymBool.__bool__ = answer_and_note  # type: ignore[method-assign]
        try:
            yield
        finally:
            torch.SymBool.__bool__ = answer_of  # type: ignore[method-assign]
