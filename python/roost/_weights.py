"""The forms in which weights arrive."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from roost.errors import WeightError

Weights: TypeAlias = "Mapping[str, Any] | str | os.PathLike[str] | Any"


class RefitResult(NamedTuple):
    """The engine's names for its weights."""

    updated: list[str]
    unchanged: list[str]


def tensors_or_path(weights: Weights, argument: str, key: str | None = None) -> dict[str, Any] | bytes:
    """`key` picks a mapping within a mapping. For a file that is left to its reader."""
    if isinstance(weights, str | os.PathLike):
        return os.fsencode(weights)
    if key is not None:
        weights = _part_of(weights, key)
    if isinstance(weights, Mapping):
        return dict(weights)
    torch = sys.modules.get("torch")
    if torch and isinstance(weights, torch.nn.Module):
        return dict(weights.state_dict(keep_vars=True))
    if torch and isinstance(weights, torch.export.ExportedProgram):
        return dict(weights.state_dict)
    raise WeightError(
        f"{argument} must be a mapping of tensors, a module or a path, but it is a {type(weights).__name__}"
    )


def _part_of(whole: Any, key: str) -> Any:
    if isinstance(whole, Mapping):
        if key in whole:
            return whole[key]
        first, _, rest = key.partition(".")
        if first in whole:
            return _part_of(whole[first], rest)
    found = ", ".join(map(repr, whole)) if isinstance(whole, Mapping) else f"a {type(whole).__name__}"
    raise WeightError(f"expected the key {key!r}, but found {found}")


def substitute(tensor: Any) -> Any:
    """For a tensor whose memory cannot be read where it is: a plain copy on the host, or its dtype and shape
    if it has no values, or else None."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(tensor, torch.Tensor):
        return None
    from roost._pytorch.weights import has_values

    if not has_values(tensor):
        return str(tensor.dtype).removeprefix("torch."), list(tensor.shape)
    if tensor.device.type in ("cpu", "cuda") and tensor.layout == torch.strided:
        return None
    copy = tensor.detach().cpu().to_dense()
    return copy if type(copy) is torch.Tensor else None
