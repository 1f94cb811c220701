"""Exports a module, leaving it as it was."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from roost._pytorch.arguments import Arguments, first_accelerator
from roost._pytorch.branches import Branches
from roost._pytorch.export import Export
from roost._pytorch.operators import FallbackOps
from roost._pytorch.outputs import Outputs
from roost._pytorch.shape_rules import corrected_shape_rules
from roost._structure import Structure
from roost.errors import Error, InputError, UnsupportedError

# PyTorch's tracing state belongs to the whole process.
tracing = threading.RLock()


@dataclass(frozen=True)
class Example:
    shape: list[int]
    dynamic_axes: list[int]
    is_dense: bool = True

    def make(self, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
        if self.is_dense:
            return torch.empty(self.shape, dtype=dtype, device=device)
        # With gaps after every axis, nothing that can copy can make a view instead.
        padded = torch.empty([size + 1 for size in self.shape] + [2], dtype=dtype, device=device)
        return padded.as_strided(self.shape, padded.stride()[:-1])


@dataclass(frozen=True)
class _Placement:
    inputs: tuple[torch.device, ...]
    gathers_weights: bool = False


@dataclass(frozen=True)
class ModuleExport:
    export: Export
    structure: Structure
    output_names: list[str]


class WithKnownStrides(torch.nn.Module):
    """A module whose caller sees to it that tracing with dense inputs gives the writes that are meant."""


class Tracer:
    def __init__(
        self, model: torch.nn.Module, arguments: Arguments, fallback_ops: FallbackOps | None = None
    ) -> None:
        self._fallback_ops = fallback_ops
        self.arguments = arguments
        self.knows_strides = isinstance(model, WithKnownStrides)
        self._model = model
        self._varying_numbers: set[int] = set()
        held = [tensor.device for tensor in (*model.parameters(), *model.buffers())]
        home = first_accelerator(held) or next(iter(held), torch.device("cpu"))
        as_given = [
            t.device if t.device is not None and is_usable(t.device) else home for t in arguments.tensors
        ]
        # An example's device matters to a model that moves tensors. Any other needs them beside its weights.
        self._placements = [
            _Placement(devices) for devices in dict.fromkeys([tuple(as_given), (home,) * len(as_given)])
        ]
        # Weights that lie on several devices, with no moves between them, can be traced only side by side.
        if len(set(held)) > 1 and all(map(is_usable, held)):
            self._placements.append(_Placement((torch.device("cpu"),) * len(as_given), gathers_weights=True))

    def trace(self, examples: Sequence[Example]) -> ModuleExport:
        """Raises InputError if the model rejects these shapes."""
        for placement in self._placements[:-1]:
            with contextlib.suppress(InputError):
                traced = self._trace_on(placement, examples)
                if not traced.export.operations.leaves_accelerator_unasked():
                    self._placements = [placement]
                    return traced
        return self._trace_on(self._placements[-1], examples)

    def _trace_on(self, placement: _Placement, examples: Sequence[Example]) -> ModuleExport:
        tensors = [
            example.make(getattr(torch, tensor.spec.dtype or "float32"), device)
            for tensor, example, device in zip(
                self.arguments.tensors, examples, placement.inputs, strict=True
            )
        ]
        dynamic = [dict.fromkeys(example.dynamic_axes, torch.export.Dim.AUTO) for example in examples]
        seen: list[tuple[Structure, list[str]]] = []
        branches = Branches()
        arguments, varying = self.arguments, self._varying_numbers

        class Flattened(torch.nn.Module):
            def __init__(self, model: torch.nn.Module) -> None:
                super().__init__()
                self.model = model

            def forward(self, tensors: list[torch.Tensor]) -> list[Any]:
                args, kwargs = arguments.rebuild(tensors)
                with branches.watch():
                    outputs = Outputs(self.model(*args, **kwargs), varying)
                varying.update(outputs.varying_numbers)
                seen.append((outputs.structure, outputs.names))
                return list(map(as_tensor, outputs.values))

        with (
            tracing,
            _as_in_eval(self._model),
            _with_stand_ins(self._model, placement.gathers_weights),
            torch.no_grad(),
            torch.autocast("cpu", enabled=False),
            torch.autocast("cuda", enabled=False),
            _without_opt_einsum(),
            corrected_shape_rules(),
        ):
            try:
                exported = torch.export.export(
                    Flattened(self._model),
                    (tensors,),
                    dynamic_shapes=(dynamic,) if any(dynamic) else None,
                    strict=False,
                )
            except Error:
                raise
            except GuardOnDataDependentSymNode as error:
                raise UnsupportedError(
                    "the model's control flow or sizes depend on the values in a tensor"
                ) from error
            except Exception as error:
                found = ", ".join(
                    f"{a.name}: {str(t.dtype).removeprefix('torch.')}{list(t.shape)}"
                    for a, t in zip(arguments.tensors, tensors, strict=True)
                )
                raise InputError(f"PyTorch cannot export the model for ({found}): {error}") from error
            return ModuleExport(Export(exported, "model.", branches, self._fallback_ops), *seen[-1])


def as_tensor(value: Any) -> torch.Tensor:
    if isinstance(value, torch.Tensor):
        return value
    is_float, is_bool = isinstance(value, float | torch.SymFloat), isinstance(value, bool | torch.SymBool)
    return torch.scalar_tensor(
        value, dtype=torch.float64 if is_float else torch.bool if is_bool else torch.int64
    )


def is_usable(device: torch.device) -> bool:
    """A fake example may name a GPU that is not here."""
    return device.type == "cpu" or (device.type == "cuda" and (device.index or 0) < torch.cuda.device_count())


def _without_opt_einsum() -> contextlib.AbstractContextManager[None]:
    """Its search for a contraction order would fix every size. `flags` fails to restore a disabled state."""
    switch = torch.backends.opt_einsum
    return switch.flags(enabled=False) if switch.enabled else contextlib.nullcontext()


@contextlib.contextmanager
def _as_in_eval(model: torch.nn.Module) -> Iterator[None]:
    """Sets the flags directly, since an overridden `train` may change weights."""
    training = [module for module in model.modules() if module.training]
    try:
        for module in training:
            module.training = False
        yield
    finally:
        for module in training:
            module.training = True


@contextlib.contextmanager
def _with_stand_ins(model: torch.nn.Module, gathers_weights: bool) -> Iterator[None]:
    """Copies each tensor that is neither a parameter nor a buffer, since export really writes to those.

    With `gathers_weights`, every tensor that is off the host is replaced by a copy there too.
    """
    registered = {id(tensor) for tensor in (*model.parameters(), *model.buffers())}
    tables: list[dict[str, Any]] = [t for m in model.modules() for t in (vars(m), m._parameters, m._buffers)]
    held = [
        (table, name, value)
        for table in tables
        for name, value in table.items()
        if isinstance(value, torch.Tensor)
        and (id(value) not in registered or (gathers_weights and not value.is_cpu))
    ]
    copies: dict[int, torch.Tensor] = {}
    try:
        for table, name, value in held:
            if id(value) not in copies:
                copy = value.detach().to("cpu" if gathers_weights else value.device, copy=True)
                is_parameter = isinstance(value, torch.nn.Parameter)
                copies[id(value)] = torch.nn.Parameter(copy, requires_grad=False) if is_parameter else copy
            table[name] = copies[id(value)]
        yield
    finally:
        for table, name, value in held:
            table[name] = value
