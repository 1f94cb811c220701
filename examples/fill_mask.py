"""Fills in a masked word with BERT, compiled by Roost for the best device present."""

import argparse
import copy
import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer, logging

import roost


def median_milliseconds(call: Callable[[], Any], device: str) -> float:
    seconds = []
    for _ in range(21):
        start = time.perf_counter()
        call()
        if device != "cpu":
            torch.cuda.synchronize(device)
        seconds.append(time.perf_counter() - start)
    return 1e3 * statistics.median(seconds)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", nargs="?", default="The capital of France is [MASK].")
    parser.add_argument(
        "--model", default="google-bert/bert-base-uncased", help="a Hugging Face name or a folder"
    )
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    arguments = parser.parse_args()
    device = arguments.device

    logging.set_verbosity_error()
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    text = arguments.text.replace("[MASK]", tokenizer.mask_token)
    inputs = dict(tokenizer(text, return_tensors="pt", truncation=True))
    masked = (inputs["input_ids"][0] == tokenizer.mask_token_id).nonzero()
    if len(masked) != 1:
        parser.error(f"expected one [MASK] in the text, found {len(masked)}")
    model = AutoModelForMaskedLM.from_pretrained(arguments.model).eval()
    expected = model(**inputs).logits

    precision, dtype = ("fp32", torch.float32) if device == "cpu" else ("fp16", torch.float16)
    start = time.perf_counter()
    engine = roost.compile(model, kwarg_inputs=inputs, device=device, precision=precision)
    print(
        f"Compiled {arguments.model} for {engine.device} in {precision}: {time.perf_counter() - start:.1f} s"
    )

    print(f"\n{text}\n")
    print(f"{'':8}  {'word':12}  {'chance':>6}  {'ms':>7}  error against float32 on the CPU")
    inputs = {name: tensor.to(device) for name, tensor in inputs.items()}
    runners: dict[str, Any] = {"Roost": engine, "PyTorch": copy.deepcopy(model).to(device, dtype)}
    for name, runner in runners.items():
        logits = runner(**inputs).logits.float().cpu()
        chance, token = logits[0, int(masked)].softmax(-1).max(-1)
        error = (logits - expected).norm() / expected.norm()
        milliseconds = median_milliseconds(functools.partial(runner, **inputs), device)
        print(
            f"{name:8}  {tokenizer.decode(token).strip():12}  {chance:6.1%}  {milliseconds:7.2f}  {error:.1e}"
        )


if __name__ == "__main__":
    main()
