from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import roost
from roost import _onnx
from roost._onnx import Declared
from roost.errors import Error, InputError, UnsupportedError
from roost.onnxruntime import _providers
from roost.onnxruntime._binding import IOBinding
from roost.onnxruntime._options import RunOptions, SessionOptions
from roost.onnxruntime._value import OrtValue, type_text

_FOLDER_ENTRY = "session.model_external_initializers_file_folder_path"
_TUNING_KEYWORDS = {"disabled_optimizers", "enable_fallback", "read_config_from_model"}


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    custom_metadata_map: dict[str, str]
    version: int
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""


def _node_arg(row: Declared) -> NodeArg:
    sizes = row.shape if row.shape and "tensor" in row.container else []
    return NodeArg(
        row.name, type_text(row.dtype, row.container), [None if size == "" else size for size in sizes]
    )


class InferenceSession:
    """Compiles an ONNX file, or its bytes, for the first provider that is here. Threads may share it."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        for keyword in kwargs.keys() - _TUNING_KEYWORDS:
            raise InputError(f"InferenceSession has no option '{keyword}'")
        self._options = sess_options or SessionOptions()
        for option in ("enable_profiling", "optimized_model_filepath"):
            if getattr(self._options, option):
                raise UnsupportedError(f"{option} asks for a file that only ONNX Runtime writes")
        self._source = path_or_bytes if isinstance(path_or_bytes, bytes) else os.path.abspath(path_or_bytes)
        self._folder = os.path.abspath(self._options._entries.get(_FOLDER_ENTRY, ""))
        self._lock = threading.Lock()

        model = _onnx.read(self._source, self._folder)
        self._inputs = {row.name: row for row in map(Declared._make, model.inputs())}
        self._outputs = {row.name: row for row in map(Declared._make, model.outputs())}
        self._declared = self._inputs | self._outputs
        facts = model.facts()
        self._metadata = ModelMetadata(model.metadata(), int(facts.pop("version", 0)), **facts)
        self._start(model, providers, provider_options)

    def _start(
        self, model: Any, providers: Sequence[Any] | None, options: Sequence[Mapping[str, Any]] | None
    ) -> None:
        choice = _providers.choose(providers, options)
        self.engine = self._compile(model, choice, frozenset())
        """The `roost.Engine` behind the session."""
        self._choice = choice
        self._required = frozenset(self.engine.inputs)
        self._overriding: dict[frozenset[str], roost.Engine] = {}

    def _compile(self, model: Any, choice: _providers.Choice, overridden: frozenset[str]) -> roost.Engine:
        inputs: dict[str, roost.Input | None] = dict.fromkeys(overridden)
        for name, row in self._inputs.items():
            sizes = [
                self._options._sizes.get(size, size) if isinstance(size, str) else size
                for size in row.shape or []
            ]
            fixed = [size for size in sizes if isinstance(size, int)]
            if row.shape and sizes != row.shape and fixed == sizes and not row.has_default:
                inputs[name] = roost.Input(fixed)
        supplied = {
            name: value._held for name, value in self._options._initializers.items() if name not in overridden
        }
        engine: roost.Engine = roost.compile(
            model,
            inputs,
            device=choice.device,
            precision=choice.precision,
            weights=supplied,
            threads=self._options.intra_op_num_threads or None,
        )
        return engine

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        _check_running(run_options)
        if output_names:
            self._check_names([], output_names)
        results = self._run(input_feed, {})
        return [results[name] for name in output_names or self._outputs]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(result) for result in self.run(output_names, input_dict_ort_values, run_options)]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        _check_running(run_options)
        iobinding._run()

    def _run(self, feed: Mapping[str, Any], buffers: dict[str, Any]) -> dict[str, Any]:
        engine = (
            self.engine
            if feed.keys() <= self._required
            else self._engine_overriding(feed.keys() - self._required)
        )
        inputs = {
            name: value if type(value) is np.ndarray else self._unwrap(name, value)
            for name, value in feed.items()
        }
        return engine._run(inputs, buffers)

    def _unwrap(self, name: str, value: Any) -> Any:
        if isinstance(value, OrtValue):
            return value._held
        row = self._inputs[name]
        if "sequence" in row.container or value is None or row.dtype == "string":
            return value
        if isinstance(value, list | tuple):
            return np.array(value, row.dtype)
        return np.asarray(value) if isinstance(value, np.generic) else value

    def _engine_overriding(self, names: Iterable[str]) -> roost.Engine:
        """Initializers that are fed are inputs of an engine of their own."""
        overridden = frozenset(names)
        self._check_names(overridden, [])
        with self._lock:
            if overridden not in self._overriding:
                model = _onnx.read(self._source, self._folder)
                self._overriding[overridden] = self._compile(model, self._choice, overridden)
            return self._overriding[overridden]

    def _check_names(self, inputs: Iterable[str], outputs: Iterable[str]) -> None:
        for role, names, known in (("input", inputs, self._inputs), ("output", outputs, self._outputs)):
            for name in names:
                if name not in known:
                    raise InputError(f"the model has no {role} '{name}'; it has {', '.join(known)}")

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(row) for row in self._inputs.values() if not row.has_default]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [_node_arg(row) for row in self._inputs.values() if row.has_default]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(row) for row in self._outputs.values()]

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        device = self.engine.device
        on_gpu = {_providers.CUDA: {"device_id": str(device.index)}} if device.kind == "cuda" else {}
        return on_gpu | {_providers.CPU: {}}

    def set_providers(
        self,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Reads and compiles the model again."""
        self._start(_onnx.read(self._source, self._folder), providers, provider_options)

    def disable_fallback(self) -> None:
        """A run that fails is never tried again on another device."""

    def enable_fallback(self) -> None:
        """Accepted, with no effect: see `disable_fallback`."""


def _check_running(options: RunOptions | None) -> None:
    if options is not None and options.terminate:
        raise Error("the run was refused because RunOptions.terminate is set")
