"""Gets a `.pt2` file ready for an engine. PyTorch is imported only if some operator needs it."""

from __future__ import annotations

import importlib.util
import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from roost import _core
from roost._files.signature import read_signature
from roost._files.structure import read_structure
from roost._imported import ImportedModel
from roost._input import Input
from roost._signature import Signature
from roost._values import Decoder, encode
from roost.errors import FormatError, InputError, UnsupportedError

_BUILT_IN = {
    "builtins.tuple": "tuple",
    "builtins.list": "list",
    "builtins.dict": "dict",
    "collections.OrderedDict": "ordered_dict",
}


def import_file(
    path: str | os.PathLike[str],
    inputs: Any,
    kwarg_inputs: Mapping[str, Any] | None,
    fallback_ops: Iterable[object],
) -> ImportedModel:
    file = _core.ExportedModel.open(os.fspath(path))
    try:
        call = _Call(*file.call())
        signature = read_signature(call.parameters, call.input_names, Decoder(()))
        structure = read_structure(call.result, call.output_count, Decoder(()))
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise FormatError(f"'{os.fspath(path)}' is corrupt in its call signature: {error}") from error
    graph = _graph(file, _described(signature, inputs, kwarg_inputs), list(fallback_ops))
    description = {"parameters": call.parameters, "result": call.result}
    return ImportedModel(graph, file.weights(), signature, structure, None, description)


def _graph(file: _core.ExportedModel, inputs: dict[str, Input], fallback_ops: list[object]) -> _core.Graph:
    has_own_rules = getattr(sys.modules.get("roost._pytorch.operators"), "decompositions", None)
    if not fallback_ops and not has_own_rules:
        try:
            return file.graph(inputs)
        except (UnsupportedError, FormatError):
            # PyTorch records wrong shapes for a few operators, which tracing them again mends.
            if not importlib.util.find_spec("torch"):
                raise
    from roost._pytorch.replay import import_replayed

    graph = import_replayed(file, inputs, fallback_ops).graph
    file.name_weights(graph)
    return graph


def _described(signature: Signature, inputs: Any, kwarg_inputs: Mapping[str, Any] | None) -> dict[str, Input]:
    args = () if inputs is None else tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    if not args and not kwarg_inputs:
        return {}
    described = {}
    for name, example in zip(
        signature.input_names, signature.bind(args, dict(kwarg_inputs or {})), strict=True
    ):
        if not isinstance(example, Input) and not hasattr(example, "shape"):
            raise InputError(f"'{name}' was exported as a tensor, but found {example!r}")
        described[name] = example if isinstance(example, Input) else Input(example.shape, example.dtype)
    return described


class _Call:
    """Restates PyTorch's description of a call as an engine file's, whose reader trusts no name in it."""

    def __init__(
        self,
        argument_tree: str,
        positional_names: list[str],
        arguments: list[tuple[Any, bool]],
        result_tree: str,
        results: list[tuple[Any, bool]],
        tuple_fields: dict[str, list[str]],
    ) -> None:
        self._tuple_fields = tuple_fields
        self.input_names: list[str] = []
        self.output_count = 0
        positional, keywords = json.loads(argument_tree)[1]["children_spec"]
        names = [*positional_names, *json.loads(keywords["context"])]
        trees = [*positional["children_spec"], *keywords["children_spec"]]
        leaves = (value for value, _ in arguments)
        self.parameters = [
            self._parameter(name, index if index < len(positional_names) else None, tree, leaves)
            for index, (name, tree) in enumerate(zip(names, trees, strict=True))
        ]
        self.result = self._result(json.loads(result_tree)[1], iter(results))

    def _parameter(self, name: str, position: int | None, tree: Any, values: Iterator[Any]) -> Any:
        leaves: list[Any] = []

        def nesting(tree: Any) -> Any:
            if tree["type"] is None:
                value = next(values)
                if isinstance(value, tuple):
                    self.input_names.append(value[0])
                leaves.append(
                    {"input": len(self.input_names) - 1}
                    if isinstance(value, tuple)
                    else {"value": encode(value)}
                )
                return None
            kind, keys = self._container(tree)
            if kind not in _BUILT_IN.values() and kind != "namedtuple":
                kind, keys = _class_name(tree["type"]), json.loads(tree["context"])
            context = tuple(keys) if kind == "namedtuple" else keys
            parts = [nesting(part) for part in tree["children_spec"]]
            return {"kind": kind.removeprefix("ordered_"), "context": encode(context), "parts": parts}

        described = {"name": name, "position": position, "takes_keyword": True, "may_be_omitted": False}
        return described | {"nesting": nesting(tree), "leaves": leaves}

    def _result(self, tree: Any, leaves: Iterator[tuple[Any, bool]]) -> Any:
        if tree["type"] is None:
            value, is_number = next(leaves)
            if not isinstance(value, tuple):
                return {"kind": "constant", "value": encode(value)}
            output = {"kind": "output", "index": self.output_count}
            self.output_count += 1
            return {"kind": "number", "parts": [output]} if is_number else output
        parts = [self._result(part, leaves) for part in tree["children_spec"]]
        kind, keys = self._container(tree)
        if keys is None:
            return {"kind": kind, "parts": parts}
        name = tree["context"] if kind == "namedtuple" else tree["type"]
        return {
            "kind": kind,
            "class": _class_name(name),
            "keys": [encode(key) for key in keys],
            "parts": parts,
        }

    def _container(self, tree: Any) -> tuple[str, Any]:
        """The kind, and the keys if it has any. A class that names no fields counts as a tuple."""
        if tree["type"] == "collections.namedtuple":
            fields = self._tuple_fields.get(tree["context"])
            return ("namedtuple", fields) if fields else ("tuple", None)
        context = json.loads(tree["context"]) if isinstance(tree["context"], str) else None
        if tree["type"] in _BUILT_IN:
            return _BUILT_IN[tree["type"]], context
        # A dataclass lists its fields that have values, and then those that are None.
        keys = (
            context[0] if isinstance(context, list) and context and isinstance(context[0], list) else context
        )
        has_fields = isinstance(keys, list) and len(keys) == len(tree["children_spec"])
        return ("dataclass", keys) if has_fields else ("tuple", None)


def _class_name(dotted: str) -> str:
    return ":".join(dotted.rsplit(".", 1))
