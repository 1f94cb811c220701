"""Reads the nodes of an exported graph as a flat list of operations."""

from __future__ import annotations

import functools
import operator
from typing import Any

import sympy
import torch
from torch import fx
from torch._ops import HigherOrderOperator, OpOverload
from torch._prims_common import make_contiguous_strides_for
from torch.fx.experimental.symbolic_shapes import statically_known_true

from roost._input import dtype_name
from roost._program import Argument, Body, Operation, Reference, Result, TracedTensor
from roost._pytorch.operators import FallbackOps, is_pure, obstacle_to_fallback
from roost._pytorch.weights import memory_of

# Outside training these return their very operand, though a trace shows a copy.
DROPOUTS = [
    getattr(torch.ops.aten, name).default
    for name in ("dropout", "alpha_dropout", "feature_dropout", "feature_alpha_dropout")
]


@functools.lru_cache(maxsize=4096)
def sympy_text(expression: Any) -> str:
    return str(sympy.srepr(sympy.sympify(expression)))


def expression_of(size: int | torch.SymInt) -> Any:
    return size.node.expr if isinstance(size, torch.SymInt) else sympy.Integer(size)


def traced_tensor(tensor: torch.Tensor) -> TracedTensor:
    shape = [sympy_text(size.node.expr if isinstance(size, torch.SymInt) else size) for size in tensor.shape]
    return TracedTensor(dtype_name(tensor.dtype), shape, tensor.device.type == "cpu")


def target_name(target: Any) -> str:
    if isinstance(target, OpOverload):
        return str(target)
    if isinstance(target, HigherOrderOperator):
        return f"higher_order.{target.name()}"
    return f"{getattr(target, '__module__', 'torch').lstrip('_')}.{getattr(target, '__name__', target)}"


class Operations:
    """The operations of a graph that its outputs or its assertions need."""

    def __init__(self, module: fx.GraphModule, fallback_ops: FallbackOps) -> None:
        self._fallback_ops = fallback_ops
        self.all: list[Operation] = []
        self._values: dict[str, Any] = {}
        self._memory: dict[str, str] = {}
        """For each value, the first value that may have had the same memory."""
        self._writes: dict[int, OpOverload[Any, Any]] = {}
        self._inner: list[Operations] = []
        placeholders = [node for node in module.graph.nodes if node.op == "placeholder"]
        for node in placeholders:
            self._values[node.name], self._memory[node.name] = node.meta.get("val"), node.name
        self._sources = set(self._values)
        self._parameters = list(self._values)
        self.outputs = self._read(module, [Reference(node.name) for node in placeholders], "")
        self.needed = self._without_dead()

    def everywhere(self) -> list[Operation]:
        """Those that are needed, here and in the graphs that higher-order operators run."""
        return self.needed + [operation for inner in self._inner for operation in inner.everywhere()]

    def writes_are_private(self) -> bool:
        """Whether what each in-place operator writes is seen only through its result."""
        defined = {result.name: index for index, op in enumerate(self.all) for result in op.results}
        last_read = {name: index for index, op in enumerate(self.all) for name in op.reads()}
        last_read |= {output.name: len(self.all) for output in self.outputs if isinstance(output, Reference)}
        for index, target in self._writes.items():
            first, *others = target._schema.arguments
            written = self.all[index].arguments[first.name]
            if not isinstance(written, Reference) or any(
                a.alias_info and a.alias_info.is_write for a in others
            ):
                return False
            memory = self._memory[written.name]
            aliases = [name for name, first_holder in self._memory.items() if first_holder == memory]
            if memory in self._sources or any(
                defined[name] < index < last_read.get(name, 0) for name in aliases
            ):
                return False
        return all(inner.writes_are_private() for inner in self._inner)

    def leaves_accelerator_unasked(self) -> bool:
        """Whether something other than a copy brings a tensor to the host, as only a trace allows."""
        is_remote = {
            name: isinstance(value, torch.Tensor) and value.device.type != "cpu"
            for name, value in self._values.items()
        }
        return any(
            any(result.tensor and result.tensor.on_host for result in op.results)
            and any(is_remote[name] for name in op.reads())
            for op in self.needed
            if "device" not in op.arguments
            and not op.target.startswith(("aten.to.", "aten.type_as.", "aten.copy"))
        )

    def _read(self, module: fx.GraphModule, operands: list[Argument], prefix: str) -> list[Argument]:
        known: dict[fx.Node, Any] = {}
        remaining = iter(operands)

        def convert(value: Any) -> Any:
            if isinstance(value, fx.Node):
                return known[value]
            if isinstance(value, list | tuple):
                return [convert(element) for element in value]
            if isinstance(value, int) and not -(2**63) <= value < 2**63:
                return float(value)
            return (
                value
                if isinstance(value, bool | int | float | str | None)
                else str(value).removeprefix("torch.")
            )

        for node in module.graph.nodes:
            args, name = convert(node.args), prefix + node.name
            if node.op == "placeholder":
                known[node] = next(remaining)
            elif node.op == "get_attr":
                known[node] = node.target
            elif node.op == "output":
                return args[0] if isinstance(args[0], list) else args[:1]
            elif node.target is operator.getitem and isinstance(args[0], list):
                known[node] = args[0][args[1]]
            elif (position := _position_of_plain_region(node)) is not None:
                known[node] = self._read(getattr(module, args[position]), args[position + 1 :], f"{name}/")
            else:
                known[node] = self._add(
                    node, name, args, {key: convert(value) for key, value in node.kwargs.items()}
                )
        return []

    def _add(self, node: fx.Node, name: str, args: list[Argument], kwargs: dict[str, Argument]) -> Argument:
        target: Any = node.target
        value = node.meta.get("val")
        is_aten = isinstance(target, OpOverload)
        if target is torch.ops.higher_order.auto_functionalized:
            # Its results are those of the operator inside, then copies of the operands that it writes to.
            target, args = node.args[0], []
        keys = (
            [a.name for a in target._schema.arguments]
            if isinstance(target, OpOverload)
            else map(chr, range(ord("a"), 2**16))
        )
        is_list = isinstance(value, list | tuple)
        values = (
            {f"{name}.{i}": part for i, part in enumerate(value)}
            if isinstance(value, list | tuple)
            else {name: value}
        )
        results = [
            Result(key, traced_tensor(part) if isinstance(part, torch.Tensor) else None)
            for key, part in values.items()
        ]
        called, arguments = target_name(target), dict(zip(keys, args, strict=False)) | kwargs
        if called.startswith("aten.as_strided"):
            arguments["is_dense"] = self._fills_own_memory(arguments["self"])
        obstacle = obstacle_to_fallback(target, arguments, values.values())
        requested = not obstacle and called in self._fallback_ops
        bodies = tuple(map(self._body, _graphs_of(node)))
        operation = Operation(called, arguments, results, obstacle, requested, is_pure(target), bodies)
        if is_aten:
            self._note_memory(target, operation, values)
        self._values |= values
        self.all.append(operation)
        return [Reference(key) for key in values] if is_list else Reference(name)

    def _fills_own_memory(self, operand: Argument) -> bool:
        """Whether the graph made the tensor, and laid it out in row-major order. An input may lie anyhow."""
        if not isinstance(operand, Reference) or self._memory[operand.name] in self._sources:
            return False
        tensor = self._values[operand.name]
        size = tensor.numel() * tensor.element_size()
        return statically_known_true(size == tensor.untyped_storage().nbytes()) and all(
            statically_known_true(stride == dense) or statically_known_true(extent == 1)
            for extent, stride, dense in zip(
                tensor.shape, tensor.stride(), make_contiguous_strides_for(tensor.shape), strict=True
            )
        )

    def _body(self, module: fx.GraphModule) -> Body:
        inner = Operations(module, self._fallback_ops)
        self._inner.append(inner)
        return Body(inner._parameters, inner.needed, inner.outputs)

    def _note_memory(self, target: Any, operation: Operation, values: dict[str, Any]) -> None:
        if target._schema.is_mutable and target is not torch.ops.aten.detach_.default:
            self._writes[len(self.all)] = target
        # The schema knows what may alias given other strides, and the trace what does without saying so.
        may_alias = target in DROPOUTS or any(result.alias_info for result in target._schema.returns)
        operands = [name for name in operation.reads() if isinstance(self._values[name], torch.Tensor)]
        for name, value in values.items():
            if isinstance(value, torch.Tensor):
                shared = (o for o in operands if may_alias or memory_of(value) == memory_of(self._values[o]))
                self._memory[name] = self._memory.get(next(shared, name), name)

    def _without_dead(self) -> list[Operation]:
        live = {output.name for output in self.outputs if isinstance(output, Reference)}
        needed = []
        for operation in reversed(self.all):
            has_effect = all(self._values[result.name] is None for result in operation.results)
            if (has_effect and "_assert_tensor_metadata" not in operation.target) or any(
                r.name in live for r in operation.results
            ):
                live.update(operation.reads())
                needed.append(operation)
        return needed[::-1]


def _graphs_of(node: fx.Node) -> list[fx.GraphModule]:
    names = [str(arg.target) for arg in node.args if isinstance(arg, fx.Node) and arg.op == "get_attr"]
    held = (operator.attrgetter(name)(node.graph.owning_module) for name in names)
    return [module for module in held if isinstance(module, fx.GraphModule)]


def _position_of_plain_region(node: fx.Node) -> int | None:
    """Where the subgraph is among the arguments of a region that changes nothing in inference."""
    if node.target is torch.ops.higher_order.wrap_with_set_grad_enabled:
        return 1
    if node.target is torch.ops.higher_order.wrap_with_autocast and not node.args[2]:
        return 4
    return None
