"""One workload's run: first what may share the machine with other workloads, then what may not."""

import contextlib
import re
import traceback
from collections.abc import Iterator
from pathlib import Path

import torch

from .contenders import PEERS, Contender, prepare_roost
from .onnx_file import exported_onnx
from .problem import Problem
from .results import Result, Row
from .timing import median_microseconds, trace_launches
from .workload import Settings, Workload


def _hardware(settings: Settings) -> str:
    if settings.on_gpu:
        return torch.cuda.get_device_name()
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{name[1] if name else 'CPU'}, {settings.threads} threads"


class Trial:
    def __init__(self, workload: Workload, settings: Settings, preparation_threads: int) -> None:
        torch.set_grad_enabled(False)
        torch.set_num_threads(preparation_threads)
        if settings.on_gpu:
            torch.cuda.set_device(torch.device(settings.device).index or 0)
        self._settings = settings
        self._problem = Problem(workload, settings.device)
        # Only now, because this setting also lets some CPUs compute the right answer less exactly.
        if workload.precision == "tf32" and settings.on_gpu:
            torch.set_float32_matmul_precision("high")
        if workload.from_onnx:
            exported_onnx(self._problem, self._problem.model_for_roost)
        rows = {name: Row() for name in ("roost", *settings.peers)}
        self._result = Result(workload.name, _hardware(settings), rows, self._problem.error_limits())
        self._contenders: dict[str, Contender] = {}
        for name in settings.peers:
            with self._noting_failure(name):
                self._enter(name, PEERS[name](self._problem, settings))

    @contextlib.contextmanager
    def _noting_failure(self, name: str) -> Iterator[None]:
        """One contender's failure does not cost the figures of the others."""
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            self._result.rows[name].failure = f"{type(error).__name__}: {error}".splitlines()[0]

    def _enter(self, name: str, contender: Contender) -> None:
        row = self._result.rows[name]
        row.compile_seconds, row.kernel_count = contender.compile_seconds, contender.kernel_count
        # The second call is checked, since a first one may take another path than those that are timed.
        contender.call()
        row.errors = self._problem.errors(contender.call())
        self._contenders[name] = contender

    def measure(self) -> Result:
        """Needs an idle machine. So does compiling with Roost, which chooses its kernels by timing them."""
        settings, result = self._settings, self._result
        torch.set_num_threads(settings.threads)
        with self._noting_failure("roost"):
            self._enter("roost", prepare_roost(self._problem, settings))
        calls = {name: contender.call for name, contender in self._contenders.items()}
        for name, microseconds in median_microseconds(calls, settings.rounds, settings.on_gpu).items():
            result.rows[name].microseconds = microseconds

        # Tracing goes last, because it leaves later launches slower.
        for name, call in calls.items() if settings.on_gpu else ():
            with self._noting_failure(name):
                if name != "roost":
                    result.rows[name].kernel_count = len(trace_launches(call, repeats=1))
                elif settings.kernels:
                    result.launches = trace_launches(call, repeats=9)
        return result
