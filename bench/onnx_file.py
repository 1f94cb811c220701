"""A problem's model as PyTorch exports it to ONNX. Files are kept between runs."""

import os
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers

from .problem import Positional, Problem
from .workload import FAMILIES


def _export(problem: Problem, model: Any, path: Path, dynamic: bool) -> None:
    examples = [example.to(model.device) for example in problem.examples.values()]
    settings: dict[str, Any] = {"dynamo": not problem.workload.onnx_legacy}
    axes = {0: "batch"} if FAMILIES[problem.workload.family].takes_images else {0: "batch", 1: "length"}
    if dynamic and problem.workload.onnx_legacy:
        settings["dynamic_axes"] = dict.fromkeys(problem.examples, axes)
    elif dynamic:
        # A size of 1 would be taken as fixed.
        examples = [torch.cat([example, example]) for example in examples]
        settings["dynamic_shapes"] = [axes] * len(examples)
    module, names = Positional(model).eval(), list(problem.examples)
    torch.onnx.export(module, tuple(examples), path, input_names=names, verbose=False, **settings)


def exported_onnx(problem: Problem, model: Any) -> Path:
    workload = problem.workload
    dynamic = workload.dynamic and workload.from_onnx
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "roost-bench"
    name = [workload.family, f"{workload.batch}x{workload.length}", *problem.inputs]
    name += [
        "dynamic" if dynamic else "static",
        str(model.dtype),
        "torchscript" if workload.onnx_legacy else "dynamo",
    ]
    folder = cache / "-".join([*name, torch.__version__, transformers.__version__])
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            staged = Path(scratch, "export")
            staged.mkdir()
            _export(problem, model, staged / "model.onnx", dynamic)
            # Another workload's process may have got there first.
            if not folder.exists():
                staged.rename(folder)
    return folder / "model.onnx"
