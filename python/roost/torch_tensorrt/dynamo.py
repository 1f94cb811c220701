from __future__ import annotations

from typing import Any

import torch

from roost.torch_tensorrt import _compile


def compile(
    exported_program: torch.export.ExportedProgram, inputs: Any = None, **options: Any
) -> torch.nn.Module:
    """Takes the options of `torch_tensorrt.compile`. Without inputs, the program's own shapes apply."""
    return _compile.compile(exported_program, "dynamo", inputs, **options)
