"""Runs Torch-TensorRT scripts on Roost: `import roost.torch_tensorrt as torch_tensorrt`."""

from roost.torch_tensorrt import dynamo
from roost.torch_tensorrt._compile import CompiledModule, compile
from roost.torch_tensorrt._device import Device, DeviceType
from roost.torch_tensorrt._files import load, save
from roost.torch_tensorrt._input import Input, dtype
from roost.torch_tensorrt._mutable import MutableTorchTensorRTModule

__all__ = [
    "CompiledModule",
    "Device",
    "DeviceType",
    "Input",
    "MutableTorchTensorRTModule",
    "compile",
    "dtype",
    "dynamo",
    "load",
    "save",
]
