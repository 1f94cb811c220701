"""Takes an ExportedProgram that the caller made, with the inputs and ranges that it declares."""

from __future__ import annotations

import dataclasses
import inspect
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

from roost import _core
from roost._input import Input
from roost._program import Range, Symbol
from roost._pytorch.arguments import Arguments, TensorArgument
from roost._pytorch.export import Export, Trace
from roost._pytorch.operators import FallbackOps
from roost._pytorch.outputs import NUMBERS, Outputs
from roost._pytorch.sizes import Ranges, Sizes, axes_of, flat_pairs
from roost.errors import InputError, UnsupportedError

_LARGEST_SIZE = 2**31 - 1


def declared_arguments(
    exported: ExportedProgram, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Arguments, list[TensorArgument] | None]:
    """The program's own arguments, and the caller's description of each of their tensors if there is one."""
    traced = _user_inputs(exported)
    if any(isinstance(value, NUMBERS) for value in traced):
        raise UnsupportedError("the exported program takes a number that varies; pass it as a tensor")
    examples = [
        TensorArgument("", Input(_hints(v), v.dtype), v.device) if isinstance(v, torch.Tensor) else v
        for v in traced
    ]
    own_args, own_kwargs = pytree.tree_unflatten(examples, exported.call_spec.in_spec)
    call = exported.module_call_graph[0].signature
    recorded = (call and call.forward_arg_names) or []
    names = [recorded[i] if i < len(recorded) else f"input_{i}" for i in range(len(own_args))]
    declared = inspect.Signature(
        [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
        + [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in own_kwargs]
    )
    arguments = Arguments(declared, own_args, own_kwargs)
    if not args and not kwargs:
        return arguments, None
    described = Arguments(declared, args, kwargs)
    given_args, given_kwargs = described.rebuild(described.tensors)
    given = arguments.signature.bind(tuple(given_args), given_kwargs)
    for own, tensor in zip(arguments.tensors, given, strict=True):
        if not isinstance(tensor, TensorArgument):
            raise InputError(f"'{own.name}' was exported as a tensor, but found {tensor!r}")
        if len(tensor.spec.dims) != len(own.spec.dims) or tensor.spec.dtype not in (None, own.spec.dtype):
            raise InputError(
                f"'{own.name}' was exported as {own.spec.dtype} of rank {len(own.spec.dims)}, "
                f"but found {tensor.spec.dtype or 'one'} of rank {len(tensor.spec.dims)}"
            )
    return arguments, given


def adopt_program(
    exported: ExportedProgram,
    arguments: Arguments,
    given: list[TensorArgument] | None,
    fallback_ops: FallbackOps,
) -> Trace:
    export = Export(exported, fallback_ops=fallback_ops)
    hints = dict(flat_pairs(export.input_shapes, [tensor.spec.opt_shape for tensor in arguments.tensors]))
    axes = [axes_of(tensor) for tensor in given or arguments.tensors]
    if given is None:
        axes = [
            [
                dataclasses.replace(axis, range=_allowed(exported, size, hints[size], 1))
                for axis, size in zip(a, s, strict=True)
            ]
            for a, s in zip(axes, export.input_shapes, strict=True)
        ]
    for axis, size in flat_pairs(axes, export.input_shapes):
        _check_within(axis.label, axis.range, _allowed(exported, size, hints[size], 0))
    sizes = Sizes(axes, export.input_shapes)
    if derived := [s for size in hints for s in size.free_symbols if s not in sizes.labels]:
        raise UnsupportedError(
            f"each dynamic size must be the size of some input's axis, but {derived[0]} is not"
        )
    structure, output_positions = _outputs(exported)

    def trace(ranges: Ranges) -> Trace:
        symbols = {s.name: Symbol(label, ranges[label], hints[s]) for s, label in sizes.labels.items()}
        input_names = [tensor.name for tensor in arguments.tensors]
        return Trace(
            export.program(symbols, list(sizes.conditions()), input_names, output_positions),
            structure,
            export.state,
        )

    valid = {
        label: Range(*bounds) for label, bounds in _core.traced_ranges(trace(sizes.ranges).program).items()
    }
    if given is not None:
        for label, bounds in sizes.ranges.items():
            _check_within(label, bounds, valid[label])
    return trace(valid)


def _user_inputs(exported: ExportedProgram) -> list[Any]:
    traced = {node.name: node.meta.get("val") for node in exported.graph.nodes if node.op == "placeholder"}
    specs = [spec.arg for spec in exported.graph_signature.input_specs if spec.kind == InputKind.USER_INPUT]
    return [getattr(spec, "value", traced.get(spec.name)) for spec in specs]


def _hints(tensor: torch.Tensor) -> list[int]:
    return [(size.node.hint or 2) if isinstance(size, torch.SymInt) else size for size in tensor.shape]


def _allowed(exported: ExportedProgram, size: Any, hint: int, least: int) -> Range:
    if size.is_Integer:
        return Range(hint, hint, hint)
    bounds = exported.range_constraints.get(size)
    if bounds is None:
        return Range(least, hint, _LARGEST_SIZE)
    # Export writes 2 for a size without a lower bound, and lets its programs run on 0 and 1.
    return Range(
        least if bounds.lower <= 2 else int(bounds.lower), hint, int(min(bounds.upper, _LARGEST_SIZE))
    )


def _check_within(label: str, asked: Range, allowed: Range) -> None:
    if asked.min < allowed.min or asked.max > allowed.max:
        raise InputError(f"the exported program allows {allowed} for {label}, but {asked} is asked for")


def _outputs(exported: ExportedProgram) -> tuple[Any, dict[str, int]]:
    """The structure of the result, and the position of each output in it."""
    nodes = exported.graph.output_node().args[0]
    specs = exported.graph_signature.output_specs
    returned = [node for spec, node in zip(specs, nodes, strict=True) if spec.kind == OutputKind.USER_OUTPUT]
    traced = [node.meta["val"] if isinstance(node, torch.fx.Node) else node for node in returned]
    leaves = [torch.empty(0) if isinstance(value, torch.Tensor) else value for value in traced]
    positions = {id(leaf): position for position, leaf in enumerate(leaves)}
    outputs = Outputs(pytree.tree_unflatten(leaves, exported.call_spec.out_spec))
    return outputs.structure, {
        name: positions[id(value)] for value, name in zip(outputs.values, outputs.names, strict=True)
    }
