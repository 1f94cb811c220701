"""How an engine is called, as JSON. Nested arguments are matched by the names of their classes."""

from __future__ import annotations

import functools
from collections import OrderedDict, defaultdict, namedtuple
from typing import Any

from roost._signature import Parameter, Signature, Slot
from roost._values import Decoder, class_name, encode


def write_signature(signature: Signature) -> Any:
    return [
        {
            "name": parameter.name,
            "position": parameter.position,
            "takes_keyword": parameter.takes_keyword,
            "may_be_omitted": parameter.may_be_omitted,
            "leaves": [
                {"input": leaf.index} if isinstance(leaf, Slot) else {"value": encode(leaf)}
                for leaf in parameter.leaves
            ],
            "nesting": None if parameter.flatten is None else _nesting(parameter.tree),
        }
        for parameter in signature.parameters
    ]


def read_signature(data: Any, input_names: list[str], decoder: Decoder) -> Signature:
    parameters = []
    for saved in data:
        leaves = [
            Slot(range(len(input_names)).index(leaf["input"]))
            if "input" in leaf
            else decoder.value(leaf["value"])
            for leaf in saved["leaves"]
        ]
        nesting, position = saved["nesting"], saved["position"]
        if len(leaves) != _count_leaves(nesting):
            raise ValueError(f"the argument {saved['name']!r} has the wrong number of leaves")
        parameters.append(
            Parameter(
                str(saved["name"]),
                None if position is None else range(2**16).index(position),
                bool(saved["takes_keyword"]),
                leaves,
                None if nesting is None else functools.partial(_flatten, nesting, decoder),
                bool(saved["may_be_omitted"]),
            )
        )
    return Signature(parameters, input_names)


def _nesting(tree: Any) -> Any:
    """None for a leaf."""
    if tree.is_leaf():
        return None
    if tree.type in (dict, OrderedDict, defaultdict):
        kind, context = "dict", list(tree.context[1] if tree.type is defaultdict else tree.context)
    elif tree.type is namedtuple:
        kind, context = "namedtuple", tree.context._fields
    else:
        kind, context = (
            tree.type.__name__ if tree.type in (tuple, list) else class_name(tree.type),
            tree.context,
        )
    return {"kind": kind, "context": encode(context), "parts": [_nesting(part) for part in tree.children()]}


def _count_leaves(nesting: Any) -> int:
    return 1 if nesting is None else sum(map(_count_leaves, nesting["parts"]))


def _flatten(nesting: Any, decoder: Decoder, value: Any) -> list[Any]:
    if nesting is None:
        return [value]
    parts = _parts(nesting["kind"], nesting["context"], decoder, value)
    if len(parts) != len(nesting["parts"]):
        raise ValueError(f"expected {len(nesting['parts'])} elements, found {len(parts)}")
    return [
        leaf
        for inner, part in zip(nesting["parts"], parts, strict=True)
        for leaf in _flatten(inner, decoder, part)
    ]


def _parts(kind: str, context: Any, decoder: Decoder, value: Any) -> list[Any]:
    if kind == "dict" and isinstance(value, dict):
        by_key = {repr(encode(key)): part for key, part in value.items()}
        keys = [repr(key) for key in context["list"]]
        if len(value) != len(keys) or by_key.keys() != set(keys):
            raise ValueError(f"expected the keys {decoder.value(context)}, found {list(value)}")
        return [by_key[key] for key in keys]
    if (kind, type(value)) in (("tuple", tuple), ("list", list)):
        return list(value)
    if (
        kind == "namedtuple"
        and isinstance(value, tuple)
        and encode(getattr(value, "_fields", None)) == context
    ):
        return list(value)
    if kind != class_name(type(value)):
        raise ValueError(f"expected a {kind}, found a {type(value).__name__}")
    from torch.utils import _pytree as pytree

    parts, tree = pytree.tree_flatten(value, is_leaf=lambda part: part is not value)
    if tree.is_leaf() or encode(tree.context) != context:
        raise ValueError(f"expected a {kind} with {decoder.value(context)}, found one with {tree.context}")
    return parts
