from __future__ import annotations

import copy
import warnings
from collections.abc import Mapping
from typing import Any

import torch
from torch.utils import _pytree as pytree

from roost.errors import InputError
from roost.torch_tensorrt import _compile


def compile(
    exported_program: torch.export.ExportedProgram, inputs: Any = None, **options: Any
) -> torch.nn.Module:
    """Takes the options of `torch_tensorrt.compile`. Without inputs, the program's own shapes apply."""
    return _compile.compile(exported_program, "dynamo", inputs, **options)


def refit_module_weights(
    compiled_module: torch.nn.Module,
    new_weight_module: torch.export.ExportedProgram | torch.nn.Module,
    arg_inputs: Any = None,
    kwarg_inputs: Mapping[str, Any] | None = None,
    verify_output: bool = False,
    use_weight_map_cache: bool = True,
    in_place: bool = False,
) -> torch.nn.Module:
    """Gives a compiled module with the new module's weights, and the old ones where that has none.

    The inputs serve only `verify_output`, which warns if the two modules disagree. Weights are always found
    by name, so `use_weight_map_cache` changes nothing.
    """
    if not isinstance(compiled_module, _compile.CompiledModule):
        raise InputError(f"expected a module that compile gave, but found a {type(compiled_module).__name__}")
    if verify_output and arg_inputs is None and kwarg_inputs is None:
        raise InputError("verify_output needs arg_inputs or kwarg_inputs to call the modules with")
    result = compiled_module if in_place else copy.deepcopy(compiled_module)
    result.engine.refit(new_weight_module, strict=False)
    if verify_output:
        args = (arg_inputs,) if isinstance(arg_inputs, torch.Tensor) else tuple(arg_inputs or ())
        _verify(result, _compile._as_module(new_weight_module), args, dict(kwarg_inputs or {}))
    return result


@torch.no_grad()
def _verify(compiled: torch.nn.Module, model: torch.nn.Module, args: Any, kwargs: dict[str, Any]) -> None:
    outputs = (pytree.tree_leaves(module(*args, **kwargs)) for module in (compiled, model))
    tensors = ([t.cpu().double() for t in leaves if isinstance(t, torch.Tensor)] for leaves in outputs)
    for found, expected in zip(*tensors, strict=False):
        # Loose enough for bfloat16.
        if not (found - expected).norm() <= 0.05 * expected.norm():
            warnings.warn("the refitted module's outputs differ from the new module's", stacklevel=4)
            return
