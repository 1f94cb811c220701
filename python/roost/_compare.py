from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from roost._engine import Engine


@dataclass(frozen=True)
class Step:
    """One operator's result in an engine, against PyTorch's."""

    op: str
    """Such as "aten.linear"."""
    module: str
    """The submodule that it was called in, such as "encoder.layer.0.output.dense"."""
    error: float
    """Relative L2 error. It is infinite if a NaN, an infinity or an integer differs."""


@dataclass(frozen=True)
class Comparison:
    tolerance: float
    outputs: dict[str, float]
    """The error of each of the engine's outputs."""
    steps: list[Step]
    """In the order of the model."""

    @property
    def matches(self) -> bool:
        return all(error <= self.tolerance for error in self.outputs.values())

    @property
    def first(self) -> Step | None:
        """The first operator beyond the tolerance."""
        return next((step for step in self.steps if step.error > self.tolerance), None)

    def __str__(self) -> str:
        errors = ", ".join(f"{name}: {error:.1e}" for name, error in self.outputs.items())
        verdict = "match" if self.matches else "differ"
        text = f"The outputs {verdict} at a tolerance of {self.tolerance:g} ({errors})."
        if (step := self.first) is not None:
            place = f" in {step.module}" if step.module else ""
            return f"{text} The first operator that diverges is {step.op}{place}, by {step.error:.1e}."
        return text if self.matches else f"{text} No operator diverges when each result is kept."


def compare(
    model: Any,
    engine: Engine,
    inputs: Any = None,
    kwarg_inputs: Mapping[str, Any] | None = None,
    *,
    tolerance: float | None = None,
) -> Comparison:
    """Runs a PyTorch module and its engine on the same inputs, and finds the first operator that diverges.

    It compiles the model again, with the engine's options and weights, so that every result is an output.

    Args:
        tolerance: A relative L2 error. The default is 1e-4, or 1e-2 where tf32 or fp16 is involved and 5e-2
            for bf16.
    """
    from roost._pytorch.comparison import compare_operators

    return compare_operators(model, engine, inputs, kwarg_inputs or {}, tolerance)
