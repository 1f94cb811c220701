"""Times making an engine from an ONNX file beside making ONNX Runtime's session, on the CPU."""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from typing import Any

import onnxruntime
import torch

import roost

from .onnx_file import exported_onnx
from .problem import Problem
from .workload import parse_workload


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.creation", description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["bert:onnx", "bert:onnx-legacy"])
    parser.add_argument("--rounds", type=int, default=9)
    given = parser.parse_args()
    torch.set_grad_enabled(False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    makers: dict[str, Callable[[Any], Any]] = {
        "roost": lambda path: roost.compile(path, device="cpu"),
        "onnxruntime": lambda path: onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"]),
    }
    for text in given.workloads:
        problem = Problem(parse_workload(text, ["fp32"]), "cpu")
        path = exported_onnx(problem, problem.host_model)
        seconds: dict[str, list[float]] = {name: [] for name in makers}
        for _ in range(given.rounds):
            for name, make in makers.items():
                start = time.perf_counter()
                made = make(path)
                seconds[name].append(time.perf_counter() - start)
                del made
        ours, theirs = (1e3 * statistics.median(samples) for samples in seconds.values())
        print(f"{text}: Roost {ours:.0f} ms, ONNX Runtime {theirs:.0f} ms, a ratio of {theirs / ours:.2f}")


if __name__ == "__main__":
    main()
