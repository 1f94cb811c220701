from __future__ import annotations

import os
from typing import Any

import roost
from roost.errors import InputError
from roost.torch_tensorrt._compile import CompiledModule
from roost.torch_tensorrt._device import target_of

_FORMATS = ("exported_program", "torchscript")

# These tell Torch-TensorRT how to trace the module again, which an engine never needs.
_WITHOUT_EFFECT = (
    "inputs",
    "arg_inputs",
    "kwarg_inputs",
    "retrace",
    "dynamic_shapes",
    "pickle_protocol",
    "use_legacy_exporter",
)


def save(
    module: Any,
    file_path: str | os.PathLike[str] = "",
    *,
    output_format: str = "exported_program",
    **others: Any,
) -> None:
    """Writes an engine file in either format, so `load` opens it but PyTorch's own loaders do not."""
    if unknown := sorted(set(others) - set(_WITHOUT_EFFECT)):
        raise InputError(f"these are not options that Roost can honour: {', '.join(unknown)}")
    if output_format not in _FORMATS:
        raise InputError(f"output_format must be {' or '.join(_FORMATS)}, but it is {output_format!r}")
    if not file_path:
        raise InputError("file_path must name a file, but it is empty")
    engine = getattr(module, "engine", None)
    if not isinstance(engine, roost.Engine):
        raise InputError(f"expected a module that `compile` returned, but found a {type(module).__name__}")
    engine.save(file_path)


def load(file_path: str | os.PathLike[str] = "", *, device: Any = None) -> CompiledModule:
    """The result can be called as it is, or after `.module()` as an exported program would be."""
    return CompiledModule(roost.load(file_path, None if device is None else target_of(device)))
