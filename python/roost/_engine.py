from __future__ import annotations

import numbers
import operator
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import IO, Any

from roost import _core
from roost._device import Device
from roost._report import Report, report_from
from roost._weights import RefitResult, Weights, tensors_or_path
from roost.errors import InputError, WeightError


@dataclass(frozen=True)
class TensorInfo:
    shape: tuple[int | str, ...] | None
    """A size that varies is text, such as "batch" or "2*seq". None if only a call tells the rank."""
    dtype: str
    device: Device
    container: str = "tensor"
    """Or "sequence", "optional tensor" or "optional sequence"."""


class Engine(_core.Engine):
    """A compiled model, made by `roost.compile`. Call it as the model was called, from any number of threads.

    It takes PyTorch, NumPy and other DLPack tensors, with any strides and on any device. If any is PyTorch's
    the outputs are too, on the engine's device and ordered on the current stream. Otherwise they are NumPy's.
    """

    _description: dict[str, Any] | None = None
    """How it is called, where its signature and structure were read from that and cannot be written back."""
    _loaded_classes: list[type] | None = None
    """What `load` was given, if that made the engine."""

    def run(self, inputs: Mapping[str, Any], outputs: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Runs on tensors by name and returns every output by name. `outputs` may supply their buffers."""
        return self._run(_by_name("inputs", inputs), _by_name("outputs", {} if outputs is None else outputs))

    def synchronize(self) -> None:
        """Waits for this thread's calls and raises any fault that they met on the device."""
        self._synchronize()

    def seed(self, seed: int) -> None:
        """Starts the random operators afresh: the same seed and the same calls give the same values."""
        self.random_state = (seed, 0)

    @property
    def random_state(self) -> tuple[int, int]:
        """The seed, and the count of draws since. Assign one to replay the calls that followed it."""
        return self._random_state()

    @random_state.setter
    def random_state(self, state: tuple[int, int]) -> None:
        try:
            seed, draws = (operator.index(word) % 2**64 for word in state)
        except (TypeError, ValueError):
            raise InputError(f"expected an integer seed and count of draws, found {state!r}") from None
        self._set_random_state(seed, draws)

    def refit(
        self, weights: Weights, strict: bool = True, key: str | None = None, prefix: str | None = None
    ) -> RefitResult:
        """Replaces weights, all or none, while other threads go on calling. It compiles nothing.

        Args:
            weights: A mapping of names to tensors, a module, or the path of a checkpoint or of an ONNX file
                with the same graph. Tensors may have any strides and float type, and be on any device. They
                may be changed or freed afterwards.
            strict: False allows missing names, but never unknown ones.
            key: The dictionary to take from a training checkpoint. A file needs it only if several fit.
            prefix: Only the names that start with it are used, without it. If none does, it is put before
                each. A prefix that all the names share, such as "module.", is recognised without it.
        """
        for name, text in (("key", key), ("prefix", prefix)):
            if not isinstance(text, str | None):
                raise InputError(f"{name} must be a string, but it is {text!r}")
        given = tensors_or_path(weights, "weights", key)
        return RefitResult(
            *self._refit(given, bool(strict), prefix, key if isinstance(given, bytes) else None)
        )

    def set_adapter(self, lora: Weights | None, scale: float = 1.0) -> None:
        """Merges a LoRA adapter into the base weights, in place of any earlier one. None restores them.

        Args:
            lora: The folder that PEFT saved, or a mapping of its names to tensors.
            scale: Multiplies the adapter's change. A folder's `lora_alpha` over the rank applies as well. A
                mapping does not tell that ratio, so it belongs in `scale`.
        """
        if not isinstance(scale, numbers.Real):
            raise InputError(f"scale must be a number, but it is {scale!r}")
        if not isinstance(lora, Mapping | str | os.PathLike | None):
            raise WeightError(f"lora must be a folder, a mapping or None, but it is a {type(lora).__name__}")
        self._set_adapter({} if lora is None else tensors_or_path(lora, "lora"), float(scale))

    def save(self, path: str | os.PathLike[str] | IO[bytes], weights: bool = True) -> None:
        """Writes a file for `roost.load`, with or without the weights. It is atomic."""
        from roost import _files

        _files.save(self, path, weights)

    def __reduce__(self) -> tuple[Any, ...]:
        from roost import _files

        return _files.reduce(self)

    def __deepcopy__(self, memo: object) -> Engine:
        from roost import _files

        return _files.deep_copy(self)

    def __copy__(self) -> Engine:
        """It shares the weights, so a refit of either changes both."""
        copy = Engine(self._compiled(), *self._interface())
        vars(copy).update(vars(self))
        return copy

    @property
    def libraries(self) -> list[str]:
        """What it needs at run time beside Roost and the device's driver, such as "cublasLt" or "pytorch"."""
        return self._compiled().libraries()

    @property
    def device(self) -> Device:
        return Device(self._device())

    @property
    def inputs(self) -> dict[str, TensorInfo]:
        return _described(self._inputs())

    @property
    def outputs(self) -> dict[str, TensorInfo]:
        return _described(self._outputs())

    @property
    def weights(self) -> dict[str, TensorInfo]:
        """By their `state_dict` names. Tied weights appear once, under the first."""
        return _described(self._weights())

    @property
    def report(self) -> Report:
        return report_from(self._report())

    def __repr__(self) -> str:
        return f"<roost.Engine on {self.device}: ({', '.join(self.inputs)}) -> ({', '.join(self.outputs)})>"


def _by_name(argument: str, tensors: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(tensors, Mapping):
        raise InputError(f"{argument} must map names to tensors, but it is a {type(tensors).__name__}")
    return dict(tensors)


def _described(rows: Iterable[tuple[str, list[int | str] | None, str, str, str]]) -> dict[str, TensorInfo]:
    return {
        name: TensorInfo(None if shape is None else tuple(shape), dtype, Device(device), container)
        for name, shape, dtype, device, container in rows
    }
