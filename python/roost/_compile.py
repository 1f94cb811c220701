from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from roost import _core
from roost._device import Device, DeviceLike, devices
from roost._engine import Engine
from roost._report import Report, report_from
from roost.errors import FallbackWarning, InputError, UnsupportedError, WeightError


@dataclass(frozen=True)
class Options:
    """Mirrors CompileOptions in roost/options.h."""

    device: str | None
    precision: str | None
    arch: str | None
    threads: int
    cache: bool
    cache_folder: str | None
    fallback_device: str | None = None
    require_full_compilation: bool = False
    workspace_size: int | None = None


def compile(
    model: Any,
    inputs: Any = None,
    kwarg_inputs: Mapping[str, Any] | None = None,
    *,
    device: DeviceLike | None = None,
    precision: str | None = None,
    weights: Mapping[str, Any] | None = None,
    arch: str | None = None,
    fallback_ops: Iterable[object] | None = None,
    require_full_compilation: bool = False,
    workspace_size: int | None = None,
    threads: int | None = None,
    cache: bool | str | os.PathLike[str] = True,
    dryrun: bool = False,
) -> Any:
    """Compiles a model into an engine for one device. The model is neither changed nor moved.

    Args:
        model: A `torch.nn.Module`, which is compiled as in `eval()`, a `torch.export.ExportedProgram`,
            a TorchScript module or function, or the path of a TorchScript file.
        inputs: The positional arguments. Each tensor is an example, which fixes its shape, or a
            `roost.Input`. Other values are fixed as they are. An exported program needs none.
        kwarg_inputs: The keyword arguments, likewise.
        device: The default is the first accelerator among the weights, then the inputs, else the CPU. For
            a file it is the current CUDA device if there is one.
        precision: "fp32", "tf32", "fp16" or "bf16". The default is the model's own types. Inputs and
            outputs always keep those.
        weights: Tensors to use in place of the model's, by their `state_dict` names.
        arch: Builds for a GPU that need not be here, such as "sm_90". The engine can only be inspected.
        fallback_ops: Operators to run in PyTorch: names such as "aten.embedding", or objects of `torch.ops`.
        require_full_compilation: Makes any fallback an error, which lists every such operator and why.
        workspace_size: A ceiling in bytes on kernels' scratch memory, not an allocation.
        threads: CPU threads. The default is as many as the process may use.
        cache: Whether compiled kernels are kept on disk, or the folder to keep them in.
        dryrun: Builds nothing and needs no weights.

    Returns:
        An `Engine`, or with `dryrun` the `Report` of what it would be.
    """
    for name, value, kind, expected in (
        ("kwarg_inputs", kwarg_inputs, Mapping, "a mapping"),
        ("precision", precision, str, 'a name such as "fp16"'),
        ("arch", arch, str, 'a name such as "sm_90"'),
        ("fallback_ops", fallback_ops, Iterable, "a list of operators"),
        ("require_full_compilation", require_full_compilation, bool, "True or False"),
        ("dryrun", dryrun, bool, "True or False"),
        ("cache", cache, (bool, str, os.PathLike), "True, False or a folder"),
    ):
        if value is not None and not isinstance(value, kind):
            raise InputError(f"{name} must be {expected}, but it is {value!r}")
    if threads is not None and not (isinstance(threads, int) and 0 < threads < 2**16):
        raise InputError(f"threads must be from 1 to 65535, but it is {threads!r}")
    if workspace_size is not None and not (isinstance(workspace_size, int) and 0 <= workspace_size < 2**63):
        raise InputError(f"workspace_size must be a number of bytes, but it is {workspace_size!r}")
    if not isinstance(weights, Mapping | None):
        raise WeightError(f"weights must map names to tensors, but it is a {type(weights).__name__}")
    target = None if device is None else Device(device)

    is_file = isinstance(model, str | os.PathLike)
    if is_file and target is None:
        target = Device("cuda" if arch or Device("cuda:0") in devices() else "cpu")
    model = _from_torchscript(model)
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module | torch.export.ExportedProgram):
        raise UnsupportedError(
            "the model must be a torch.nn.Module, an ExportedProgram, TorchScript or the path of a "
            f"TorchScript file, but it is a {type(model).__name__}"
        )
    from roost import _pytorch

    named = [fallback_ops] if isinstance(fallback_ops, str) or callable(fallback_ops) else fallback_ops or ()
    imported = _pytorch.import_model(model, inputs, kwarg_inputs, None if dryrun else weights or {}, named)
    if target is None:
        target = imported.accelerator
    elif target.kind == "cuda" and target.index is None and torch.cuda.is_initialized():
        target = Device(gpu_id=torch.cuda.current_device())
    options = Options(
        device=None if target is None else str(target),
        precision=precision,
        arch=arch,
        threads=threads or 0,
        cache=cache is not False,
        cache_folder=os.fspath(cache) if isinstance(cache, str | os.PathLike) else None,
        fallback_device="cuda:0" if target and target.kind == "dla" and target.allow_gpu_fallback else None,
        require_full_compilation=bool(require_full_compilation),
        workspace_size=workspace_size,
    )
    if dryrun:
        return report_from(_core.dry_run(imported.graph, options))
    engine = Engine(imported.graph, imported.weights, options, imported.signature, imported.structure)
    _warn_of_fallbacks(engine.report)
    return engine


def _warn_of_fallbacks(report: Report) -> None:
    lines = [
        f"\n  {f.op}: {f.backend} on {f.device} ({f.reason})" for f in report.fallbacks if not f.requested
    ]
    if lines:
        message = "these operators fall back; name them in fallback_ops to accept that:" + "".join(lines)
        warnings.warn(message, FallbackWarning, stacklevel=3)


def _from_torchscript(model: Any) -> Any:
    """Any other model comes back as it is."""
    torch = sys.modules.get("torch")
    is_file = isinstance(model, str | os.PathLike)
    if not is_file and not (torch and isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction)):
        return model
    from roost import _torchscript

    return _torchscript.as_module(_torchscript.load(model) if is_file else model)
