"""Files as PyTorch's two ONNX exporters write them."""

import warnings

import torch

EXPORTERS = ["dynamo", "torchscript"]


def export(module, examples, path, exporter, axes):
    """`examples` are named as the module's arguments. `axes` names the sizes that vary in each of them."""
    if exporter == "dynamo":
        sizes = {axis: torch.export.Dim(name, max=64) for axis, name in axes.items()}
        settings = {"dynamo": True, "dynamic_shapes": [sizes] * len(examples), "verbose": False}
    else:
        settings = {"dynamo": False, "dynamic_axes": dict.fromkeys(examples, axes), "opset_version": 17}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(), tuple(examples.values()), path, input_names=list(examples), **settings
        )
    return path
