"""Runs a TorchScript graph from Python, so that export sees each operator and each question about a size."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.utils import _pytree as pytree

from roost._pytorch.arguments import first_accelerator
from roost._pytorch.weights import memory_of
from roost._torchscript.mirror import Mirror
from roost._torchscript.numbers import Number, call_with_numbers, with_tensors
from roost._torchscript.operators import parse_schema
from roost.errors import UnsupportedError

_WITHOUT_EFFECT = {"aten::warn", "aten::set_grad_enabled", "prim::Print"}
_HOST = torch.device("cpu")
_named_tuples: dict[tuple[str, tuple[str, ...]], Any] = {}


class Interpreter:
    """For one run. The method `_Name` carries out `prim::Name` and returns the list of its results."""

    def __init__(self, graph: Any, module: torch.nn.Module) -> None:
        self._graph, self._module = graph, module
        self._values: dict[int, Any] = {}
        self._constant_memory: set[int] = set()
        self._target = _HOST
        self._host_is_meant = first_accelerator(_recorded_devices(graph)) is not None

    def run(self, arguments: list[Any]) -> Any:
        tensors = (*self._module.buffers(), *pytree.tree_leaves(arguments))
        self._target = first_accelerator(t.device for t in tensors if isinstance(t, torch.Tensor)) or _HOST
        return with_tensors(self._run_block(self._graph, arguments)[0], self._target)

    def _run_block(self, block: Any, arguments: list[Any]) -> list[Any]:
        self._assign(block.inputs(), arguments)
        for node in block.nodes():
            self._assign(node.outputs(), self._run_node(node, self._read(node.inputs())))
        return self._read(block.outputs())

    def _assign(self, names: Any, values: list[Any]) -> None:
        self._values.update(zip((name.unique() for name in names), values, strict=True))

    def _read(self, names: Any) -> list[Any]:
        return [self._values[name.unique()] for name in names]

    def _run_node(self, node: Any, operands: list[Any]) -> list[Any]:
        kind = node.kind()
        if kind in _WITHOUT_EFFECT:
            return [None] * node.outputsSize()
        if kind.startswith("prim::") and kind[6].isupper() and hasattr(self, f"_{kind[6:]}"):
            return list(getattr(self, f"_{kind[6:]}")(node, *operands))
        if kind in ("prim::unchecked_cast", "prim::unchecked_unwrap_optional"):
            return operands
        if kind == "prim::isinstance":
            return [self._is_instance(node, operands[0])]
        schema = parse_schema(node.schema())
        if schema is None:
            raise _unsupported(node, f"uses {kind}")
        self._check_writes(node, schema, operands)
        result = call_with_numbers(schema, operands, self._target)
        return [result] if node.outputsSize() == 1 else list(result or ())

    def _check_writes(self, node: Any, schema: Any, operands: list[Any]) -> None:
        for argument, operand in zip(schema.arguments, operands, strict=False):
            is_written = argument.alias_info and argument.alias_info.is_write
            if (
                is_written
                and isinstance(operand, torch.Tensor)
                and memory_of(operand) in self._constant_memory
            ):
                raise _unsupported(node, "writes to a tensor that it keeps between calls")

    def _placed(self, device: torch.device) -> torch.device:
        """Tracing records the device that it ran on in every operator that makes a tensor."""
        return device if device.type == "cpu" and self._host_is_meant else self._target

    def _constant(self, tensor: torch.Tensor) -> torch.Tensor:
        if is_fake(tensor):
            return tensor
        placed = tensor.to(self._placed(tensor.device))
        self._constant_memory.add(memory_of(placed))
        return placed

    def _is_instance(self, node: Any, value: Any) -> bool:
        found = torch._C._jit_try_infer_type(_as_plain(value))
        if not found.success():
            raise _unsupported(node, f"asks for the type of a {type(value).__name__}")
        return any(found.type().isSubtypeOf(kind) for kind in node.tys("types"))

    def _Constant(self, node: Any) -> list[Any]:
        if node.output().type().kind() == "FunctionType":
            return [None]
        value = node.output().toIValue()
        if isinstance(value, torch.device):
            return [self._placed(value)]
        if node.output().type().kind() == "TensorType" and (number := Number.of_constant(value)):
            return [number]
        return [pytree.tree_map_only(torch.Tensor, self._constant, value)]

    def _GetAttr(self, node: Any, owner: Any) -> list[Any]:
        if not isinstance(owner, Mirror):
            return [getattr(owner, node.s("name"))]
        return [pytree.tree_map_only(torch.Tensor, self._constant, owner.attribute(node.s("name")))]

    def _SetAttr(self, node: Any, owner: Any, value: Any) -> list[Any]:
        if not isinstance(owner, SimpleNamespace):
            raise _unsupported(node, f"keeps state between calls in its attribute '{node.s('name')}'")
        setattr(owner, node.s("name"), value)
        return []

    def _CreateObject(self, node: Any) -> list[Any]:
        return [SimpleNamespace()]

    def _Enter(self, node: Any, manager: Any) -> list[Any]:
        name = node.input().type().qualified_name()
        if not name.endswith(".no_grad"):
            raise _unsupported(node, f"enters the context {name.removeprefix('__torch__.')}")
        return [None]

    def _Exit(self, node: Any, manager: Any) -> list[Any]:
        return [None]

    def _If(self, node: Any, condition: Any) -> list[Any]:
        taken, other = node.blocks()
        return self._run_block(taken if condition else other, [])

    def _Loop(self, node: Any, most: Any, goes_on: Any, *carried: Any) -> list[Any]:
        (body,) = node.blocks()
        state = list(carried)
        for trip in range(operator.index(most)):
            if not goes_on:
                break
            goes_on, *state = self._run_block(body, [trip, *state])
        return state

    def _RaiseException(self, node: Any, message: Any, *_: Any) -> list[Any]:
        raise RuntimeError(message)

    def _PythonOp(self, node: Any, *_: Any) -> list[Any]:
        raise _unsupported(node, "calls back into Python")

    def _Uninitialized(self, node: Any) -> list[Any]:
        return [None]

    def _NumToTensor(self, node: Any, value: Any) -> list[Any]:
        return [Number.of(value)]

    def _ListConstruct(self, node: Any, *elements: Any) -> list[Any]:
        return [list(elements)]

    def _TupleConstruct(self, node: Any, *elements: Any) -> list[Any]:
        kind = node.output().type()
        if not kind.annotation_str.startswith("__torch__."):
            return [elements]
        return [_named_tuple_class(kind)(*elements)]

    def _DictConstruct(self, node: Any, *keys_and_values: Any) -> list[Any]:
        return [dict(zip(keys_and_values[::2], keys_and_values[1::2], strict=True))]

    def _ListUnpack(self, node: Any, elements: Any) -> list[Any]:
        return list(elements)

    _TupleUnpack = _ListUnpack

    def _TupleIndex(self, node: Any, elements: Any, index: Any) -> list[Any]:
        return [elements[index]]

    def _TupleSlice(self, node: Any, elements: Any) -> list[Any]:
        return [elements[node.i("beg") : node.i("end")]]

    def _ConstantChunk(self, node: Any, tensor: torch.Tensor) -> list[Any]:
        return list(tensor.chunk(node.i("chunks"), node.i("dim")))


def _recorded_devices(graph: Any) -> Iterator[object]:
    for node in graph.findAllNodes("prim::Constant"):
        if node.output().type().kind() == "DeviceObjType":
            yield node.output().toIValue()
    for value in graph.inputs():
        if value.type().kind() == "TensorType":
            yield value.type().device()


def _as_plain(value: Any) -> Any:
    """Stands in for a value when only its type matters."""
    stand_ins = {torch.SymInt: 0, torch.SymFloat: 0.0, torch.SymBool: False, Number: torch.empty(())}
    return pytree.tree_map(lambda leaf: stand_ins.get(type(leaf), leaf), value)


def _named_tuple_class(kind: Any) -> Any:
    """PyTorch tells a named tuple's fields only by making one."""
    graph: Any = torch._C.Graph()
    fields = [graph.insertConstant(0) for _ in kind.elements()]
    made = graph.insertNode(graph.create("prim::TupleConstruct", fields, 1)).output().setType(kind)
    graph.registerOutput(made)
    fresh = type(torch._C._jit_interpret_graph(graph, ()))  # type: ignore[attr-defined]
    # Traces at other sizes must give the very same class.
    return _named_tuples.setdefault((fresh.__name__, fresh._fields), fresh)


def _unsupported(node: Any, what: str) -> UnsupportedError:
    return UnsupportedError(
        f"the TorchScript model {what}, which an engine cannot do\n{node.sourceRange()}".strip()
    )
