"""Times Roost beside its peers through the public Python call, and checks the accuracy of each.

A workload is FAMILY[-BATCHxLENGTH][:OPTION...], such as bert-1x128 or gpt2-8x512:bf16:mask. An option is a
precision or one of the switches below. Models have random weights, so nothing is downloaded.
"""

import argparse
import dataclasses
import json
import os
import sys
import tempfile
from pathlib import Path

from .processes import run_together
from .results import Result, describe, summarize
from .workload import FAMILIES, PRECISIONS, SWITCHES, Settings, Workload, field_of, parse_workload

CPU_PEERS = ("eager", "onnxruntime")
GPU_PEERS = ("eager", "compile", "graph")
SLOW_GPU_PEERS = ("autotune",)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", default=["bert", "gpt2"], help=f"families: {', '.join(FAMILIES)}")
    add("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    add("--precision", choices=PRECISIONS, help="default: fp16 on a GPU, fp32 on the CPU")
    for switch, meaning in SWITCHES.items():
        add(f"--{switch}", action="store_true", help=meaning)
    add(
        "--peers",
        help="none, all or a comma list. CPU: eager, onnxruntime. GPU: eager, graph (eager in a CUDA "
        "graph), compile (torch.compile in one) and, if asked for, autotune (the same with max-autotune)",
    )
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="CPU threads")
    add("--rounds", type=int, help="turns for each contender (default: 6 of 10 calls on a GPU, else 7 of 3)")
    add("--warm-compile", action="store_true", help="also time a second compile, with a warm cache")
    add("--kernels", action="store_true", help="print the GPU time of each of Roost's kernels")
    add("--json", type=Path, help="also write the results to this file")
    return parser


def _best_device() -> str:
    import roost

    return next((str(device) for device in roost.devices() if device.kind == "cuda"), "cpu")


def _choose_peers(text: str | None, on_gpu: bool) -> tuple[str, ...]:
    usual = GPU_PEERS if on_gpu else CPU_PEERS
    known = (*usual, *SLOW_GPU_PEERS) if on_gpu else usual
    if text is None:
        return usual
    peers = {"none": (), "all": known}.get(text, tuple(text.split(",")))
    if not set(peers) <= set(known):
        raise ValueError(f"--peers: expected none, all or some of {', '.join(known)}, found {text!r}")
    return peers


def _read_arguments(arguments: argparse.Namespace) -> tuple[list[Workload], Settings]:
    device = arguments.device or _best_device()
    on_gpu = device != "cpu"
    if arguments.kernels and not on_gpu:
        raise ValueError("--kernels: expected a GPU, found the CPU")
    options = [arguments.precision or ("fp16" if on_gpu else "fp32")]
    options += [switch for switch in SWITCHES if getattr(arguments, field_of(switch))]
    settings = Settings(
        device=device,
        peers=_choose_peers(arguments.peers, on_gpu),
        threads=arguments.threads,
        rounds=arguments.rounds or (6 if on_gpu else 7),
        warm_compile=arguments.warm_compile,
        kernels=arguments.kernels,
    )
    return [parse_workload(text, options) for text in arguments.workloads], settings


def _as_json(results: list[Result]) -> str:
    records = [{**dataclasses.asdict(r), "ratio": r.ratio, "accurate": r.accurate} for r in results]
    return json.dumps(records, indent=1)


def main() -> int:
    parser = _parser()
    arguments = parser.parse_args()
    try:
        workloads, settings = _read_arguments(arguments)
    except ValueError as error:
        parser.error(str(error))

    # On the CPU, a waiting workload's memory and threads would be in the way of the one being timed.
    together = settings.threads if settings.on_gpu else 1
    results = []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for first in range(0, len(workloads), together):
            for result in run_together(workloads[first : first + together], settings, scratch):
                results.append(result)
                print(describe(result), end="\n\n", flush=True)
                if arguments.json:
                    arguments.json.write_text(_as_json(results))
    print(summarize(results))
    return 0 if all(result.accurate for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
