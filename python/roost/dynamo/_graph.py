"""Splits one of Dynamo's graphs into what an engine computes and what gives its results eager's form.

An engine returns new row-major tensors. The code after a graph break may rely on more: that a result is a
view of an input or of another result, or has the strides that PyTorch would have given it.
"""

from __future__ import annotations

import collections
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from roost._pytorch.arguments import first_accelerator
from roost._pytorch.operations import expression_of
from roost._pytorch.weights import memory_of
from roost.errors import UnsupportedError


def example_of(node: fx.Node) -> Any:
    return node.meta.get("example_value")


def _tensors_of(node: fx.Node) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(example_of(node)) if isinstance(leaf, torch.Tensor)]


def _hint_of(size: Any) -> int:
    return int(size.node.hint or 0) if isinstance(size, torch.SymInt) else int(size)


class SplitGraph:
    """The operands are the graph's arguments, then the tensors that it holds.

    `core` takes them `in_memory_order` and returns a list. `finish` takes them, then that list's elements.
    """

    def __init__(self, module: fx.GraphModule, examples: Sequence[Any]) -> None:
        self._module = module
        nodes = list(module.graph.nodes)
        _check(nodes, examples)
        self._held = [
            node
            for node in nodes
            if node.op == "get_attr" and isinstance(operator.attrgetter(node.target)(module), torch.Tensor)
        ]
        self.sources = [node for node in nodes if node.op == "placeholder"] + self._held
        self.accelerator = first_accelerator(t.device for node in nodes for t in _tensors_of(node))
        self._written = [i for i, node in enumerate(self.sources) if _is_written(node)]
        self._orders = {
            i: order for i, node in enumerate(self.sources) if (order := _memory_order(example_of(node)))
        }

        returned = module.graph.output_node()
        holders = collections.Counter(
            memory_of(t) for node in (*self.sources, *returned.all_input_nodes) for t in _tensors_of(node)
        )
        self._shared_memory = {memory for memory, count in holders.items() if count > 1}
        core, self._finish = fx.Graph(), fx.Graph()
        self._in_core = {node: core.placeholder(f"{node.name}_") for node in self.sources}
        self._in_finish = {node: self._finish.placeholder(f"{node.name}_") for node in self.sources}
        for i, order in self._orders.items():
            source = self.sources[i]
            self._in_core[source] = core.call_method("permute", (self._in_core[source], _inverse(order)))
        self._results: list[fx.Node] = []
        for node in nodes:
            if node.target is torch._C._set_grad_enabled:
                self._finish.node_copy(node)
            elif node not in self._in_core and node.op != "output":
                self._in_core[node] = core.node_copy(node, self._in_core.__getitem__)
                is_new = isinstance(example_of(node), torch.Tensor) and not _memory_of(node) & _memory_of(
                    *node.all_input_nodes
                )
                if is_new and _is_written(node):
                    # With an engine's dense inputs, `contiguous` or `reshape` might not have copied.
                    self._in_core[node] = core.call_method("clone", (self._in_core[node],))
        self._core = core
        for written in (self._in_finish[self.sources[i]] for i in self._written):
            # Autograd must learn of the write, in case it has saved the old values.
            self._finish.call_function(torch.autograd.graph.increment_version, (written,))
        self._finish.output(fx.map_arg(returned.args[0], self._replayed))
        core.output(self._results)
        self.core = fx.GraphModule(module, core).forward
        self.finish = fx.GraphModule(module, _with_placeholders_first(self._finish)).forward

    def operands(self, arguments: Sequence[Any]) -> Sequence[Any]:
        held = [operator.attrgetter(str(node.target))(self._module) for node in self._held]
        return [*arguments, *held] if held else arguments

    def in_memory_order(self, operands: Sequence[Any]) -> list[Any]:
        """A transposed operand then needs no copy, and is traced with the strides that it has."""
        ordered = list(operands)
        for i, order in self._orders.items():
            ordered[i] = ordered[i].permute(order)
        return ordered

    def traced_shape(self, position: int) -> list[Any]:
        """Of a tensor that `core` takes."""
        shape = example_of(self.sources[position]).shape
        return [shape[axis] for axis in self._orders.get(position, range(len(shape)))]

    def check_overlap(self, operands: Sequence[Any]) -> None:
        """An engine writes its inputs when the call ends, so a view of one would show the old values."""
        if self._written:
            holders = collections.Counter(memory_of(t) for t in operands if isinstance(t, torch.Tensor))
            if any(holders[memory_of(operands[i])] > 1 for i in self._written):
                raise UnsupportedError("it writes to an input that shares its memory with another")

    def _replayed(self, node: fx.Node) -> fx.Node:
        if node not in self._in_finish:
            self._in_finish[node] = self._replay(node)
        return self._in_finish[node]

    def _replay(self, node: fx.Node) -> fx.Node:
        memory = _memory_of(node) & self._shared_memory
        bases = [operand for operand in node.all_input_nodes if memory & _memory_of(operand)]
        if not bases:
            return self._from_engine(node)
        # An operator that works in place gives its operand, which the engine has written already.
        same = next((base for base in bases if _layout(base) == _layout(node)), None)
        return self._replayed(same) if same else self._finish.node_copy(node, self._replayed)

    def _from_engine(self, node: fx.Node) -> fx.Node:
        result, example = self._finish.placeholder(f"result_{len(self._results)}"), example_of(node)
        self._results.append(self._in_core[node])
        if not isinstance(example, torch.Tensor):
            return result
        if order := _memory_order(example):
            self._results[-1] = self._core.call_method("permute", (self._results[-1], order))
            result = self._finish.call_method("permute", (result, _inverse(order)))
        # The engine may run elsewhere than the model does, and it takes no notice of autocast.
        return self._finish.call_method("to", (result, example.device, example.dtype))


def _is_written(node: fx.Node) -> bool:
    return any(not tensor.is_inference() and tensor._version > 0 for tensor in _tensors_of(node))


def _memory_of(*nodes: fx.Node) -> set[int]:
    return {memory_of(tensor) for node in nodes for tensor in _tensors_of(node)}


def _memory_order(example: Any) -> list[int] | None:
    """The axes from the outermost in, or None if they are in that order already."""
    if not isinstance(example, torch.Tensor):
        return None
    strides = [_hint_of(stride) for stride in example.stride()]
    telling = [stride for stride, size in zip(strides, example.shape, strict=True) if _hint_of(size) > 1]
    if 0 in telling or telling == sorted(telling, reverse=True):
        return None
    return sorted(range(example.dim()), key=lambda axis: -strides[axis])


def _inverse(order: list[int]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


def _layout(node: fx.Node) -> object:
    tensor = example_of(node)
    if not isinstance(tensor, torch.Tensor):
        return node
    sizes = (*tensor.shape, *tensor.stride(), tensor.storage_offset())
    return tensor.dtype, tensor.is_conj(), [expression_of(size) for size in sizes]


def _with_placeholders_first(graph: fx.Graph) -> fx.Graph:
    ordered, copies = fx.Graph(), dict[fx.Node, fx.Node]()
    for node in sorted(graph.nodes, key=lambda node: node.op != "placeholder"):
        copies[node] = ordered.node_copy(node, copies.__getitem__)
    return ordered


def _check(nodes: list[fx.Node], examples: Sequence[Any]) -> None:
    for example in examples:
        if type(example) not in (torch.Tensor, torch.nn.Parameter, torch.SymInt, int):
            raise UnsupportedError(f"it takes a {type(example).__name__}, not only tensors and sizes")
    may_record = torch.is_grad_enabled() or any(n.target is torch._C._set_grad_enabled for n in nodes)
    for node in nodes:
        if node.op == "call_module":
            raise UnsupportedError(f"it calls the module '{node.target}' as a whole")
        if may_record and node.op.startswith("call") and any(t.grad_fn for t in _tensors_of(node)):
            raise UnsupportedError(
                "gradients are needed, and an engine computes none; call the model under torch.no_grad()"
            )
