"""Gets every operator's result from PyTorch and from an engine."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from roost import _core
from roost._compare import Comparison, Step
from roost._engine import Engine
from roost._program import Reference, Sink
from roost._pytorch.arguments import Arguments, as_arguments
from roost._pytorch.operators import FallbackOps
from roost._pytorch.tracer import Example, Tracer
from roost.errors import InputError

_TOLERANCES = {"bf16": 5e-2, "bfloat16": 5e-2, "fp16": 1e-2, "float16": 1e-2, "tf32": 1e-2}


class _Recorder(fx.Interpreter):
    def __init__(self, module: fx.GraphModule) -> None:
        super().__init__(module)
        self.results: dict[str, tuple[torch.Tensor, str]] = {}
        """By the names that a Program gives them, each with its submodule."""

    def run_node(self, node: fx.Node) -> Any:
        result = super().run_node(node)
        path = next(reversed(node.meta.get("nn_module_stack", {}).values()), [""])[0]
        is_list = isinstance(result, list | tuple)
        for index, part in enumerate(result if is_list else [result]):
            if isinstance(part, torch.Tensor) and node.op == "call_function":
                name = f"{node.name}.{index}" if is_list else node.name
                self.results[name] = (part.to("cpu", copy=True), path.removeprefix("model").lstrip("."))
        return result


def _run_in_pytorch(
    exported: ExportedProgram, state: Mapping[str, Any], tensors: list[torch.Tensor]
) -> tuple[_Recorder, Any]:
    given = iter(tensors)
    placeholders = [node for node in exported.graph.nodes if node.op == "placeholder"]
    arguments = []
    for spec, node in zip(exported.graph_signature.input_specs, placeholders, strict=True):
        target = spec.target or ""
        if spec.kind == InputKind.USER_INPUT:
            value = next(given)
        else:
            value = exported.constants.get(target, state.get(target.removeprefix("model.")))
        # The model may write to anything but its parameters.
        arguments.append(value.to(node.meta["val"].device, copy=spec.kind != InputKind.PARAMETER))
    recorder = _Recorder(exported.graph_module)
    with torch.no_grad():
        returned = recorder.run(*arguments)
    return recorder, returned[len(returned) - len(exported.graph_signature.user_outputs) :]


def _error(found: torch.Tensor, expected: torch.Tensor) -> float:
    found, expected = found.cpu(), expected.cpu()
    if found.shape != expected.shape or not expected.is_floating_point():
        return 0.0 if torch.equal(found, expected) else math.inf
    found, expected = found.double(), expected.double()
    is_same = (found == expected) | (found.isnan() & expected.isnan())
    distance = float(torch.where(is_same, 0, found - expected).norm())
    size = float(expected.nan_to_num(0, 0, 0).norm())
    return 0.0 if distance == 0 else distance / size if size > 0 and math.isfinite(distance) else math.inf


def compare_operators(
    model: Any, engine: Engine, inputs: Any, kwargs: Mapping[str, Any], tolerance: float | None
) -> Comparison:
    if not isinstance(model, torch.nn.Module):
        raise InputError(f"the model must be a torch.nn.Module, but it is a {type(model).__name__}")
    args = as_arguments(inputs)
    arguments = Arguments.of_module(model, args, dict(kwargs))
    tensors = [torch.as_tensor(tensor) for tensor in arguments.signature.bind(args, dict(kwargs))]
    names = [tensor.name for tensor in arguments.tensors]
    outputs = engine.run({name: tensor.clone() for name, tensor in zip(names, tensors, strict=True)})

    requested = FallbackOps(fallback.op for fallback in engine.report.fallbacks if fallback.requested)
    traced = Tracer(model, arguments, requested).trace(
        [Example(list(tensor.shape), []) for tensor in tensors]
    )
    recorder, returned = _run_in_pytorch(traced.export.exported, model.state_dict(), tensors)
    program = traced.export.program({}, [], names, {name: i for i, name in enumerate(traced.output_names)})
    operators = {
        result.name: ".".join(operation.target.split(".")[:2])
        for operation in program.operations
        for result in operation.results
        if result.name in recorder.results and not recorder.results[result.name][0].is_complex()
    }
    probing = dataclasses.replace(program, sinks=[Sink(name, Reference(name)) for name in operators])
    probe = Engine(engine, _core.lower(probing), arguments.signature, traced.structure)
    found = probe.run(dict(zip(names, tensors, strict=True)))

    if tolerance is None:
        types = {engine._precision(), *(info.dtype for info in probe.outputs.values())}
        tolerance = max(_TOLERANCES.get(kind, 1e-4) for kind in types)
    steps = []
    for name, operator in operators.items():
        expected, module = recorder.results[name]
        steps.append(Step(operator, module, _error(found[name], expected)))
    errors = {
        name: _error(outputs[name], value) for name, value in zip(traced.output_names, returned, strict=True)
    }
    return Comparison(tolerance, errors, steps)
