"""Measures opening checkpoints, and compiling a large model without data."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch

import roost

_MATRIX = (4096, 4096)
_MATRIX_BYTES = 4096 * 4096 * 2
_LLAMA_8B = {
    "vocab_size": 128256,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "use_cache": False,
}


def _peak_megabytes() -> float:
    """Of this program alone: `ru_maxrss` starts from the size of the process that started it."""
    line = next(
        line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM")
    )
    return int(line.split()[1]) * 1024 / 1e6


def _measured(work: Callable[..., object], *args: Any) -> tuple[float, float, float]:
    """Seconds, and the peak of resident memory before and after."""
    before, start = _peak_megabytes(), time.perf_counter()
    result = work(*args)
    seconds = time.perf_counter() - start
    del result
    return seconds, before, _peak_megabytes()


def _in_new_process(work: Callable[..., object], *args: Any) -> tuple[float, float, float]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_measured, work, *args).result()


def _load_fake(path: Path) -> object:
    return roost.load_checkpoint(path, fake=True)


def _read_all(path: Path) -> object:
    return {name: tensor.torch() for name, tensor in roost.load_checkpoint(path).items()}


def _llama(compiles: bool) -> object:
    import transformers

    with torch.device("meta"):
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**_LLAMA_8B)).bfloat16().eval()
        ids = torch.zeros(1, 512, dtype=torch.int64)
    if compiles:
        return roost.compile(model, (ids,), arch="sm_90", cache=False)
    return torch.export.export(model, (ids,))


def _state(gigabytes: float, make: Callable[..., torch.Tensor]) -> dict[str, torch.Tensor]:
    count = max(1, round(gigabytes * 1e9 / _MATRIX_BYTES))
    return {f"layers.{index}.weight": make(_MATRIX, dtype=torch.bfloat16) for index in range(count)}


def _size(path: Path) -> str:
    return f"{path.stat().st_size / 1e9:.1f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.checkpoints", description=__doc__)
    parser.add_argument("what", nargs="+", choices=["fake", "read", "llama"])
    parser.add_argument("--gigabytes", type=float, default=2, help="the size of the checkpoint that is read")
    parser.add_argument("--repeats", type=int, default=5, help="how often it is read")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "checkpoint.pt")
        if "fake" in arguments.what:
            with torch.serialization.skip_data():
                torch.save(_state(10, torch.empty), path)
            seconds, before, after = _in_new_process(_load_fake, path)
            print(f"fake load of {_size(path)}: {seconds * 1e3:.1f} ms, {after - before:.1f} MB")
        if "read" in arguments.what:
            torch.save(_state(arguments.gigabytes, torch.ones), path)
            runs = [
                [_measured(read, path)[0] for read in (_read_all, torch.load)]
                for _ in range(arguments.repeats)
            ]
            ours, theirs = map(statistics.median, zip(*runs, strict=True))
            print(f"reading {_size(path)}:  {ours:.2f} s, torch.load {theirs:.2f} s, {theirs / ours:.1f}x")
    if "llama" in arguments.what:
        (seconds, _, ours), (export_seconds, _, theirs) = (
            _in_new_process(_llama, flag) for flag in (True, False)
        )
        print(f"Llama 8B from meta for sm_90: {seconds:.0f} s, {ours:.0f} MB")
        print(f"its export alone: {export_seconds:.0f} s, {theirs:.0f} MB")


if __name__ == "__main__":
    main()
