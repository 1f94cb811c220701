"""Replaces the rules by which a PyTorch trace gives results other types than a real run does.

It steps through a recurrent layer, which fixes the sequence's length and gives an LSTM's final states an
extra axis. It gives the positions and counts of `unique` and `bincount` their operand's dtype. And it bounds
the length of `masked_select` before broadcasting.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._subclasses.fake_impls import op_implementations_dict
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from roost._program import Operation
from roost._pytorch.weights import has_values

aten = torch.ops.aten
_LAYERS = [aten.lstm.input, aten.gru.input, aten.rnn_tanh.input, aten.rnn_relu.input]
_UNIQUES = [aten._unique2.default, aten.unique_dim.default, aten.unique_consecutive.default]
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


def _recurrent(steps: Callable[..., Any], x: torch.Tensor, initial: Any, *others: Any) -> Any:
    if has_values(x) or get_proxy_mode() is not None:
        return steps(x, initial, *others)
    *_, is_bidirectional, is_batch_first = others
    states = initial if isinstance(initial, list | tuple) else [initial]
    width = states[0].shape[2] * (2 if is_bidirectional else 1)
    time_axis = int(is_batch_first)
    outputs = x.new_empty(x.shape[time_axis], x.shape[1 - time_axis], width).transpose(0, time_axis)
    return outputs, *(x.new_empty(state.shape) for state in states)


def _unique(rule: Callable[..., Any], mode: Any, op: Any, x: Any, *others: Any) -> Any:
    if op is aten.unique_consecutive.default and len(others) == 3 and others[2] is not None:
        # Its rule takes no axis that counts from the end.
        others = (*others[:2], others[2] % max(x.dim(), 1))
    values, *integers = rule(mode, op, x, *others)
    return values, *(part.long() for part in integers)


def _bincount(rule: Callable[..., Any], mode: Any, op: Any, x: Any, weights: Any = None, *others: Any) -> Any:
    counts = rule(mode, op, x, weights, *others)
    if weights is None:
        return counts.long()
    return counts.to(torch.float32 if weights.dtype == torch.float32 else torch.float64)


def _masked_select(rule: Callable[..., Any], mode: Any, op: Any, x: Any, mask: Any) -> Any:
    return rule(mode, op, *torch.broadcast_tensors(x, mask))


@contextlib.contextmanager
def corrected_shape_rules() -> Iterator[None]:
    def install(op: Any, table: dict[Any, Any], key: Any, rule: Callable[..., Any]) -> None:
        table[key] = rule
        op._dispatch_cache.clear()

    corrections: list[tuple[Any, dict[Any, Any], Any, Callable[..., Any]]] = [
        *((op, op.py_kernels, _COMPOSITE, _recurrent) for op in _LAYERS),
        *((op, decomposition_table, op, _recurrent) for op in _LAYERS),
        *((op, op_implementations_dict, op, _unique) for op in _UNIQUES),
        (aten.bincount.default, op_implementations_dict, aten.bincount.default, _bincount),
        (aten.masked_select.default, op_implementations_dict, aten.masked_select.default, _masked_select),
    ]
    with contextlib.ExitStack() as restore:
        for op, table, key, correction in corrections:
            restore.callback(install, op, table, key, table[key])
            install(op, table, key, functools.wraps(table[key])(functools.partial(correction, table[key])))
        yield


def may_be_mistraced(operation: Operation) -> bool:
    """Whether a trace under PyTorch's own rules may have gone wrong there, and so has to be made again."""
    results = [result.tensor for result in operation.results if result.tensor]
    if operation.target == str(aten.lstm.input):
        return any(len(result.shape) == 4 for result in results)
    if operation.target in map(str, _UNIQUES):
        return any(result.dtype != "int64" for result in results[1:])
    return operation.target == str(aten.bincount.default)
