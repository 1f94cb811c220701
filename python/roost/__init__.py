"""Roost compiles a trained model into an engine for one device, and runs it."""

from roost import _core
from roost._backends import cmake_dir, load_backend
from roost._checkpoint import load_checkpoint
from roost._compare import Comparison, compare
from roost._compile import compile
from roost._custom import register_decomposition
from roost._device import Device, devices
from roost._engine import Engine, TensorInfo
from roost._files import load
from roost._input import Input
from roost._placeholder import Placeholder
from roost._report import Report
from roost._tensor import Tensor
from roost._weights import RefitResult
from roost.errors import (
    DeviceError,
    DeviceWarning,
    Error,
    FallbackWarning,
    FormatError,
    InputError,
    UnsupportedError,
    WeightError,
)

__version__: str = _core.version

__all__ = [
    "Comparison",
    "Device",
    "DeviceError",
    "DeviceWarning",
    "Engine",
    "Error",
    "FallbackWarning",
    "FormatError",
    "Input",
    "InputError",
    "Placeholder",
    "RefitResult",
    "Report",
    "Tensor",
    "TensorInfo",
    "UnsupportedError",
    "WeightError",
    "cmake_dir",
    "compare",
    "compile",
    "devices",
    "load",
    "load_backend",
    "load_checkpoint",
    "register_decomposition",
]
