"""Roost and its peers, each made ready to be called on a problem's inputs."""

import functools
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import torch

import roost

from .onnx_file import exported_onnx
from .problem import Positional, Problem
from .workload import FAMILIES, Settings


@dataclass
class Contender:
    call: Callable[[], Any]
    compile_seconds: dict[str, float] = field(default_factory=dict)
    kernel_count: int | None = None


def _timed(action: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return action(), time.perf_counter() - start


def _input_range(problem: Problem) -> roost.Input:
    batch, length = problem.workload.batch, problem.workload.length
    if FAMILIES[problem.workload.family].takes_images:
        image = (3, length, length)
        return roost.Input(
            min_shape=(1, *image),
            opt_shape=(batch, *image),
            max_shape=(2 * batch, *image),
            dtype=problem.model_for_roost.dtype,
        )
    longest = min(2 * length, problem.model.config.max_position_embeddings)
    return roost.Input(
        min_shape=(1, 1),
        opt_shape=(batch, length),
        max_shape=(2 * batch, longest),
        dtype=torch.int64,
        dims=("batch", "length"),
    )


def compile_roost(
    problem: Problem, settings: Settings, cache: str, arch: str | None = None
) -> tuple[roost.Engine, float, float]:
    """Gives the engine, the time taken, and the part of that time outside torch.export."""
    workload = problem.workload
    examples: dict[str, Any] = problem.examples
    if workload.dynamic:
        examples = dict.fromkeys(examples, _input_range(problem))
    model, fallback_ops = problem.model_for_roost, ["aten.embedding"]
    if workload.from_onnx:
        model, fallback_ops = exported_onnx(problem, model), ["Gather"]
        examples = {} if workload.unbounded else examples
    export, export_seconds = torch.export.export, []

    def timed_export(*args: Any, **kwargs: Any) -> Any:
        program, seconds = _timed(lambda: export(*args, **kwargs))
        export_seconds.append(seconds)
        return program

    with mock.patch.object(torch.export, "export", timed_export):
        engine, total = _timed(
            lambda: roost.compile(
                model,
                kwarg_inputs=examples,
                device=settings.device,
                arch=arch,
                precision=None if workload.half else workload.precision,
                fallback_ops=fallback_ops if workload.fallback else None,
                threads=settings.threads,
                cache=cache,
            )
        )
    return engine, total, total - sum(export_seconds)


def prepare_roost(problem: Problem, settings: Settings) -> Contender:
    with tempfile.TemporaryDirectory() as cache:
        engine, total, beyond_export = compile_roost(problem, settings, cache)
        from_onnx = problem.workload.from_onnx
        stage = "from file" if from_onnx else "beyond export"
        seconds = {stage: total} if from_onnx else {"total": total, stage: beyond_export}
        if settings.warm_compile:
            seconds[f"warm {stage}"] = compile_roost(problem, settings, cache)[2]
    return Contender(
        functools.partial(engine, **problem.inputs_for_roost), seconds, engine.report.kernel_count
    )


def _eager(problem: Problem, _: Settings) -> Contender:
    return Contender(functools.partial(problem.model, **problem.inputs))


def _in_cuda_graph(call: Callable[[], Any]) -> Callable[[], Any]:
    """The peer is spared the copies to and from the graph's fixed buffers that a real caller makes."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = call()

    # The graph reads memory that `call` owns, so that has to outlive it.
    def replay(_owner: object = call) -> Any:
        graph.replay()
        return output

    return replay


def _eager_in_graph(problem: Problem, settings: Settings) -> Contender:
    return Contender(_in_cuda_graph(_eager(problem, settings).call))


def _compiled_in_graph(problem: Problem, _: Settings, mode: str) -> Contender:
    compiled = torch.compile(Positional(problem.model).eval(), mode=mode, dynamic=False)
    call = functools.partial(compiled, *problem.inputs.values())
    seconds = _timed(call)[1]
    return Contender(_in_cuda_graph(call), {"total": seconds})


def _onnx_runtime(problem: Problem, settings: Settings) -> Contender:
    import onnxruntime

    path = exported_onnx(problem, problem.host_model)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = settings.threads
    session, seconds = _timed(lambda: onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"]))
    feeds = {name: tensor.numpy() for name, tensor in problem.inputs.items()}
    return Contender(functools.partial(session.run, None, feeds), {"from file": seconds})


PEERS: dict[str, Callable[[Problem, Settings], Contender]] = {
    "eager": _eager,
    "onnxruntime": _onnx_runtime,
    "graph": _eager_in_graph,
    "compile": functools.partial(_compiled_in_graph, mode="default"),
    "autotune": functools.partial(_compiled_in_graph, mode="max-autotune-no-cudagraphs"),
}
