"""Makes sure that one graph is right over the whole of the declared ranges.

A trace speaks only for the sizes at which the model takes the same branches. Each part of the ranges that it
leaves open is traced in turn, and must lower to the same nodes.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import sympy
from torch.utils._sympy.functions import Mod, PythonMod

from roost import _core
from roost._program import Range, Symbol
from roost._pytorch.export import Trace
from roost._pytorch.sizes import Axis, Ranges, Sizes, axes_of, common_range, flat_pairs
from roost._pytorch.tracer import Example, ModuleExport, Tracer
from roost.errors import FormatError, InputError, UnsupportedError

_MOST_TRACES = 32


class RangeError(InputError):
    """The model fails in `part` of the declared ranges."""

    def __init__(self, message: str, part: Ranges | None = None) -> None:
        super().__init__(message)
        self.part = part or {}


def trace_over_ranges(tracer: Tracer) -> Trace:
    axes = [axes_of(tensor) for tensor in tracer.arguments.tensors]
    every_axis = [axis for shape in axes for axis in shape]
    declared = {a.label: common_range([b for b in every_axis if b.label == a.label]) for a in every_axis}
    for label, bounds in declared.items():
        if (bounds.min, bounds.max) == (0, 1):
            raise InputError(f"a size that varies must be able to reach 2, but {label} is {bounds}")
    examples, first = _first_trace(tracer, axes, declared)
    shapes = first.export.input_shapes
    sizes = Sizes(axes, shapes)
    traced = dict(flat_pairs(shapes, [example.shape for example in examples]))
    symbols = {s.name: Symbol(label, sizes.ranges[label], traced[s]) for s, label in sizes.labels.items()}
    trace = _describe(tracer, first, symbols, list(sizes.conditions()))
    if symbols:
        conditions = _cover(tracer, trace, shapes, sizes, first.export.guards(symbols))
        trace.program.guards.extend(map(sympy.srepr, conditions))
        _check_smallest(tracer, trace, shapes, sizes)
    if not tracer.knows_strides and any(sink.updates for sink in trace.program.sinks):
        _check_strided(tracer, trace, shapes, sizes)
    return trace


def _first_trace(
    tracer: Tracer, axes: list[list[Axis]], declared: Ranges
) -> tuple[list[Example], ModuleExport]:
    def attempt(ranges: Ranges) -> tuple[list[Example], ModuleExport, dict[str, int]]:
        examples = [_example([ranges[axis.label] for axis in shape]) for shape in axes]
        exported = tracer.trace(examples)
        sizes = flat_pairs(axes, exported.export.input_shapes)
        return (
            examples,
            exported,
            {a.label: int(size) for a, size in sizes if size.is_Integer and _is_dynamic(ranges[a.label])},
        )

    examples, exported, fixed = attempt(declared)
    if not fixed:
        return examples, exported
    # Export also fixes a size that merely happens to equal another, so a neighbouring value gets a try.
    moved = {
        label: declared[label]._replace(opt=v + 1 if v < declared[label].max else v - 1)
        for label, v in fixed.items()
    }
    with contextlib.suppress(InputError):
        examples, exported, still_fixed = attempt(declared | moved)
        if not still_fixed:
            return examples, exported
    label, value = next(iter(fixed.items()))
    raise InputError(f"{label} is declared as {declared[label]}, but the model fixes it at {value}")


def _cover(
    tracer: Tracer, trace: Trace, shapes: list[list[Any]], sizes: Sizes, guards: list[Any]
) -> list[Any]:
    """Gives the conditions that only the other traces rest on, which each call has to check."""
    conditions: list[Any] = []
    open_parts = list(_outside(sizes.ranges, _traced_ranges(trace)))
    for _ in range(_MOST_TRACES):
        if not open_parts:
            return conditions
        part = _aimed_at_multiples(open_parts.pop(), guards, sizes.labels)
        if part is None:
            continue
        try:
            other, its_guards = _trace_part(tracer, part, shapes, sizes.labels)
            covered = _traced_ranges(other)
        except (InputError, FormatError) as error:
            raise RangeError(
                f"the range goes beyond what the model allows {_where(part, sizes.ranges)}: {error}", part
            ) from error
        _check_alike(trace, other, covered, sizes.ranges)
        open_parts += _outside(part, covered)
        elsewhere = list(_tests_for_outside(covered, sizes))
        conditions += [
            sympy.Or(*elsewhere, g) for g in its_guards if g not in guards and _is_beyond_ranges(g)
        ]
    raise UnsupportedError(
        f"the model branches on its sizes in more than {_MOST_TRACES} ways; narrow the ranges"
    )


def _is_beyond_ranges(guard: Any) -> bool:
    """Whether no narrowing of one size's range can stand for it."""
    return len(guard.free_symbols) > 1 or bool(guard.has(Mod, PythonMod))


def _tests_for_outside(part: Ranges, sizes: Sizes) -> Iterator[Any]:
    for symbol, label in sizes.labels.items():
        if part[label].min > sizes.ranges[label].min:
            yield sympy.Lt(symbol, part[label].min, evaluate=False)
        if part[label].max < sizes.ranges[label].max:
            yield sympy.Gt(symbol, part[label].max, evaluate=False)


def _aimed_at_multiples(part: Ranges, guards: list[Any], labels: dict[Any, str]) -> Ranges | None:
    """Moves each optimum to a size that meets the guards on divisibility, which each call checks.

    None if no call can fall inside the part.
    """
    aimed = dict(part)
    for symbol, label in labels.items():
        periodic = [g for g in guards if g.free_symbols == {symbol} and g.has(Mod, PythonMod)]
        bounds = part[label]
        values = itertools.chain(
            range(_value_to_trace(bounds), bounds.max + 1), range(_value_to_trace(bounds), bounds.min - 1, -1)
        )
        value = next((v for v in values if all(guard.subs(symbol, v) for guard in periodic)), None)
        if value is None:
            return None
        aimed[label] = bounds._replace(opt=value)
    return aimed


def _check_smallest(tracer: Tracer, trace: Trace, shapes: list[list[Any]], sizes: Sizes) -> None:
    """A size that export took for a constant, as it does that of `x[:2]`, may leave no mark in the graph."""
    values = {label: 1 if bounds.min <= 1 else bounds.opt for label, bounds in sizes.ranges.items()}
    if 1 not in values.values():
        return
    corner = {label: Range(value, value, value) for label, value in values.items()}
    try:
        other, _ = _trace_part(tracer, corner, shapes, sizes.labels)
    except InputError:
        # Conditions that are checked on each call, such as divisibility, can rule these sizes out.
        return
    _check_alike(trace, other, corner, sizes.ranges)


def _check_strided(tracer: Tracer, trace: Trace, shapes: list[list[Any]], sizes: Sizes) -> None:
    """A write to `x.contiguous()` reaches x only if x is dense, and an engine takes inputs of any strides."""
    point = {label: Range(*[_value_to_trace(bounds)] * 3) for label, bounds in sizes.ranges.items()}
    try:
        other, _ = _trace_part(tracer, point, shapes, sizes.labels, is_dense=False)
    except InputError:
        # The model itself needs dense inputs.
        return
    if not _core.lower_alike(trace.program, other.program, point):
        raise UnsupportedError(
            "whether the model writes to its input depends on that input's strides; "
            "write to the input itself or to a clone of it"
        )


def _check_alike(trace: Trace, other: Trace, part: Ranges, whole: Ranges) -> None:
    if other.structure != trace.structure or not _core.lower_alike(trace.program, other.program, part):
        raise UnsupportedError(
            f"the model takes another path {_where(part, whole)}; "
            "leave that out of the range, or compile an engine for each part"
        )


def _trace_part(
    tracer: Tracer, part: Ranges, shapes: list[list[Any]], labels: dict[Any, str], is_dense: bool = True
) -> tuple[Trace, list[Any]]:
    """Also gives the trace's guards, in the symbols of `shapes`."""
    values = {symbol: _value_to_trace(part[label]) for symbol, label in labels.items()}
    varying = {symbol for symbol, label in labels.items() if _is_dynamic(part[label])}
    examples = [
        Example(
            [int(size.subs(values)) for size in shape],
            [i for i, size in enumerate(shape) if size.free_symbols & varying],
            is_dense,
        )
        for shape in shapes
    ]
    exported = tracer.trace(examples)
    symbols: dict[str, Symbol] = {}
    originals: dict[Any, Any] = {}
    for original, size in flat_pairs(shapes, exported.export.input_shapes):
        if original.is_Symbol:
            label, value = labels[original], values[original]
            if size.is_Symbol:
                symbols.setdefault(size.name, Symbol(label, part[label], value))
                originals.setdefault(size, original)
            if not size.is_Symbol or symbols[size.name].label != label:
                symbols[label] = Symbol(label, Range(value, value, value), value)
    guards = [guard.xreplace(originals) for guard in exported.export.guards(symbols)]
    return _describe(tracer, exported, symbols, []), guards


def _describe(
    tracer: Tracer, exported: ModuleExport, symbols: dict[str, Symbol], conditions: list[Any]
) -> Trace:
    # SymPy itself answers `size == 0`, unseen, so a trace never speaks for an empty axis.
    sizes = {size for shape in exported.export.input_shapes for size in shape if size.is_Symbol}
    not_empty = [sympy.Ge(size, 1, evaluate=False) for size in sizes]
    program = exported.export.program(
        symbols,
        conditions,
        [tensor.name for tensor in tracer.arguments.tensors],
        {name: position for position, name in enumerate(exported.output_names)},
    )
    program.guards.extend(map(sympy.srepr, not_empty))
    return Trace(program, exported.structure, exported.export.state)


def _is_dynamic(bounds: Range) -> bool:
    return bounds.min != bounds.max and bounds.max > 1


def _value_to_trace(bounds: Range) -> int:
    """Export fixes a size of 0 or 1, and one of 2 if the model takes an element off."""
    return bounds.opt if bounds.opt > 1 else min(bounds.max, 3)


def _example(bounds: Sequence[Range]) -> Example:
    return Example(
        [_value_to_trace(b) for b in bounds], [axis for axis, b in enumerate(bounds) if _is_dynamic(b)]
    )


def _traced_ranges(trace: Trace) -> Ranges:
    return {label: Range(*bounds) for label, bounds in _core.traced_ranges(trace.program).items()}


def _outside(whole: Ranges, covered: Ranges) -> Iterator[Ranges]:
    """Disjoint parts that make up what `covered` leaves of `whole`."""
    rest = dict(whole)
    for label, bounds in whole.items():
        inner = covered[label]
        for side in (bounds.within(bounds.min, inner.min - 1), bounds.within(inner.max + 1, bounds.max)):
            if side.min <= side.max:
                yield rest | {label: side}
        rest[label] = inner


def _where(part: Ranges, whole: Ranges) -> str:
    narrowed = (
        label for label in whole if (part[label].min, part[label].max) != (whole[label].min, whole[label].max)
    )
    return "where " + " and ".join(f"{label} is {part[label]}" for label in narrowed)
