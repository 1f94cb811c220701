from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake

from roost._program import Program, SourceKind
from roost.errors import WeightError


def has_values(tensor: Any) -> bool:
    return not isinstance(tensor, torch.Tensor) or not (tensor.is_meta or is_fake(tensor))


def memory_of(tensor: torch.Tensor) -> int:
    """Identifies the storage, even that of a tensor without values."""
    return int(tensor.untyped_storage()._cdata) if tensor.layout == torch.strided else id(tensor)


def _identity(tensor: Any) -> Hashable:
    if not isinstance(tensor, torch.Tensor) or tensor.layout != torch.strided:
        return id(tensor)
    return (
        memory_of(tensor),
        tensor.storage_offset(),
        tensor.shape,
        tensor.stride(),
        tensor.dtype,
    )


def weight_labels(state: Mapping[str, torch.Tensor]) -> dict[str, str]:
    """Maps each name to the first that has the same memory."""
    first: dict[Hashable, str] = {}
    return {name: first.setdefault(_identity(tensor), name) for name, tensor in state.items()}


def choose_weights(
    program: Program, state: Mapping[str, torch.Tensor], supplied: Mapping[str, Any]
) -> dict[str, Any]:
    """The tensor for each weight of the program: the supplied one, else the model's own."""
    labels = weight_labels(state)
    if unknown := [name for name in supplied if name not in labels]:
        raise WeightError(
            f"weights must have names from the model's state_dict, which lacks {_listed(unknown)}"
        )
    replacements: dict[str, Any] = {}
    for name, tensor in supplied.items():
        shape, expected = getattr(tensor, "shape", None), tuple(state[name].shape)
        if shape is None or tuple(shape) != expected:
            found = f"a {type(tensor).__name__}" if shape is None else tuple(shape)
            raise WeightError(f"the weight '{name}' must be a tensor of shape {expected}, but found {found}")
        other = replacements.setdefault(labels[name], tensor)
        if _identity(other) != _identity(tensor) and not torch.equal(
            *(torch.as_tensor(t).cpu() for t in (other, tensor))
        ):
            raise WeightError(
                f"'{name}' is tied to '{labels[name]}', but different values are given for them"
            )
    needed = [source.label for source in program.sources if source.kind == SourceKind.WEIGHT]
    weights = {label: _converted(replacements.get(label, state[label]), state[label]) for label in needed}
    if hollow := [label for label, tensor in weights.items() if not has_values(tensor)]:
        raise WeightError(
            f"these weights are meta or fake tensors; supply values through weights=: {_listed(hollow)}"
        )
    return weights


def _converted(tensor: Any, own: torch.Tensor) -> Any:
    """One float type may stand in for another, as in `load_state_dict`."""
    is_float = isinstance(tensor, torch.Tensor) and tensor.is_floating_point() and own.is_floating_point()
    return tensor.to(own.dtype) if is_float else tensor


def _listed(names: list[str]) -> str:
    return ", ".join(f"'{name}'" for name in names)
