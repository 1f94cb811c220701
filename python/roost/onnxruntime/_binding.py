from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from roost import _core
from roost.errors import InputError
from roost.onnxruntime._value import OrtValue, device_name, element_dtype

if TYPE_CHECKING:
    from roost.onnxruntime._session import InferenceSession


class IOBinding:
    """Says where a run's inputs are, and where its outputs are to go."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._inputs: dict[str, OrtValue] = {}
        self._outputs: dict[str, OrtValue | str] = {}
        """A device's name, for an output that each run allocates there."""
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: np.ndarray) -> None:
        self.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(arr_on_cpu))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        device = device_name(device_type, device_id)
        self._refuse_strings(name, device)
        self.bind_ortvalue_input(
            name, OrtValue(_core.Memory.at(buffer_ptr, element_dtype(element_type), list(shape), device))
        )

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._session._check_names([name], [])
        self._inputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run allocates the output on that device."""
        device = device_name(device_type, device_id)
        self._session._check_names([], [name])
        self._refuse_strings(name, device)
        if buffer_ptr is None:
            self._outputs[name] = device
        elif element_type is None or shape is None:
            raise InputError(f"the output '{name}' needs element_type and shape beside buffer_ptr")
        else:
            self._outputs[name] = OrtValue(
                _core.Memory.at(buffer_ptr, element_dtype(element_type), list(shape), device)
            )

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._session._check_names([], [name])
        self._refuse_strings(name, ortvalue.device_name())
        self._outputs[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        """Those of the last run, in the order in which they were bound."""
        if self._results.keys() != self._outputs.keys():
            raise InputError("there are no outputs until run_with_iobinding has run")
        return [self._results[name] for name in self._outputs]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [np.array(value) if value.is_tensor() else value.numpy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """A run follows the GPU's default stream, so only PyTorch's other streams need waiting for."""
        torch, device = sys.modules.get("torch"), self._session.engine.device
        if torch and device.kind == "cuda" and torch.cuda.is_initialized():
            torch.cuda.synchronize(device.index)

    def synchronize_outputs(self) -> None:
        """A run has waited already."""

    def _refuse_strings(self, name: str, device: str) -> None:
        if device != "cpu" and self._session._declared[name].dtype == "string":
            raise InputError(f"'{name}' cannot be bound to memory on {device}: strings stay on the host")

    def _run(self) -> None:
        if not self._outputs:
            raise InputError("no output is bound")
        buffers = {
            name: bound._held if isinstance(bound, OrtValue) else _core.Memory.pending(bound)
            for name, bound in self._outputs.items()
            if bound != "cpu"
        }
        results = self._session._run(self._inputs, buffers)
        self._results = {
            name: bound if isinstance(bound, OrtValue) else OrtValue(results[name])
            for name, bound in self._outputs.items()
        }
