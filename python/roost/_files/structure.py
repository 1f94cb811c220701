"""What an engine's result is made of, as JSON."""

from __future__ import annotations

import dataclasses
import functools
import warnings
from collections import OrderedDict, namedtuple
from collections.abc import Iterator
from typing import Any

from roost._structure import FillFields, Kind, Structure, Unflatten, only_element
from roost._values import Decoder, Unavailable, class_name, encode, is_model_output


class Record(OrderedDict[str, Any]):
    """Stands in for a class that a file may not choose. Like a Hugging Face output, it has every field as an
    attribute, and those that are not None by name and by position too."""

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(key) if isinstance(key, str) else self.to_tuple()[key]

    def to_tuple(self) -> tuple[Any, ...]:
        return tuple(self.values())


def write_structure(structure: Structure) -> Any:
    kind, detail = structure.kind, structure.detail
    if kind == Kind.OUTPUT:
        return {"kind": "output", "index": detail}
    if kind == Kind.CONSTANT:
        return {"kind": "constant", "value": encode(detail)}
    data: dict[str, Any] = {"parts": [write_structure(part) for part in structure.parts]}
    if kind in (Kind.TUPLE, Kind.LIST):
        return data | {"kind": kind.name.lower()}
    if kind == Kind.DICT:
        return data | {"kind": "dict", "keys": [encode(key) for key in structure.keys]}
    if kind == Kind.RECORD:
        return data | {"kind": "model_output", "class": class_name(detail), "keys": structure.keys}
    if isinstance(detail, FillFields):
        return data | {"kind": "dataclass", "class": class_name(detail.cls), "keys": detail.names}
    if isinstance(detail, Unflatten):
        tree = detail.tree
        if tree.type is namedtuple:
            return data | {
                "kind": "namedtuple",
                "class": class_name(tree.context),
                "keys": tree.context._fields,
            }
        if tree.type is OrderedDict:
            return data | {"kind": "ordered_dict", "keys": [encode(key) for key in tree.context]}
        return data | {"kind": "pytree", "class": class_name(tree.type), "context": encode(tree.context)}
    return data | {"kind": "number" if detail is only_element else {"torch:Size": "size"}[class_name(detail)]}


def classes_in(structure: Structure) -> Iterator[type]:
    detail = structure.detail
    if structure.kind == Kind.RECORD:
        yield detail
    elif isinstance(detail, FillFields):
        yield detail.cls
    elif isinstance(detail, Unflatten):
        yield detail.tree.context if detail.tree.type is namedtuple else detail.tree.type
    for part in structure.parts:
        yield from classes_in(part)


def read_structure(data: Any, output_count: int, decoder: Decoder) -> Structure:
    kind = data["kind"]
    if kind == "output":
        return Structure(Kind.OUTPUT, range(output_count).index(data["index"]))
    if kind == "constant":
        return Structure(Kind.CONSTANT, decoder.value(data["value"]))
    parts = tuple(read_structure(part, output_count, decoder) for part in data["parts"])
    keys = tuple(decoder.value(key) for key in data.get("keys", [None] * len(parts)))
    if len(keys) != len(parts):
        raise ValueError(f"a {kind} has {len(parts)} parts but {len(keys)} keys")
    match kind:
        case "tuple" | "list":
            return Structure(Kind[kind.upper()], None, parts)
        case "dict":
            return Structure(Kind.DICT, None, parts, keys)
        case "ordered_dict":
            return Structure(Kind.CUSTOM, lambda values: OrderedDict(zip(keys, values, strict=True)), parts)
        case "number":
            return Structure(Kind.CUSTOM, only_element, parts)
        case "size":
            import torch

            return Structure(Kind.CUSTOM, torch.Size, parts)
        case "model_output" | "dataclass":
            return _record(decoder.trusted_class(data["class"]), parts, keys)
        case "namedtuple":
            return _named_tuple(data["class"], decoder.imported_class(data["class"]), parts, keys)
        case "pytree":
            return _registered(data["class"], decoder.value(data["context"]), parts, decoder)
    raise ValueError(f"the kind of result {kind!r} is unknown")


def _record(cls: type | None, parts: tuple[Structure, ...], keys: tuple[Any, ...]) -> Structure:
    if not all(isinstance(key, str) and not (key.startswith("__") and key.endswith("__")) for key in keys):
        raise ValueError(f"expected the names of fields, found {keys}")
    if cls and is_model_output(cls):
        return Structure(Kind.RECORD, cls, parts, keys)
    if (
        cls
        and dataclasses.is_dataclass(cls)
        and {field.name for field in dataclasses.fields(cls)} == set(keys)
    ):
        return Structure(Kind.CUSTOM, FillFields(cls, keys), parts)
    return Structure(Kind.RECORD, Record, parts, keys)


def _named_tuple(name: str, cls: Any, parts: tuple[Structure, ...], keys: tuple[Any, ...]) -> Structure:
    if not (cls and issubclass(cls, tuple) and getattr(cls, "_fields", None) == keys):
        make: Any = namedtuple
        cls = make(name.replace(":", ".").rpartition(".")[2], keys, rename=True)
    # This runs none of the class's code.
    return Structure(Kind.CUSTOM, functools.partial(tuple.__new__, cls), parts)


def _registered(name: str, context: Any, parts: tuple[Structure, ...], decoder: Decoder) -> Structure:
    from torch.utils import _pytree as pytree

    cls = decoder.trusted_class(name)
    if cls in pytree.SUPPORTED_NODES and not isinstance(context, Unavailable):
        unflatten = pytree.SUPPORTED_NODES[cls].unflatten_fn
        return Structure(Kind.CUSTOM, lambda values: unflatten(values, context), parts)
    reason = "it holds values that are not plain data" if cls else "its class is not registered with pytree"
    warnings.warn(f"the result's {name} comes back as a tuple of its parts: {reason}", stacklevel=2)
    return Structure(Kind.TUPLE, None, parts)
