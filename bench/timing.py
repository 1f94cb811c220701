"""Wall time of whole calls, and device time of their kernels."""

import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

from .results import Launch

Call = Callable[[], Any]


def _wait_for_idle_threads() -> None:
    """Thread pools spin for a while after their last job, which would slow the next contender."""
    pause = 0.02
    for _ in range(100):
        start = time.process_time()
        time.sleep(pause)
        if time.process_time() - start < pause / 10:
            return


def _time_on_cpu(call: Call) -> list[float]:
    _wait_for_idle_threads()
    return _time_calls(call, lambda: None, unmeasured=1, measured=3)


def _time_on_gpu(call: Call) -> list[float]:
    return _time_calls(call, torch.cuda.synchronize, unmeasured=5, measured=10)


def _time_calls(call: Call, synchronize: Call, unmeasured: int, measured: int) -> list[float]:
    seconds = []
    synchronize()
    for _ in range(unmeasured + measured):
        start = time.perf_counter()
        call()
        synchronize()
        seconds.append(time.perf_counter() - start)
    return seconds[unmeasured:]


def median_microseconds(calls: dict[str, Call], rounds: int, on_gpu: bool) -> dict[str, float]:
    """The contenders take turns, so that a drift in the machine's speed reaches all of them."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            seconds[name] += _time_on_gpu(call) if on_gpu else _time_on_cpu(call)
    return {name: 1e6 * statistics.median(samples) for name, samples in seconds.items()}


def trace_launches(call: Call, repeats: int) -> list[Launch]:
    """The GPU work of one call, in order, with median times. Kernels that start early include their wait."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(repeats):
            call()
            torch.cuda.synchronize()
            time.sleep(0.005)
    events = [event for event in profile.events() if event.device_type.name == "CUDA"]
    events.sort(key=lambda event: event.time_range.start)

    # The longest pauses are those between calls. The profiler can miss launches, so short calls are dropped.
    starts = [event.time_range.start for event in events]
    by_pause = sorted(range(1, len(events)), key=lambda i: starts[i - 1] - starts[i])
    cuts = [0, *sorted(by_pause[: repeats - 1]), len(events)]
    calls = [events[first:end] for first, end in itertools.pairwise(cuts)]
    count = max(map(len, calls))
    return [
        Launch(same[0].name, statistics.median(event.time_range.elapsed_us() for event in same))
        for same in zip(*(launches for launches in calls if len(launches) == count), strict=True)
    ]
