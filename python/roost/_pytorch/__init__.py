"""The part of the PyTorch front end that needs PyTorch: exporting a model and describing the export."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import torch

from roost import _core
from roost._device import Device
from roost._imported import ImportedModel
from roost._pytorch.arguments import Arguments, as_arguments, first_accelerator
from roost._pytorch.coverage import trace_over_ranges
from roost._pytorch.exported import adopt_program, declared_arguments
from roost._pytorch.hollow import filled_in, outside_fake_modes
from roost._pytorch.operators import FallbackOps
from roost._pytorch.tracer import Tracer
from roost._pytorch.weights import name_weights, own_weights
from roost.errors import InputError


@outside_fake_modes()
def import_model(
    model: torch.nn.Module | torch.export.ExportedProgram,
    inputs: Any,
    kwarg_inputs: Mapping[str, Any] | None,
    supplied_weights: Mapping[str, Any] | None = None,
    fallback_ops: Iterable[object] = (),
) -> ImportedModel:
    """`supplied_weights` are tensors that will take the place of the model's own."""
    requested, supplied = FallbackOps(fallback_ops), supplied_weights or {}
    args = as_arguments(inputs)
    kwargs = dict(kwarg_inputs or {})
    if isinstance(model, torch.export.ExportedProgram):
        arguments, given = declared_arguments(model, args, kwargs)
        trace = adopt_program(model, arguments, given, requested)
        examples = given or arguments.tensors
    elif isinstance(inputs, Mapping):
        raise InputError(
            "inputs must be a tuple of arguments, but it is a mapping; keywords go in kwarg_inputs"
        )
    else:
        arguments = Arguments.of_module(model, args, kwargs)
        with filled_in(model, supplied):
            trace = trace_over_ranges(Tracer(model, arguments, requested))
        examples = arguments.tensors
    graph = _core.lower(trace.program)
    name_weights(graph, trace.program, trace.state, (name for name, _ in model.named_buffers()))
    weights = own_weights(trace.program, trace.state)
    held = [*supplied.values(), *weights.values(), *trace.state.values(), *model.parameters()]
    accelerator = first_accelerator(
        [*(getattr(t, "device", None) for t in held), *(t.device for t in examples)]
    )
    return ImportedModel(
        graph,
        weights,
        arguments.signature,
        trace.structure,
        None if accelerator is None else Device(accelerator),
    )
