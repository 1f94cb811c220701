"""Gets an ONNX model, in whichever form, ready for the reader."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from roost import _core
from roost._input import Input
from roost._signature import Parameter, Signature, Slot
from roost._structure import Kind, Structure
from roost.errors import InputError


class Declared(NamedTuple):
    """One of a model's inputs or outputs, as its file has it."""

    name: str
    dtype: str | None
    container: str
    shape: list[int | str] | None
    has_default: bool


def is_in_memory(model: Any) -> bool:
    onnx = sys.modules.get("onnx")
    return isinstance(model, bytes | bytearray | memoryview | _core.OnnxModel) or bool(
        onnx and isinstance(model, onnx.ModelProto)
    )


def read(model: Any, folder: str | None = None) -> _core.OnnxModel:
    """`folder` is where a model in memory may keep external data."""
    if isinstance(model, _core.OnnxModel):
        return model
    if isinstance(model, str | os.PathLike):
        return _core.OnnxModel.open(os.fspath(model))
    is_bytes = isinstance(model, bytes | bytearray | memoryview)
    return _core.OnnxModel.parse(bytes(model) if is_bytes else b"".join(_pieces(model)), folder)


def _pieces(model: Any) -> Iterable[bytes]:
    """Protobuf writes no message over 2 GB, but a reader merges the messages that follow one another."""
    model_type, graph_type = type(model), type(model.graph)
    graph = {field.name: value for field, value in model.graph.ListFields() if field.name != "initializer"}
    fields = {field.name: value for field, value in model.ListFields()}
    yield model_type(
        **fields | ({"graph": graph_type(**graph)} if "graph" in fields else {})
    ).SerializeToString()
    for initializer in model.graph.initializer:
        piece = model_type()
        piece.graph.initializer.append(initializer)
        yield piece.SerializeToString()


def describe_inputs(
    model: _core.OnnxModel, inputs: Any, kwarg_inputs: Mapping[str, Any] | None, supplied: Iterable[str]
) -> dict[str, Input | None]:
    """By name. None keeps what the model declares."""
    declared = {row.name: row for row in map(Declared._make, model.inputs())}
    if isinstance(inputs, Mapping):
        named = dict(inputs)
    else:
        given = [] if inputs is None else inputs if isinstance(inputs, tuple | list) else [inputs]
        names = [name for name, row in declared.items() if not row.has_default and name not in set(supplied)]
        if len(given) > len(names):
            raise InputError(
                f"expected at most {len(names)} inputs ({', '.join(names)}), but found {len(given)}"
            )
        named = dict(zip(names, given, strict=False))
    for name in named.keys() & (kwarg_inputs or {}).keys():
        raise InputError(f"the input '{name}' is given both by position and by keyword")
    return {
        name: _described(example, declared.get(name))
        for name, example in (named | dict(kwarg_inputs or {})).items()
    }


def _described(example: Any, declared: Declared | None) -> Input | None:
    if example is None or declared is None or declared.container != "tensor":
        return None
    if isinstance(example, Input):
        return example
    if declared.dtype == "string":
        return Input(np.shape(example))
    if not hasattr(example, "shape"):
        raise InputError(
            f"'{declared.name}' must be a tensor or a roost.Input, but it is a {type(example).__name__}"
        )
    return Input(example.shape, example.dtype)


def describe_call(inputs: list[tuple[str, bool]], output_count: int) -> tuple[Signature, Structure]:
    """Inputs go by position or by name, and optional ones may be left out. Several outputs make a tuple."""
    parameters = [
        Parameter(name, index, True, [Slot(index)], may_be_omitted=is_optional)
        for index, (name, is_optional) in enumerate(inputs)
    ]
    outputs = tuple(Structure(Kind.OUTPUT, index) for index in range(output_count))
    return (
        Signature(parameters, [name for name, _ in inputs]),
        outputs[0] if output_count == 1 else Structure(Kind.TUPLE, parts=outputs),
    )
