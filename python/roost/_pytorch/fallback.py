"""Runs an engine's PyTorch segments, on tensors that are lent from the engine's own memory."""

from __future__ import annotations

import contextlib
import functools
import re
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch.utils import _pytree as pytree

from roost.errors import Error, InputError

Call: TypeAlias = tuple[str, dict[str, Any], list[torch.Tensor | None]]
"""An operator, its arguments by name, and where each result goes if anything reads it."""


@dataclass(frozen=True)
class _Element:
    """A number that an earlier call of the same segment may have yet to compute."""

    tensor: torch.Tensor


def read_as(tensor: torch.Tensor, form: str) -> Any:
    """See CallOperand in roost/operators.h."""
    return _Element(tensor) if form == "number" else tensor.view(getattr(torch, form)).squeeze(-1)


def run_segment(device_name: str, stream: int, calls: list[Call]) -> None:
    device = torch.device(device_name)
    with _queue(device, stream), torch.no_grad(), torch._C._DisableAutocast():
        for index in range(len(calls)):
            try:
                invoke(device, *calls[index])
            except BaseException as error:
                # A traceback may outlive the engine, so it must not keep tensors over the engine's memory.
                name = calls[index][0]
                calls.clear()
                traceback.clear_frames(error.__traceback__)
                if not isinstance(error, Exception):
                    raise
                is_stray = isinstance(error, IndexError) or re.search(
                    "index.*out of (bounds|range)", str(error)
                )
                kind = InputError if is_stray else Error
                raise kind(f"{name} failed in PyTorch on {device}: {error}") from error


def invoke(
    device: torch.device, name: str, arguments: dict[str, Any], destinations: list[torch.Tensor | None]
) -> None:
    namespace, packet, overload = name.split(".")
    operator = getattr(getattr(getattr(torch.ops, namespace), packet), overload)
    schema = _schema_of(operator)
    for key, value in arguments.items():
        arguments[key] = _decoded(value, schema.decoders.get(key, str))
    arguments.update(dict.fromkeys(schema.devices, device))
    if arguments.get("pin_memory") and name.startswith("aten."):
        arguments["pin_memory"] = False
    # The operand may be a weight, the caller's input, or a value that others read.
    written = {
        key: pytree.tree_map_only(torch.Tensor, torch.clone, arguments.get(key)) for key in schema.written
    }
    returned = operator(**arguments | written)

    values = list(returned) if isinstance(returned, list | tuple) else [returned]
    results = [value for value in values if isinstance(value, torch.Tensor)]
    if len(results) < len(destinations) and not schema.returns_operand:
        results += [value for value in written.values() if value is not None]
    if len(results) != len(destinations):
        raise Error(f"expected {len(destinations)} results, as when it was traced, found {len(results)}")
    for result, destination in zip(results, destinations, strict=True):
        if destination is None:
            continue
        if result.dtype != destination.dtype or result.shape != destination.shape:
            raise Error(
                f"expected {_describe(destination)}, as when it was traced, found {_describe(result)}"
            )
        destination.copy_(result)


@dataclass(frozen=True)
class _Schema:
    decoders: dict[str, Callable[[str], Any]]
    """For the arguments that an engine holds as text."""
    devices: list[str]
    written: list[str]
    returns_operand: bool


@functools.lru_cache(maxsize=1024)
def _schema_of(operator: Any) -> _Schema:
    schema = operator._schema
    types = {argument.name: str(argument.real_type) for argument in schema.arguments}
    decoders: dict[str, Callable[[str], Any]] = {}
    for name, kind in types.items():
        if re.search("ScalarType|Layout|MemoryFormat", kind):
            decoders[name] = functools.partial(getattr, torch)
        elif re.search("number|complex|Tensor", kind):
            decoders[name] = complex
    return _Schema(
        decoders,
        [name for name, kind in types.items() if kind in ("Device", "Optional[Device]")],
        [a.name for a in schema.arguments if a.alias_info and a.alias_info.is_write],
        any(result.alias_info for result in schema.returns),
    )


def _decoded(value: Any, from_text: Callable[[str], Any]) -> Any:
    if isinstance(value, list):
        return [_decoded(element, from_text) for element in value]
    if isinstance(value, _Element):
        return value.tensor.item()
    return from_text(value) if isinstance(value, str) else value


def _describe(tensor: torch.Tensor) -> str:
    return f"{str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)}"


@contextlib.contextmanager
def _queue(device: torch.device, handle: int) -> Iterator[None]:
    """Makes the call's device and stream the current ones, and then restores the thread's own."""
    if device.type == "cpu":
        yield
        return
    with torch.cuda.device(device):
        if torch.cuda.current_stream(device).cuda_stream == handle:
            yield
            return
        stream = torch.cuda.ExternalStream(handle, device) if handle else torch.cuda.default_stream(device)
        with torch.cuda.stream(stream):
            yield
