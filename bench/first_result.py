"""The new process in which `bench.files` times a load. It imports neither PyTorch nor a model."""

import ctypes
import json
import re
import sys
import time
from pathlib import Path

import numpy as np

import roost


def _start_device(device: roost.Device) -> None:
    """A program that holds its inputs on the GPU has done this before it loads anything."""
    if device.kind == "cuda":
        driver = ctypes.CDLL("libcuda.so.1")
        driver.cuInit(0)
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), device.index or 0)


def _resident_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def main(path: str, device: str, scratch: str) -> None:
    inputs = dict(np.load(f"{scratch}/inputs.npz"))
    begun = time.perf_counter()
    _start_device(roost.Device(device))
    started, before = time.perf_counter(), _resident_bytes("VmRSS")
    engine = roost.load(path, device, cache=f"{scratch}/cache")
    engine(**inputs)
    seconds, peak = time.perf_counter() - started, _resident_bytes("VmHWM") - before
    print(json.dumps({"seconds": seconds, "device_seconds": started - begun, "peak_bytes": peak}))


if __name__ == "__main__":
    main(*sys.argv[1:])
