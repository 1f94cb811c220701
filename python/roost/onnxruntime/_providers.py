"""Turns a list of execution providers into a device and a precision."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from roost._device import Device, devices
from roost.errors import InputError

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
_TENSORRT = "TensorrtExecutionProvider"
_ON_CUDA = (_TENSORRT, "NvTensorRTRTXExecutionProvider", CUDA)

# Options with these beginnings only tune ORT.
_TUNING = (
    "arena_extend_strategy",
    "cudnn_",
    "do_copy_in_default_stream",
    "enable_cuda_graph",
    "enable_skip_layer_norm_strict_mode",
    "fuse_conv_bias",
    "gpu_mem_limit",
    "nv_",
    "prefer_nhwc",
    "sdpa_kernel",
    "trt_",
    "tunable_op_",
    "use_arena",
    "use_ep_level_unified_stream",
)


class Choice(NamedTuple):
    device: Device
    precision: str | None


def get_all_providers() -> list[str]:
    return [_TENSORRT, CUDA, CPU]


def get_available_providers() -> list[str]:
    return get_all_providers() if Device("cuda:0") in devices() else [CPU]


def get_device() -> str:
    return "GPU" if CUDA in get_available_providers() else "CPU"


def choose(providers: Sequence[Any] | None, options: Sequence[Mapping[str, Any]] | None) -> Choice:
    """The first provider that can run here, or else the CPU. Each one that is passed over warns."""
    if isinstance(providers, str):
        raise InputError(f"providers must be a list, but it is {providers!r}")
    listed = list(get_available_providers() if providers is None else providers)
    if options is not None and len(options) != len(listed):
        raise InputError(
            f"expected provider_options for each of {len(listed)} providers, but found {len(options)}"
        )
    for position, provider in enumerate(listed):
        name, settings = (
            (provider, options[position] if options else {}) if isinstance(provider, str) else provider
        )
        if name != CPU and name not in _ON_CUDA:
            reason = "Roost has no such provider"
        elif (choice := _apply(name, settings)).device in devices():
            return choice
        else:
            reason = f"there is no {choice.device} here"
        warnings.warn(f"{name} is skipped: {reason}", UserWarning, stacklevel=4)
    return Choice(Device("cpu"), None)


def _apply(name: str, settings: Mapping[str, Any]) -> Choice:
    for key in settings:
        if not key.startswith(_TUNING) and key not in ("device_id", "use_tf32"):
            raise InputError(f"{name} has no option '{key}' in Roost")
    if name == CPU:
        return Choice(Device("cpu"), None)
    asked = {key for key, value in settings.items() if str(value).lower() in ("1", "true")}
    precisions = {"trt_fp16_enable": "fp16", "trt_bf16_enable": "bf16", "use_tf32": "tf32"}
    precision = next((precision for key, precision in precisions.items() if key in asked), None)
    return Choice(Device(gpu_id=int(settings.get("device_id", 0))), precision)
