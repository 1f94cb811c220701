from __future__ import annotations

from typing import Any

import torch
from torch.utils import _pytree as pytree


class Mirror(torch.nn.Module):
    """Holds a ScriptModule's tensors and children where export can put its own in their place."""

    def __init__(self, script: Any) -> None:
        super().__init__()
        self._script = script._c
        for name, child in script._modules.items():
            self._modules[name] = Mirror(child)
        held = {
            name: t for name, t in (*script._parameters.items(), *script._buffers.items()) if t is not None
        }
        self._buffers.update({name: tensor.detach() for name, tensor in held.items()})
        self._names = {tensor._cdata: name for name, tensor in held.items()}

    def attribute(self, name: str) -> Any:
        """A tensor that is neither a parameter nor a buffer comes as it is, and must not be written to."""
        if name == "training":
            return False
        if name in self._modules or name in self._buffers:
            return (self._modules if name in self._modules else self._buffers)[name]
        # A recurrent layer keeps its parameters in a list as well.
        return pytree.tree_map_only(
            torch.Tensor,
            lambda tensor: self._buffers.get(self._names.get(tensor._cdata, ""), tensor),
            self._script.getattr(name),
        )
