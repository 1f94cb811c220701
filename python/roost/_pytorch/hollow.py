"""Lets a module whose tensors are meta or fake be traced as the real one would be."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, unset_fake_temporarily

from roost._pytorch.tracer import is_usable, tracing
from roost._pytorch.weights import has_values, memory_of
from roost._tensor import Tensor

# What PyTorch's modules, and the libraries built on them, call the method that fills a module's own tensors.
_INITIALISERS = (
    "init_non_persistent_buffers",
    "reset_buffers",
    "reset_parameters",
    "_reset_parameters",
    "init_weights",
)


class _Held(NamedTuple):
    owner: str
    name: str
    table: dict[str, Any]
    tensor: torch.Tensor
    is_weight: bool
    """Whether it is in the state dict."""

    @property
    def label(self) -> str:
        return f"{self.owner}.{self.name}" if self.owner else self.name


@contextlib.contextmanager
def outside_fake_modes() -> Iterator[None]:
    """The caller may still be in the context that built the model."""
    with unset_fake_temporarily(), contextlib.ExitStack() as stack:
        if torch.get_default_device().type == "meta":
            stack.enter_context(torch.device("cpu"))
        yield


@contextlib.contextmanager
def filled_in(model: torch.nn.Module, supplied: Mapping[str, Any]) -> Iterator[None]:
    """Meanwhile the tensors without values that no state dict holds have them, if they can be had.

    The others are fake tensors on a device that is here, since on meta even the constants that a model makes
    as it runs would have no values.
    """
    with tracing:
        hollow = [held for held in _tensors_of(model) if not has_values(held.tensor)]
        values = _values_for([held for held in hollow if not held.is_weight], model, supplied)
        stand_ins = _StandIns()
        try:
            for held in hollow:
                value = values.get(held.label)
                held.table[held.name] = (
                    stand_ins.of(held.tensor) if value is None else value.to(_place(held.tensor))
                )
            yield
        finally:
            for held in hollow:
                held.table[held.name] = held.tensor


def _tensors_of(model: torch.nn.Module) -> Iterator[_Held]:
    for owner, module in model.named_modules():
        for table in (module._parameters, module._buffers, vars(module)):
            for name, value in list(table.items()):
                if isinstance(value, torch.Tensor):
                    is_weight = table is not vars(module) and name not in module._non_persistent_buffers_set
                    yield _Held(owner, name, table, value, is_weight)


def _place(tensor: torch.Tensor) -> torch.device:
    return tensor.device if is_usable(tensor.device) else torch.device("cpu")


class _StandIns:
    """They are tied as the originals are."""

    def __init__(self) -> None:
        self._mode: FakeTensorMode | None = None
        self._storages: dict[int, torch.UntypedStorage] = {}
        self._made: dict[int, torch.Tensor] = {}

    def of(self, tensor: torch.Tensor) -> torch.Tensor:
        if id(tensor) not in self._made:
            self._mode = self._mode or FakeTensorMode(allow_non_fake_inputs=True)
            fresh = torch.UntypedStorage(tensor.untyped_storage().nbytes(), device="meta")
            storage = self._storages.setdefault(memory_of(tensor), fresh)
            meta = torch.empty(0, dtype=tensor.dtype, device="meta")
            meta.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
            fake: torch.Tensor = FakeTensor(self._mode, meta, _place(tensor))
            is_parameter = isinstance(tensor, torch.nn.Parameter)
            self._made[id(tensor)] = torch.nn.Parameter(fake, requires_grad=False) if is_parameter else fake
        return self._made[id(tensor)]


def _values_for(
    wanted: list[_Held], model: torch.nn.Module, supplied: Mapping[str, Any]
) -> dict[str, torch.Tensor]:
    values = {}
    for held in wanted:
        given = supplied.get(held.label)
        given = given.torch() if isinstance(given, Tensor) else given
        if given is not None and has_values(given) and tuple(given.shape) == held.tensor.shape:
            values[held.label] = torch.as_tensor(given).detach().to(held.tensor.dtype)
    if missing := [held for held in wanted if held.label not in values]:
        # What comes out the same from other contents and other random numbers was wholly and truly rebuilt.
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            first, second = (_initialised(model, missing, fill) for fill in (0, 1))
        values |= {
            label: value
            for label, value in first.items()
            if label in second and torch.equal(value, second[label])
        }
    return values


def _initialised(model: torch.nn.Module, wanted: list[_Held], fill: int) -> dict[str, torch.Tensor]:
    """Runs the initialisers on a copy of the model in which only the wanted tensors have memory."""
    twin = _skeleton(model, {})
    for held in wanted:
        setattr(
            twin.get_submodule(held.owner),
            held.name,
            torch.full(held.tensor.shape, fill, dtype=held.tensor.dtype),
        )
    for owner in dict.fromkeys(held.owner for held in wanted):
        for initialise in _initialisers(twin, owner):
            # One that fails leaves its tensors as they were, and the caller finds that.
            with contextlib.suppress(Exception):
                initialise()
    found = {
        held.label: (getattr(twin.get_submodule(held.owner), held.name, None), held.tensor) for held in wanted
    }
    return {
        label: value.to("cpu", hollow.dtype)
        for label, (value, hollow) in found.items()
        if isinstance(value, torch.Tensor) and has_values(value) and value.shape == hollow.shape
    }


def _initialisers(model: torch.nn.Module, owner: str) -> Iterator[Callable[[], object]]:
    """A Transformers model fills each of its parts, and other modules fill themselves."""
    module, path = model.get_submodule(owner), owner.split(".")
    ancestors = (model.get_submodule(".".join(path[:length])) for length in range(len(path), -1, -1))
    fill_part = next(
        (ancestor._init_weights for ancestor in ancestors if hasattr(type(ancestor), "_init_weights")), None
    )
    if callable(fill_part):
        yield lambda: fill_part(module)
    yield from (getattr(module, name) for name in _INITIALISERS if hasattr(type(module), name))


def _skeleton(module: torch.nn.Module, made: dict[int, torch.nn.Module]) -> torch.nn.Module:
    if id(module) not in made:
        twin = made[id(module)] = object.__new__(type(module))
        for name, value in vars(module).items():
            vars(twin)[name] = copy.copy(value) if isinstance(value, dict | list | set) else _on_meta(value)
        vars(twin)["_parameters"] = {name: _on_meta(value) for name, value in module._parameters.items()}
        vars(twin)["_buffers"] = {name: _on_meta(value) for name, value in module._buffers.items()}
        twin._modules = {
            name: None if child is None else _skeleton(child, made) for name, child in module._modules.items()
        }
    return made[id(module)]


def _on_meta(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    meta = torch.empty(value.shape, dtype=value.dtype, device="meta")
    return torch.nn.Parameter(meta, requires_grad=False) if isinstance(value, torch.nn.Parameter) else meta
