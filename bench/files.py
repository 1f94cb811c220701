"""Saves a workload's engine on one machine, and measures loading it on the same or another.

`load` times a new process with an empty cache from `roost.load` to the first result, checks the accuracy, and
times the loaded engine beside one that is built on the spot.
"""

import argparse
import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

import roost

from .contenders import compile_roost
from .problem import Problem
from .timing import median_microseconds
from .workload import Settings, Workload, parse_workload


def _save(path: Path, workload: Workload, settings: Settings, arch: str | None, strip: bool) -> None:
    with tempfile.TemporaryDirectory() as cache:
        engine = compile_roost(Problem(workload, "cpu"), settings, cache, arch)[0]
    engine.save(path, weights=not strip)
    print(f"{path}: {workload.name} for {arch or engine.device}, {path.stat().st_size / 1e6:.1f} MB")


def _load(path: Path, workload: Workload, settings: Settings, strip: bool, scratch: Path) -> bool:
    problem = Problem(workload, settings.device)
    if strip:
        roost.load(path, settings.device, problem.host_model, cache=scratch / "cache").save(scratch / "whole")
        path = scratch / "whole"
    np.savez(
        scratch / "inputs",
        allow_pickle=False,
        **{k: tensor.cpu().numpy() for k, tensor in problem.inputs_for_roost.items()},
    )
    command = [sys.executable, "-m", "bench.first_result", str(path), settings.device, str(scratch)]
    first = json.loads(subprocess.check_output(command))
    print(
        "load to first result: {seconds:.3f} s; starting the device: {device_seconds:.3f} s".format(**first)
    )
    print(f"peak host memory: {first['peak_bytes'] / path.stat().st_size:.2f} times the file")
    print(f"kernels compiled or tuned while loading: {len(list(scratch.glob('cache/*')))}")

    engines = {
        "loaded": roost.load(path, settings.device, cache=scratch / "cache"),
        "built here": compile_roost(problem, settings, str(scratch / "cache"))[0],
    }
    errors, limits = problem.errors(engines["loaded"](**problem.inputs_for_roost)), problem.error_limits()
    print(
        "errors:", ", ".join(f"{e:.1e} (limit {limit:.1e})" for e, limit in zip(errors, limits, strict=True))
    )
    calls = {name: functools.partial(engine, **problem.inputs_for_roost) for name, engine in engines.items()}
    loaded, here = median_microseconds(dict(calls), settings.rounds, settings.on_gpu).values()
    print(f"a call: {loaded:.0f} µs loaded, {here:.0f} µs built here, a ratio of {loaded / here:.3f}")
    return all(error <= limit for error, limit in zip(errors, limits, strict=True))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.files", description=__doc__)
    add = parser.add_argument
    add("action", choices=("save", "load"))
    add("file", type=Path)
    add("workload", help="as for `python -m bench`, and the same for both actions; fp16 by default")
    add("--device", default="cuda", help="cpu, cuda or cuda:N")
    add("--arch", help="save for a GPU that is not here, such as sm_90")
    add("--strip", action="store_true", help="the file has no weights; `load` makes them again from the seed")
    given = parser.parse_args()
    torch.set_grad_enabled(False)
    workload = parse_workload(given.workload, ["fp16"])
    settings = Settings(given.device, (), len(os.sched_getaffinity(0)), 6, False, False)
    if given.action == "save":
        _save(given.file, workload, settings, given.arch, given.strip)
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        return 0 if _load(given.file, workload, settings, given.strip, Path(scratch)) else 1


if __name__ == "__main__":
    sys.exit(main())
