"""ONNX's own interface to a runtime, `onnx.backend.base.Backend`. The module can stand for the class."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

import roost


class EngineRep(base.BackendRep):
    def __init__(self, engine: roost.Engine) -> None:
        self.engine = engine

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes one array, a sequence of them in the model's order, or a mapping by name."""
        if not isinstance(inputs, Mapping):
            given = inputs if isinstance(inputs, Sequence) else [inputs]
            if len(given) > len(self.engine.inputs):
                raise roost.InputError(f"expected {len(self.engine.inputs)} inputs, but found {len(given)}")
            inputs = dict(zip(self.engine.inputs, given, strict=False))
        outputs = self.engine.run(
            {
                name: np.asarray(value) if isinstance(value, np.generic) else value
                for name, value in inputs.items()
            }
        )
        return base.namedtupledict("Outputs", list(outputs))(*outputs.values())


class RoostBackend(base.Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> EngineRep:
        """Keywords go to `roost.compile`, but for the tolerances that ONNX's test runner passes."""
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        return EngineRep(roost.compile(model, device=device, **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """`opset_version` is the version of the node's domain, by default the newest."""
        names = [name for name in node.input if name]
        arrays = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        # As initializers, the inputs settle every type and shape.
        constants = [onnx.numpy_helper.from_array(np.asarray(array), name) for name, array in arrays.items()]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        version = kwargs.pop("opset_version", 1 if node.domain else onnx.defs.onnx_opset_version())
        model = onnx.helper.make_model(
            onnx.helper.make_graph([node], "node", [], outputs, constants),
            opset_imports=[onnx.helper.make_opsetid(node.domain, version)],
        )
        return cls.prepare(model, device, **kwargs).run({})

    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            asked = roost.Device(device)
        except roost.DeviceError:
            return False
        return any(d.kind == asked.kind and asked.index in (None, d.index) for d in roost.devices())


is_compatible = RoostBackend.is_compatible
prepare = RoostBackend.prepare
run_model = RoostBackend.run_model
run_node = RoostBackend.run_node
supports_device = RoostBackend.supports_device
