"""Times `Engine.refit` beside `load_state_dict`, from float32 weights on the device and on the host."""

import argparse
import functools
from collections.abc import Mapping

import torch
import transformers

import roost

from .timing import Call, median_microseconds
from .workload import FAMILIES, PRECISIONS


def _contenders(
    engine: roost.Engine, peer: torch.nn.Module, weights: Mapping[str, torch.Tensor], strict: bool
) -> dict[str, Call]:
    return {
        "refit": functools.partial(engine.refit, weights, strict),
        "load_state_dict": functools.partial(peer.load_state_dict, weights, strict),
    }


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.refit", description=__doc__)
    parser.add_argument("family", nargs="?", default="bert", choices=FAMILIES)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--precision", choices=PRECISIONS, help="default: fp16 on a GPU, fp32 on the CPU")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each contender")
    options = parser.parse_args()
    device, family, on_gpu = options.device, FAMILIES[options.family], options.device != "cpu"
    precision = options.precision or ("fp16" if on_gpu else "fp32")

    kind = getattr(transformers, family.model_class)
    model = kind(kind.config_class(**family.config)).eval()
    example = torch.randn(1, 3, 224, 224) if family.takes_images else torch.zeros(1, 128, dtype=torch.long)
    engine = roost.compile(model, (example,), device=device, precision=precision)
    on_host = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    peer = model.to(device, {"fp16": torch.float16, "bf16": torch.bfloat16}.get(precision))

    places = {"the host": on_host}
    if on_gpu:
        places[device] = {name: tensor.to(device) for name, tensor in on_host.items()}
    by_size = sorted(engine.weights, key=lambda name: on_host[name].numel())
    print(f"{options.family}, {precision} on {device}; milliseconds")
    print(f"{'weights':<16} {'MB':>8}  {'from':<9} {'refit':>8} {'load_state_dict':>16}")
    for place, weights in places.items():
        for label, names in (
            ("all", by_size),
            ("the largest", by_size[-1:]),
            ("a large one", by_size[-8:-7]),
            ("the smallest", by_size[:1]),
        ):
            chosen = weights if label == "all" else {name: weights[name] for name in names}
            times = median_microseconds(
                _contenders(engine, peer, chosen, label == "all"), options.rounds, on_gpu
            )
            megabytes = sum(on_host[name].nbytes for name in names) / 1e6
            ours, theirs = times["refit"] / 1e3, times["load_state_dict"] / 1e3
            print(f"{label:<16} {megabytes:8.3f}  {place:<9} {ours:8.3f} {theirs:16.3f}")


if __name__ == "__main__":
    main()
