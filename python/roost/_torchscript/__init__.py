"""Makes TorchScript look like the Python module that it came from, so that it is traced as any other."""

from __future__ import annotations

import inspect
import keyword
import os
import re
import warnings
import zipfile
from typing import Any

import torch

from roost._pytorch.arguments import unique_name
from roost._torchscript.interpreter import Interpreter
from roost._torchscript.mirror import Mirror
from roost.errors import FormatError, UnsupportedError


def load(path: str | os.PathLike[str]) -> torch.jit.ScriptModule:
    """Onto the host, since the GPU that the file was saved from need not be here."""
    name = os.fspath(path)
    expected = f"'{name}' must be a TorchScript file from torch.jit.save"
    try:
        with zipfile.ZipFile(name) as archive:
            entries = {entry.partition("/")[2] for entry in archive.namelist()}
    except OSError as error:
        raise FormatError(f"{expected}, but it cannot be read: {error.strerror}") from error
    except zipfile.BadZipFile as error:
        raise FormatError(f"{expected}, but it is not a complete zip archive") from error
    if "constants.pkl" not in entries:
        found = "a checkpoint from torch.save, which has no graph" if "data.pkl" in entries else "another zip"
        raise FormatError(f"{expected}, but it is {found}")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            module: torch.jit.ScriptModule = torch.jit.load(name, map_location="cpu")
    except (RuntimeError, ValueError, IndexError) as error:
        raise FormatError(f"PyTorch cannot load the TorchScript file '{name}': {error}") from error
    return module


def as_module(script: Any) -> torch.nn.Module:
    """Takes a ScriptModule, whose tensors the result shares under the same names, or a ScriptFunction."""
    is_module = isinstance(script, torch.jit.ScriptModule)
    if is_module and not script._c._has_method("forward"):
        raise UnsupportedError("a TorchScript module needs a forward method, but this one has none")
    if is_module and (script._forward_hooks or script._forward_pre_hooks):
        raise UnsupportedError("the TorchScript module has forward hooks of its own; remove them first")
    function = script._c._get_method("forward") if is_module else script
    module = Mirror(script) if is_module else torch.nn.Module()
    signature = _signature(function.schema.arguments[is_module:])
    graph = function.inlined_graph

    def forward(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return Interpreter(graph, module).run([module] * is_module + list(bound.arguments.values()))

    vars(forward)["__signature__"] = signature
    vars(module)["forward"] = forward
    return module


def _signature(arguments: list[Any]) -> inspect.Signature:
    parameters: list[inspect.Parameter] = []
    for argument in arguments:
        name = re.sub(r"\W|^(?=\d)", "_", argument.name)
        parameters.append(
            inspect.Parameter(
                unique_name(name, [*keyword.kwlist, *(parameter.name for parameter in parameters)]),
                inspect.Parameter.KEYWORD_ONLY
                if argument.kwarg_only
                else inspect.Parameter.POSITIONAL_OR_KEYWORD,
                default=argument.default_value if argument.has_default_value() else inspect.Parameter.empty,
            )
        )
    return inspect.Signature(parameters)
