"""The back end of `torch.compile(model, backend="roost")`."""

from __future__ import annotations

import inspect
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch.utils.weak import WeakIdKeyDictionary

from roost._compile import compile
from roost._pytorch.weights import stamp_of
from roost.dynamo._engines import Engines
from roost.dynamo._graph import SplitGraph
from roost.errors import FallbackWarning, InputError, UnsupportedError

__all__ = ["backend"]

_OPTIONS = {name for name, p in inspect.signature(compile).parameters.items() if p.kind == p.KEYWORD_ONLY} - {
    "weights",
    "arch",
    "dryrun",
} | {"freeze_weights"}


def backend(
    graph: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """`options` are those of `roost.compile`, and `freeze_weights`. Every `mode` gives the same engines."""
    chosen = dict(options or {})
    if unknown := sorted(set(chosen) - _OPTIONS):
        raise InputError(
            f"options must be among {', '.join(sorted(_OPTIONS))}, but found {', '.join(unknown)}"
        )
    return _CompiledGraph(graph, example_inputs, chosen).__call__


class _CompiledGraph:
    """Compiles at the first call, since export cannot run while Dynamo is tracing."""

    def __init__(self, graph: fx.GraphModule, examples: Sequence[Any], options: dict[str, Any]) -> None:
        self._graph, self._options = graph, options
        freezes = options.pop("freeze_weights", False)
        self._frozen = [i for i, e in enumerate(examples) if freezes and isinstance(e, torch.nn.Parameter)]
        self._by_first_weight = WeakIdKeyDictionary()
        self._lock = threading.Lock()
        self._refusal: str | None = None
        self._has_warned = False
        try:
            self._split = SplitGraph(graph, examples)
            self._live = Engines(self._split, options, {})
        except UnsupportedError as error:
            self._refusal = str(error)

    def __call__(self, *arguments: Any) -> Any:
        if self._refusal is not None:
            return self._run_in_pytorch(self._refusal, arguments)
        operands = self._split.operands(arguments)
        try:
            self._split.check_overlap(operands)
            results = self._engines_for(arguments).run(self._split.in_memory_order(operands))
        except UnsupportedError as error:
            return self._run_in_pytorch(str(error), arguments)
        return self._split.finish(*operands, *results)

    def _engines_for(self, arguments: Sequence[Any]) -> Engines:
        """Dynamo uses one graph for every instance of a module, so frozen weights are told apart here."""
        if not self._frozen:
            return self._live
        weights = [arguments[i] for i in self._frozen]
        stamp = list(map(stamp_of, weights))
        with self._lock:
            known_stamp, engines = self._by_first_weight.get(weights[0], (None, None))
            if stamp != known_stamp:
                ordered = self._split.in_memory_order(self._split.operands(arguments))
                frozen = {i: ordered[i].detach() for i in self._frozen}
                if engines is None or not engines.refit(frozen):
                    engines = Engines(self._split, self._options, frozen)
                self._by_first_weight[weights[0]] = (stamp, engines)
        assert isinstance(engines, Engines)
        return engines

    def _run_in_pytorch(self, reason: str, arguments: Sequence[Any]) -> Any:
        if self._options.get("require_full_compilation"):
            raise UnsupportedError(f"require_full_compilation is set, but a graph needs PyTorch: {reason}")
        if not self._has_warned:
            warnings.warn(f"a graph runs in PyTorch, not in Roost: {reason}", FallbackWarning, stacklevel=2)
            self._has_warned = True
        return self._graph(*arguments)
