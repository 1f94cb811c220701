from __future__ import annotations

import pathlib
import warnings
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import torch
from torch.utils import _pytree as pytree

import roost
from roost._pytorch.arguments import first_accelerator
from roost.errors import InputError
from roost.torch_tensorrt._device import target_of
from roost.torch_tensorrt._input import Input, dtype

_IRS = ("default", "dynamo", "fx", "ts", "torchscript", "torch_compile")
_NARROWEST_FIRST = {dtype.f16: "fp16", dtype.bf16: "bf16", dtype.f32: "fp32"}

# These steer TensorRT's builder, or ask for what every engine does anyway.
_WITHOUT_EFFECT = """
    allow_shape_tensors assume_dynamic_shape_support cache_built_engines capability custom_engine_cache
    debug disable_tf32 dla_global_dram_size dla_local_dram_size dla_sram_size
    enable_experimental_decompositions enable_weight_streaming engine_cache_dir engine_cache_size
    engine_capability hardware_compatible immutable_weights l2_limit_for_tiling lazy_engine_init
    make_refittable max_aux_streams min_block_size num_avg_timing_iters offload_module_to_cpu
    optimization_level pass_through_build_failures refit refit_identical_engine_weights reuse_cached_engines
    sparse_weights tiling_optimization_level timing_cache_path truncate_double truncate_long_and_double
    use_explicit_typing use_fast_partitioner use_fp32_acc use_python_runtime version_compatible
"""


class CompiledModule(torch.nn.Module):
    """An engine in the form of a module. It stays on the device that it was compiled for."""

    def __init__(self, engine: roost.Engine) -> None:
        super().__init__()
        self.engine = engine
        self.eval()

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.engine(*args, **kwargs)

    def module(self) -> CompiledModule:
        """Scripts call this on what `load` returns, which they take for an exported program."""
        return self

    def extra_repr(self) -> str:
        return repr(self.engine)


def compile(
    module: Any,
    ir: str = "default",
    inputs: Any = None,
    arg_inputs: Any = None,
    kwarg_inputs: Mapping[str, Any] | None = None,
    enabled_precisions: Collection[Any] | None = None,
    *,
    device: Any = None,
    workspace_size: int = 0,
    torch_executed_ops: Iterable[Any] | None = None,
    require_full_compilation: bool = False,
    dryrun: bool | str = False,
    **others: Any,
) -> torch.nn.Module:
    """Compiles a module, an exported program or TorchScript. `dryrun` prints the report, or writes it to a
    file that it names, and returns the model uncompiled."""
    if unknown := sorted(set(others) - set(_WITHOUT_EFFECT.split())):
        raise InputError(f"these are not options that Roost can honour: {', '.join(unknown)}")
    if ir not in _IRS:
        raise InputError(f"ir must be one of {', '.join(_IRS)}, but it is {ir!r}")
    if inputs is not None and arg_inputs is not None:
        raise InputError("expected either inputs or arg_inputs, but found both")
    args, kwargs = pytree.tree_map_only(
        Input, lambda given: given.spec, (arg_inputs if inputs is None else inputs, kwarg_inputs)
    )
    options: dict[str, Any] = {
        "device": _default_device(module, (args, kwargs)) if device is None else target_of(device),
        "precision": _precision(enabled_precisions or ()),
        "workspace_size": workspace_size or None,
        "fallback_ops": list(torch_executed_ops or ()),
        "require_full_compilation": require_full_compilation,
    }
    if dryrun:
        report = roost.compile(module, args, kwargs, dryrun=True, **options)
        print(report)
        if isinstance(dryrun, str):
            pathlib.Path(dryrun).write_text(f"{report}\n", encoding="utf-8")
        return _as_module(module)
    if ir == "torch_compile":
        from roost.dynamo import backend

        compiled: Any = torch.compile(_as_module(module), backend=backend, options=options)
        return compiled  # type: ignore[no-any-return]
    return CompiledModule(roost.compile(module, args, kwargs, **options))


def _as_module(model: Any) -> torch.nn.Module:
    return model.module() if isinstance(model, torch.export.ExportedProgram) else model


def _default_device(model: Any, inputs: Any) -> str | None:
    """Scripts expect a GPU even for a model that is still on the host."""
    state = getattr(model, "state_dict", {})
    tensors = pytree.tree_leaves([list((state() if callable(state) else state).values()), inputs])
    is_placed = first_accelerator(getattr(tensor, "device", None) for tensor in tensors) is not None
    return "cuda" if not is_placed and torch.cuda.is_available() else None


def _precision(enabled: Collection[Any]) -> str | None:
    allowed = {dtype._from(member) for member in enabled}
    if quantised := sorted(member.value for member in allowed & {dtype.i8, dtype.f8}):
        warnings.warn(
            f"Roost does not compute in {' or '.join(quantised)}, so that is left out", stacklevel=3
        )
    return next((name for member, name in _NARROWEST_FIRST.items() if member in allowed), None)
