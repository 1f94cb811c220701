"""Describes an exported program for the lowering table."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._export import config as export_config
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

from roost._program import Program, Reference, Sink, Source, SourceKind, Symbol
from roost._pytorch.branches import Branches
from roost._pytorch.operations import DROPOUTS, Operations, expression_of, sympy_text, traced_tensor
from roost._pytorch.operators import FallbackOps, decompositions
from roost._pytorch.shape_rules import corrected_shape_rules, may_be_mistraced
from roost._pytorch.weights import has_values, weight_labels
from roost._structure import Structure
from roost.errors import UnsupportedError, WeightError


@dataclass(frozen=True)
class Trace:
    program: Program
    structure: Structure
    state: dict[str, torch.Tensor]
    """The model's weights under all their names."""


class Export:
    """An exported program, rewritten by PyTorch only if the table cannot take it as it is.

    `prefix` is cut from the names of the model's tensors. `branches` has what the trace showed of the guards.
    """

    def __init__(
        self,
        exported: ExportedProgram,
        prefix: str = "",
        branches: Branches | None = None,
        fallback_ops: FallbackOps | None = None,
    ) -> None:
        self._branches = branches or Branches()
        self.exported, self.operations = _lowerable(exported, fallback_ops or FallbackOps())
        self._prefix = prefix
        self._traced = {n.name: n.meta.get("val") for n in self.exported.graph.nodes if n.op == "placeholder"}
        user_inputs = [
            s.arg.name for s in self.exported.graph_signature.input_specs if s.kind == InputKind.USER_INPUT
        ]
        self._inputs = {
            name: self._traced[name] for name in user_inputs if isinstance(self._traced[name], torch.Tensor)
        }
        self.state = {name.removeprefix(prefix): tensor for name, tensor in exported.state_dict.items()}
        self.input_shapes = [
            [expression_of(size) for size in tensor.shape] for tensor in self._inputs.values()
        ]

    def program(
        self,
        symbols: dict[str, Symbol],
        conditions: Sequence[Any],
        input_names: Sequence[str],
        output_positions: dict[str, int],
    ) -> Program:
        """`conditions` join export's own guards. `output_positions` says where each output is returned."""
        labels = dict(zip(self._inputs, input_names, strict=True))
        sinks = self._sinks(labels, output_positions)
        read = {name for op in self.operations.needed for name in op.reads()} | {
            sink.value.name for sink in sinks
        }
        sources = [
            Source(SourceKind.INPUT, name, labels[name], traced_tensor(t)) for name, t in self._inputs.items()
        ]
        return Program(
            symbols,
            list(map(sympy_text, self.guards(symbols, conditions))),
            sources + self._held(read),
            self.operations.needed,
            sinks,
        )

    def guards(self, symbols: Container[str], conditions: Sequence[Any] = ()) -> list[Any]:
        sizes = (
            size
            for tensor in self._inputs.values()
            for size in tensor.shape
            if isinstance(size, torch.SymInt)
        )
        environment = next((size.node.shape_env for size in sizes), None)
        if environment is None:
            return []
        recorded = [guard.expr for guard in environment.guards if guard.expr not in self._branches.incidental]
        guards = map(environment.replace, [*recorded, *self._branches.of_model, *conditions])
        # The others are about values in tensors, and the graph asserts them.
        return list(
            dict.fromkeys(g for g in guards if all(symbol.name in symbols for symbol in g.free_symbols))
        )

    def _held(self, read: set[str]) -> list[Source]:
        labels = weight_labels(self.state)
        sources, hollow = [], []
        for spec in self.exported.graph_signature.input_specs:
            name = spec.arg.name
            if spec.kind == InputKind.USER_INPUT or name not in read:
                continue
            if spec.target is None or not isinstance(self._traced[name], torch.Tensor):
                raise UnsupportedError(
                    f"the model may hold only tensors, but '{name}' is a {spec.kind.name.lower()}"
                )
            label, tensor = spec.target.removeprefix(self._prefix), traced_tensor(self._traced[name])
            constant: Any = self.exported.constants.get(spec.target)
            if constant is None:
                sources.append(Source(SourceKind.WEIGHT, name, labels[label], tensor))
            elif has_values(constant):
                sources.append(Source(SourceKind.LITERAL, name, label, tensor, constant.cpu()))
            else:
                hollow.append(label)
        if hollow:
            raise WeightError(
                "constants and non-persistent buffers need values, but these are meta or fake, and no "
                f"initialiser of the model rebuilds them: {', '.join(hollow)}; supply them through weights="
            )
        return sources

    def _sinks(self, input_labels: dict[str, str], output_positions: dict[str, int]) -> list[Sink]:
        outputs = list(zip(self.exported.graph_signature.output_specs, self.operations.outputs, strict=True))
        returned = [value for spec, value in outputs if spec.kind == OutputKind.USER_OUTPUT]
        sinks = []
        for name, position in output_positions.items():
            value = returned[position]
            if not isinstance(value, Reference):
                raise UnsupportedError(
                    f"the output '{name}' must be computed by the graph, but it is {value!r}"
                )
            sinks.append(Sink(name, value))
        for spec, value in outputs:
            if (
                spec.kind != OutputKind.USER_OUTPUT
                and spec.target is not None
                and isinstance(value, Reference)
            ):
                is_input = spec.kind == OutputKind.USER_INPUT_MUTATION
                written = (
                    input_labels[spec.target]
                    if is_input
                    else f"self.{spec.target.removeprefix(self._prefix)}"
                )
                sinks.append(Sink(f"{written} (updated)", value, written))
        return sinks


@contextlib.contextmanager
def _with_dropout_as_view(graph: torch.fx.Graph) -> Iterator[None]:
    """PyTorch would rewrite it as a copy, which hides a write to its result from its operand."""
    idle = [(n, n.target, n.args) for n in graph.nodes if n.target in DROPOUTS and not all(n.args[1:])]
    try:
        for node, _, args in idle:
            node.target, node.args = torch.ops.aten.alias.default, args[:1]
        yield
    finally:
        for node, target, args in idle:
            node.target, node.args = target, args


def _lowerable(exported: ExportedProgram, fallback_ops: FallbackOps) -> tuple[ExportedProgram, Operations]:
    operations = Operations(exported.graph_module, fallback_ops)
    unknown = {op.target for op in operations.everywhere() if not fallback_ops.is_kept_whole(op.target)}
    is_functional = operations.writes_are_private()
    if is_functional and not unknown and not any(map(may_be_mistraced, operations.needed)):
        return exported, operations
    # This also makes the graph functional.
    try:
        # The newer wrapper for a custom operator that writes to an operand relies on the traced strides.
        plain_writes = export_config.patch(enable_auto_functionalized_v2_for_export=False)
        with (
            warnings.catch_warnings(),
            _with_dropout_as_view(exported.graph),
            plain_writes,
            corrected_shape_rules(),
        ):
            warnings.simplefilter("ignore", FutureWarning)
            rewritten = exported.run_decompositions(fallback_ops.decomposition_table())
    except Exception as error:
        if own := sorted(unknown & decompositions.keys()):
            raise UnsupportedError(f"the decomposition of {', '.join(own)} failed: {error}") from error
        if not is_functional:
            raise UnsupportedError(
                f"PyTorch cannot rewrite the model without its in-place writes: {error}"
            ) from error
        return exported, operations
    return rewritten, Operations(rewritten.graph_module, fallback_ops)
