"""What to measure. This module does not import PyTorch, so that the parent process starts at once."""

import re
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Family:
    """A Transformers model class, and how its configuration differs from the default."""

    model_class: str
    config: dict[str, Any] = field(default_factory=dict)
    takes_images: bool = False
    """A workload's length is then the side of a square image."""


def _bert(layers: int, width: int, heads: int) -> Family:
    sizes = {"num_hidden_layers": layers, "hidden_size": width, "num_attention_heads": heads}
    return Family("BertModel", {**sizes, "intermediate_size": 4 * width})


FAMILIES = {
    "bert": _bert(layers=12, width=768, heads=12),
    "bert-large": _bert(layers=24, width=1024, heads=16),
    "minilm": _bert(layers=6, width=384, heads=12),
    "distilbert": Family("DistilBertModel"),
    "gpt2": Family("GPT2LMHeadModel", {"use_cache": False}),
    "resnet50": Family("ResNetForImageClassification", {"num_labels": 1000}, takes_images=True),
    "resnet18": Family(
        "ResNetForImageClassification",
        {"num_labels": 1000, "layer_type": "basic", "depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512]},
        takes_images=True,
    ),
    "mobilenet-v2": Family(
        "MobileNetV2ForImageClassification", {"num_labels": 1000, "tf_padding": False}, takes_images=True
    ),
    "vit": Family("ViTModel", takes_images=True),
}
PRECISIONS = ("fp32", "tf32", "fp16", "bf16")
SWITCHES = {
    "half": "give Roost a model cast to the precision, in place of a float32 model and precision=",
    "mask": "pass a padding mask",
    "dynamic": "compile Roost for a range of batch sizes and lengths",
    "unbounded": "with dynamic and an ONNX file, give Roost no ranges, as a session does not",
    "fallback": "have Roost run the embeddings in PyTorch",
    "onnx": "give Roost the file that torch.onnx.export writes",
    "onnx-legacy": "the same, from the TorchScript exporter (dynamo=False)",
}


def field_of(switch: str) -> str:
    return switch.replace("-", "_")


@dataclass(frozen=True)
class Workload:
    family: str
    batch: int
    length: int
    precision: str
    half: bool = False
    mask: bool = False
    dynamic: bool = False
    unbounded: bool = False
    fallback: bool = False
    onnx: bool = False
    onnx_legacy: bool = False

    @property
    def from_onnx(self) -> bool:
        return self.onnx or self.onnx_legacy

    @property
    def name(self) -> str:
        switches = [switch for switch in SWITCHES if getattr(self, field_of(switch))]
        return ":".join([f"{self.family}-{self.batch}x{self.length}", self.precision, *switches])


def parse_workload(text: str, default_options: list[str]) -> Workload:
    """Reads FAMILY[-BATCHxLENGTH][:OPTION...]. The last precision given wins."""
    head, *own_options = text.split(":")
    match = re.fullmatch(r"(.+?)(?:-([1-9]\d*)x([1-9]\d*))?", head)
    if match is None or match[1] not in FAMILIES:
        raise ValueError(f"workload {text!r}: expected one of {', '.join(FAMILIES)}, as in bert-1x128")
    options = [*default_options, *own_options]
    known = [*PRECISIONS, *SWITCHES]
    if unknown := [option for option in options if option not in known]:
        raise ValueError(
            f"workload {text!r}: expected options among {', '.join(known)}, found {unknown[0]!r}"
        )
    precision = [option for option in options if option in PRECISIONS][-1]
    if "half" in options and precision not in ("fp16", "bf16"):
        raise ValueError(f"workload {text!r}: a half model needs fp16 or bf16, found {precision}")
    switches = {field_of(switch): switch in options for switch in SWITCHES}
    length = int(match[3] or (224 if FAMILIES[match[1]].takes_images else 128))
    return Workload(match[1], int(match[2] or 1), length, precision, **switches)


@dataclass(frozen=True)
class Settings:
    """What all the workloads of a run share."""

    device: str
    peers: tuple[str, ...]
    threads: int
    rounds: int
    warm_compile: bool
    kernels: bool

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"
