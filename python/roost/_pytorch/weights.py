from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake

from roost import _core
from roost._program import Program, SourceKind


def has_values(tensor: Any) -> bool:
    return not isinstance(tensor, torch.Tensor) or not (tensor.is_meta or is_fake(tensor))


def memory_of(tensor: torch.Tensor) -> int:
    """Identifies the storage, even that of a tensor without values."""
    return int(tensor.untyped_storage()._cdata) if tensor.layout == torch.strided else id(tensor)


def stamp_of(tensor: torch.Tensor) -> Hashable:
    """Changes when the tensor is replaced or written to, unless through `.data` or in inference mode."""
    return id(tensor), tensor.data_ptr(), 0 if tensor.is_inference() else tensor._version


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


def own_weights(program: Program, state: Mapping[str, torch.Tensor]) -> dict[str, Any]:
    return {
        source.label: state[source.label] for source in program.sources if source.kind == SourceKind.WEIGHT
    }


def name_weights(
    graph: _core.Graph, program: Program, state: Mapping[str, torch.Tensor], buffers: Iterable[str]
) -> None:
    """Tells the graph the model's other names. Old checkpoints have buffers that are no longer persistent."""
    passing = {name: name for name in buffers if name not in state}
    fixed = {s.label: s.data for s in program.sources if s.kind == SourceKind.LITERAL and s.label in passing}
    _core.name_weights(graph, weight_labels(state) | passing, fixed)
