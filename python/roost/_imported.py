from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from roost import _core
from roost._device import Device
from roost._signature import Signature
from roost._structure import Structure


@dataclass(frozen=True)
class ImportedModel:
    graph: _core.Graph
    weights: dict[str, Any]
    signature: Signature
    structure: Structure
    accelerator: Device | None
    """The first among the weights, then the example inputs."""
    description: dict[str, Any] | None = None
    """The signature and the structure as an engine file has them, if they were made from that."""
