"""Stands in for ONNX Runtime: `import roost.onnxruntime as ort`."""

from roost.onnxruntime._binding import IOBinding
from roost.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from roost.onnxruntime._providers import get_all_providers, get_available_providers, get_device
from roost.onnxruntime._session import InferenceSession, ModelMetadata, NodeArg
from roost.onnxruntime._value import OrtValue

__version__ = "1.22.0"
"""The release of ONNX Runtime whose interface this follows, for scripts that check."""

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]
