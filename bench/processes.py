"""Gives each workload a process of its own."""

import contextlib
import multiprocessing
import os
import tempfile
from collections.abc import Iterator
from multiprocessing.connection import Connection

from .results import Result, Row
from .workload import Settings, Workload


def _work(workload: Workload, settings: Settings, threads: int, scratch: str, parent: Connection) -> None:
    # Empty caches make compile times cold. PyTorch reads these variables as it is imported.
    os.environ["CUDA_CACHE_PATH"] = tempfile.mkdtemp(dir=scratch)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = tempfile.mkdtemp(dir=scratch)
    os.environ["TORCHINDUCTOR_FREEZING"] = "1"
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = str(threads)
    from .trial import Trial

    trial = Trial(workload, settings, threads)
    parent.send("prepared")
    parent.recv()
    parent.send(trial.measure())


def run_together(workloads: list[Workload], settings: Settings, scratch: str) -> Iterator[Result]:
    """Prepares the workloads side by side, each in its own process, then measures them one at a time."""
    context = multiprocessing.get_context("spawn")
    threads = max(1, settings.threads // len(workloads))
    workers = []
    for workload in workloads:
        ours, theirs = context.Pipe()
        process = context.Process(target=_work, args=(workload, settings, threads, scratch, theirs))
        process.start()
        theirs.close()
        workers.append((workload, process, ours))
    for _, _, pipe in workers:
        with contextlib.suppress(EOFError):
            pipe.recv()
    for workload, process, pipe in workers:
        try:
            pipe.send("measure")
            result = pipe.recv()
        except (EOFError, ConnectionError):
            result = Result(workload.name, settings.device, {"roost": Row(failure="its process ended early")})
        process.join()
        yield result
