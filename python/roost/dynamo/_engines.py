"""The engines for one of Dynamo's graphs: as few as its changing shapes allow."""

from __future__ import annotations

import contextlib
import logging
import threading
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from roost._compile import compile
from roost._engine import Engine
from roost._input import Input
from roost._program import Range
from roost._pytorch.arguments import TensorArgument
from roost._pytorch.coverage import RangeError
from roost._pytorch.operations import expression_of
from roost._pytorch.sizes import flat_pairs
from roost._pytorch.tracer import WithKnownStrides
from roost.dynamo._graph import SplitGraph, example_of
from roost.errors import FormatError, InputError, UnsupportedError, WeightError

_log = logging.getLogger("roost")

_MOST_ENGINES = 16
_MOST_SHAPES = 4096
# Dynamo's ranges have no end, and an engine's do: this far beyond the first size seen.
_HEADROOM = 64


@dataclass(frozen=True)
class _Size:
    """An integer operand that is the size of an axis of another operand."""

    operand: int
    axis: int


@dataclass(frozen=True)
class _FixedFloat:
    """Dynamo passes a float as a tensor, which the graph reads with `item`."""

    value: float

    def item(self) -> float:
        return self.value


class Engines:
    """`frozen` has the operands that become weights, by position. All other tensors are inputs."""

    def __init__(
        self, graph: SplitGraph, options: dict[str, Any], frozen: Mapping[int, torch.Tensor]
    ) -> None:
        self._graph, self._frozen = graph, frozen
        self._options: dict[str, Any] = options | {"device": options.get("device") or graph.accelerator}
        self._examples = examples = [example_of(node) for node in graph.sources]
        self._floats = [
            i
            for i, node in enumerate(graph.sources)
            if getattr(node.meta.get("grapharg"), "pass_arg_as_tensor", False)
            and all(user.target == "item" for user in node.users)
        ]
        self._tensors = [
            i
            for i, e in enumerate(examples)
            if isinstance(e, torch.Tensor) and i not in (*frozen, *self._floats)
        ]
        axes = {
            expression_of(size): _Size(i, axis)
            for i in self._tensors
            for axis, size in enumerate(graph.traced_shape(i))
            if isinstance(size, torch.SymInt)
        }
        self._varying = sorted({size.operand for size in axes.values()})
        numbers = [i for i, e in enumerate(examples) if isinstance(e, torch.SymInt | int)]
        self._sizes = {i: axes[size] for i in numbers if (size := expression_of(examples[i])) in axes}
        self._integers = [i for i in numbers if i not in self._sizes and graph.sources[i].users]

        self._lock = threading.Lock()
        self._engines: list[tuple[Hashable, Engine]] = []
        self._by_shapes: dict[Hashable, Engine | str] = {}
        self._refusal: str | None = None

    def run(self, operands: Sequence[Any]) -> Sequence[Any]:
        """Raises UnsupportedError, before anything is written, if no engine can serve the call."""
        inputs = [operands[i] for i in self._tensors]
        inputs += [_carrier(operands[i], self._graph.accelerator) for i in self._integers]
        floats = tuple(operands[i].item().hex() for i in self._floats)
        shapes = (floats, *(operands[i].shape for i in self._varying), *(operands[i] for i in self._integers))
        known = self._by_shapes.get(shapes, self._refusal)
        if isinstance(known, str):
            raise UnsupportedError(known)
        if known is not None:
            return _call(known, inputs)
        with self._lock:
            if len(self._by_shapes) >= _MOST_SHAPES:
                self._by_shapes.clear()
            try:
                self._by_shapes[shapes], results = self._run_at_new_shapes(operands, inputs, floats)
            except UnsupportedError as error:
                self._by_shapes[shapes] = str(error)
                self._refusal = None if self._engines else str(error)
                raise
        return results

    def refit(self, frozen: Mapping[int, torch.Tensor]) -> bool:
        """False if the engines cannot take the weights, as when two that were tied have parted."""
        with self._lock:
            try:
                for _, engine in self._engines:
                    engine.refit({self._graph.sources[i].name: weight for i, weight in frozen.items()})
            except WeightError:
                return False
            self._frozen = frozen
        return True

    def _run_at_new_shapes(
        self, operands: Sequence[Any], inputs: list[torch.Tensor], floats: Hashable
    ) -> tuple[Engine, Sequence[Any]]:
        fixed = (floats, *(max(-2, min(operands[i], 2)) for i in self._integers))
        for key, engine in self._engines:
            if key == fixed:
                # An earlier call's fault must not pass for a refusal of these shapes.
                engine.synchronize()
                with contextlib.suppress(InputError):
                    return engine, _call(engine, inputs)
        if len(self._engines) >= _MOST_ENGINES:
            raise UnsupportedError(f"its sizes and numbers have needed {_MOST_ENGINES} engines already")
        engine = self._compile(operands, inputs)
        _log.info("compiled a graph of torch.compile:\n%s", engine.report)
        self._engines.append((fixed, engine))
        return engine, _call(engine, inputs)

    def _compile(self, operands: Sequence[Any], inputs: list[torch.Tensor]) -> Engine:
        """For a range of shapes if the graph allows one, else for these."""
        model = self._as_module(operands)
        if self._varying or self._integers:
            try:
                return self._build_for_ranges(model, inputs)
            except (FormatError, InputError, UnsupportedError) as error:
                _log.info("a graph of torch.compile needs an engine for each shape: %s", error)
        try:
            return self._build(model, inputs)
        except (FormatError, InputError) as error:
            # If the options are at fault, this raises too.
            self._build(torch.nn.Identity(), [torch.zeros(1)])
            raise UnsupportedError(str(error)) from error

    def _build_for_ranges(self, model: torch.nn.Module, inputs: list[torch.Tensor]) -> Engine:
        shapes = [self._graph.traced_shape(i) for i in self._tensors]
        shapes += [[0, self._examples[i]] for i in self._integers]
        ranges = {
            str(traced): _range_around(size, traced)
            for size, traced in flat_pairs([tensor.shape for tensor in inputs], shapes)
            if size > 1 and isinstance(traced, torch.SymInt)
        }
        while True:
            try:
                return self._build(
                    model, [_described(*pair, ranges) for pair in zip(inputs, shapes, strict=True)]
                )
            except RangeError as error:
                # Dynamo does not know that a table of positions ends.
                narrowed = {
                    name: _without(bounds, error.part.get(name, bounds)) for name, bounds in ranges.items()
                }
                if narrowed == ranges:
                    raise
                ranges = narrowed

    def _build(self, model: torch.nn.Module, inputs: list[Any]) -> Engine:
        engine: Engine = compile(model, inputs, **self._options)
        return engine

    def _as_module(self, operands: Sequence[Any]) -> torch.nn.Module:
        module = WithKnownStrides()
        names = {i: self._graph.sources[i].name for i in self._frozen}
        for i, weight in self._frozen.items():
            module.register_buffer(names[i], weight)
        fixed: list[Any] = [None if isinstance(operand, torch.Tensor) else operand for operand in operands]
        for i in self._floats:
            fixed[i] = _FixedFloat(operands[i].item())

        def forward(*inputs: torch.Tensor) -> Any:
            values = list(fixed)
            for i, tensor in zip((*self._tensors, *self._integers), inputs, strict=True):
                values[i] = tensor if fixed[i] is None else tensor.shape[1] * (-1 if fixed[i] < 0 else 1)
            for i, name in names.items():
                values[i] = module.get_buffer(name)
            for i, size in self._sizes.items():
                values[i] = values[size.operand].shape[size.axis]
            return self._graph.core(*values)

        vars(module)["forward"] = forward
        return module


def _call(engine: Engine, inputs: list[torch.Tensor]) -> Sequence[Any]:
    # Code under torch.compile expects torch.manual_seed to decide its random numbers.
    if engine._is_random() and not (torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()):
        engine.seed(int(torch.randint(2**62, (), device="cpu")))
    return engine(*inputs)  # type: ignore[no-any-return]


def _carrier(integer: int, accelerator: torch.device | None) -> torch.Tensor:
    """An integer that is no tensor's size reaches an engine as the size of an empty one."""
    return torch.empty((0, abs(integer)), device=accelerator or "cpu")


def _range_around(size: int, traced: torch.SymInt) -> Range:
    bounds, wanted = traced.node.shape_env.bound_sympy(traced.node.expr), Range(2, size, size * _HEADROOM)
    if not bounds.lower <= size <= bounds.upper:
        return wanted
    return wanted.within(int(max(wanted.min, bounds.lower)), int(min(wanted.max, bounds.upper)))


def _without(bounds: Range, part: Range) -> Range:
    """Stops short of `part`, unless the optimum lies in it."""
    if part.min > bounds.opt:
        return bounds.within(bounds.min, part.min - 1)
    return bounds.within(part.max + 1, bounds.max) if part.max < bounds.opt else bounds


def _described(tensor: torch.Tensor, traced_shape: Sequence[Any], ranges: dict[str, Range]) -> TensorArgument:
    names = [str(traced) if str(traced) in ranges else None for traced in traced_shape]
    axes = [
        ranges[name] if name else Range(size, size, size)
        for name, size in zip(names, tensor.shape, strict=True)
    ]
    lows, highs = [axis.min for axis in axes], [axis.max for axis in axes]
    spec = Input(min_shape=lows, opt_shape=tensor.shape, max_shape=highs, dtype=tensor.dtype, dims=names)
    return TensorArgument("", spec, tensor.device)
