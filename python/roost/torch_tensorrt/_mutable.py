from __future__ import annotations

import threading
from collections.abc import Hashable, Mapping
from typing import Any

import torch
from torch.utils import _pytree as pytree

from roost._pytorch.weights import stamp_of, weight_labels
from roost.errors import InputError
from roost.torch_tensorrt._compile import CompiledModule, compile
from roost.torch_tensorrt._input import Input

_PLAIN = (bool, int, float, str, torch.dtype, type(None))


class MutableTorchTensorRTModule:
    """Stands in for a model whose weights or structure may change, and follows them.

    The model's attributes and methods are reached through it. It compiles at the first call, refits when only
    weights have changed, and compiles again for another structure or other inputs. The options are those of
    `torch_tensorrt.compile`.
    """

    original_model: torch.nn.Module
    gm: CompiledModule | None

    def __init__(self, pytorch_model: torch.nn.Module, **options: Any) -> None:
        if not isinstance(pytorch_model, torch.nn.Module):
            raise InputError(f"expected a torch.nn.Module, but found a {type(pytorch_model).__name__}")
        # These concern Torch-TensorRT's own way of exporting.
        for name in (
            "strict",
            "allow_complex_guards_as_runtime_asserts",
            "prefer_deferred_runtime_asserts_over_guards",
        ):
            options.pop(name, None)
        self._start(pytorch_model, options, ((), {}))

    def _start(self, model: torch.nn.Module, options: dict[str, Any], ranges: Any) -> None:
        vars(self).update(
            original_model=model,
            gm=None,
            _options=options,
            _ranges=ranges,
            _lock=threading.Lock(),
            _call=None,
            _structure=None,
            _registries=[],
            _stamps=None,
        )

    def set_expected_dynamic_shape_range(
        self, args_dynamic_shape: tuple[Any, ...], kwargs_dynamic_shape: Mapping[str, Any]
    ) -> None:
        """For each tensor argument, a mapping from axes to `torch.export.Dim`s, or None."""
        vars(self).update(_ranges=(tuple(args_dynamic_shape), dict(kwargs_dynamic_shape)), _call=None)

    def refit_gm(self) -> None:
        """Has the next call look at the model afresh, after a change that this object cannot have seen."""
        vars(self)["_stamps"] = None

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        call = _describe((args, kwargs), self._ranges)
        with self._lock:
            compiled = self.gm
            is_new = compiled is None or call != self._call
            if is_new or self._stamps != _stamps(self._registries):
                structure = _structure(self.original_model)
                if compiled is None or is_new or structure != self._structure:
                    inputs = _as_inputs((args, kwargs), self._ranges)
                    fresh = compile(
                        self.original_model, arg_inputs=inputs[0], kwarg_inputs=inputs[1], **self._options
                    )
                    if not isinstance(fresh, CompiledModule):
                        raise InputError(
                            "a mutable module needs an engine, so it takes neither dryrun nor ir"
                        )
                    compiled = fresh
                else:
                    compiled.engine.refit(self.original_model)
                registries = _registries(self.original_model)
                vars(self).update(
                    gm=compiled,
                    _call=call,
                    _structure=structure,
                    _registries=registries,
                    _stamps=_stamps(registries),
                )
        assert compiled is not None
        return compiled.engine(*args, **kwargs)

    __call__ = forward

    def __getattr__(self, name: str) -> Any:
        value = getattr(vars(self).get("original_model"), name)
        # What is done with these cannot all be seen: PEFT merges through `.data`.
        if callable(value) or isinstance(value, torch.Tensor):
            self.refit_gm()
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.original_model, name, value)
        self.refit_gm()

    def __delattr__(self, name: str) -> None:
        delattr(self.original_model, name)
        self.refit_gm()

    def __getitem__(self, key: Any) -> Any:
        return self.__getattr__("__getitem__")(key)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Pipelines check the type of the model that this takes the place of."""
        return type(self.original_model)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has the model and the options, and compiles at its first call."""
        return _restored, (self.original_model, self._options, self._ranges)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return self.__reduce__()

    @staticmethod
    def save(module: MutableTorchTensorRTModule, path: Any) -> None:
        """A pickle, as Torch-TensorRT's is, since it holds the PyTorch model."""
        torch.save(module, path)

    @staticmethod
    def load(path: Any) -> MutableTorchTensorRTModule:
        """Unpickles, and so runs what the file says: load only files that you trust."""
        module: MutableTorchTensorRTModule = torch.load(path, weights_only=False)
        return module


def _restored(model: torch.nn.Module, options: dict[str, Any], ranges: Any) -> MutableTorchTensorRTModule:
    module = object.__new__(MutableTorchTensorRTModule)
    module._start(model, options, ranges)
    return module


def _registries(model: torch.nn.Module) -> list[dict[str, Any]]:
    return [
        held for module in model.modules() for held in (module._parameters, module._buffers, module._modules)
    ]


def _stamps(registries: list[dict[str, Any]]) -> list[Hashable]:
    return [
        stamp_of(value) if isinstance(value, torch.Tensor) else id(value)
        for registry in registries
        for value in registry.values()
    ]


def _structure(model: torch.nn.Module) -> object:
    """All that a trace may depend on, but for the values of the weights."""
    state = {n: t for n, t in model.state_dict(keep_vars=True).items() if isinstance(t, torch.Tensor)}
    modules = []
    for name, module in model.named_modules(remove_duplicate=False):
        own = {
            key: value
            for key, value in vars(module).items()
            if key not in ("_parameters", "_buffers", "_modules", "training")
        }
        own |= {key: module._buffers.get(key) for key in module._non_persistent_buffers_set}
        modules.append((name, type(module), _setting(own)))
    return modules, weight_labels(state), [(tensor.shape, tensor.dtype) for tensor in state.values()]


def _setting(value: Any, depth: int = 4) -> object:
    if isinstance(value, _PLAIN):
        return repr(value)
    if isinstance(value, torch.Tensor):
        return stamp_of(value)
    if depth > 0 and isinstance(value, Mapping):
        return {key: _setting(item, depth - 1) for key, item in value.items()}
    if depth > 0 and isinstance(value, list | tuple | set):
        return [_setting(item, depth - 1) for item in value]
    has_fields = depth > 0 and hasattr(value, "__dict__") and not callable(value)
    return _setting(vars(value), depth - 1) if has_fields else id(value)


def _map_tensors(function: Any, given: Any, ranges: Any) -> Any:
    """`ranges` has the structure of `given`, but may leave parts out."""
    if isinstance(given, torch.Tensor):
        return function(given, ranges or {})
    if type(given) is dict:
        return {key: _map_tensors(function, item, (ranges or {}).get(key)) for key, item in given.items()}
    if type(given) in (list, tuple):
        padded = [*(ranges or ()), *[None] * len(given)]
        return type(given)(_map_tensors(function, item, padded[i]) for i, item in enumerate(given))
    return pytree.tree_map_only(torch.Tensor, lambda tensor: function(tensor, {}), given)


def _describe(arguments: Any, ranges: Any) -> object:
    """Equal for the calls that one engine serves."""

    def describe(tensor: torch.Tensor, dims: Mapping[int, Any]) -> object:
        sizes: list[tuple[int, Any]] = [(size, dims.get(axis)) for axis, size in enumerate(tensor.shape)]
        return tensor.dtype, [
            None if hasattr(dim, "max") and dim.min <= size <= dim.max else size for size, dim in sizes
        ]

    return _map_tensors(describe, arguments, ranges)


def _as_inputs(arguments: Any, ranges: Any) -> Any:
    def describe(tensor: torch.Tensor, dims: Mapping[int, Any]) -> Any:
        if not dims:
            return tensor
        low, high = list(tensor.shape), list(tensor.shape)
        for axis, dim in dims.items():
            if not isinstance(getattr(dim, "max", None), int):
                raise InputError(f"a dynamic axis needs a torch.export.Dim with a max, but found {dim!r}")
            low[axis], high[axis] = max(dim.min, 1), dim.max
        return Input(min_shape=low, opt_shape=tensor.shape, max_shape=high, dtype=tensor.dtype)

    return _map_tensors(describe, arguments, ranges)
