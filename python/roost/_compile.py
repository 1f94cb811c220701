from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from roost import _core, _onnx
from roost._device import Device, DeviceLike, devices
from roost._engine import Engine
from roost._imported import ImportedModel
from roost._report import Report, report_from
from roost._weights import Weights, tensors_or_path
from roost.errors import FallbackWarning, InputError, UnsupportedError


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
    fallback_ops: tuple[str, ...] = ()


def compile(
    model: Any,
    inputs: Any = None,
    kwarg_inputs: Mapping[str, Any] | None = None,
    *,
    device: DeviceLike | None = None,
    precision: str | None = None,
    weights: Weights | None = None,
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
            a TorchScript module or function, an `onnx.ModelProto` or its bytes, or the path of an ONNX,
            `.pt2` or TorchScript file. Its tensors may be meta or fake.
        inputs: The positional arguments. Each tensor is an example, which fixes its shape, or a
            `roost.Input`. Other values are fixed as they are. An exported program needs none,
            nor does an ONNX model, for which they may also be a mapping by name.
        kwarg_inputs: The keyword arguments, likewise.
        device: The default is the first accelerator among the weights, then the inputs, else the CPU. For
            a file it is the current CUDA device if there is one.
        precision: "fp32", "tf32", "fp16" or "bf16". The default is the model's own types. Inputs and
            outputs always keep those.
        weights: Tensors to use in place of the model's, in any form that `Engine.refit` takes.
        arch: Builds for a GPU that need not be here, such as "sm_90". The engine runs once loaded there.
        fallback_ops: Operators to run in PyTorch: names such as "aten.embedding", or objects of `torch.ops`.
            For an ONNX model: operators to run on the CPU, such as "Gather".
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
    ):
        if value is not None and not isinstance(value, kind):
            raise InputError(f"{name} must be {expected}, but it is {value!r}")
    check_threads_and_cache(threads, cache)
    if workspace_size is not None and not (isinstance(workspace_size, int) and 0 <= workspace_size < 2**63):
        raise InputError(f"workspace_size must be a number of bytes, but it is {workspace_size!r}")
    supplied = {} if weights is None else tensors_or_path(weights, "weights")
    tensors = supplied if isinstance(supplied, dict) else {}
    target = None if device is None else Device(device)

    is_file = isinstance(model, str | os.PathLike)
    is_onnx = not _is_zip(model) if is_file else _onnx.is_in_memory(model)
    if (is_file or is_onnx) and target is None:
        target = Device("cuda" if arch or Device("cuda:0") in devices() else "cpu")
    named = [fallback_ops] if isinstance(fallback_ops, str) or callable(fallback_ops) else fallback_ops or ()
    options = Options(
        device=None,
        precision=precision,
        arch=arch,
        threads=threads or 0,
        cache=cache is not False,
        cache_folder=os.fspath(cache) if isinstance(cache, str | os.PathLike) else None,
        require_full_compilation=bool(require_full_compilation),
        workspace_size=workspace_size,
    )
    if is_onnx:
        source = _onnx.read(model)
        described = _onnx.describe_inputs(source, inputs, kwarg_inputs, tensors)
        options = replace(for_device(options, target), fallback_ops=tuple(map(str, named)))
        if dryrun:
            return report_from(_core.dry_run_onnx(source, supplied, options, described))
        engine = Engine(source, supplied, options, described, _onnx.describe_call)
    else:
        imported = _import_pytorch(model, inputs, kwarg_inputs, tensors, named)
        options = for_device(options, target or imported.accelerator)
        if dryrun:
            return report_from(_core.dry_run(imported.graph, options))
        engine = Engine(
            imported.graph, imported.weights, options, imported.signature, imported.structure, supplied
        )
        engine._description = imported.description
    _warn_of_fallbacks(engine.report)
    return engine


def _is_zip(path: str | os.PathLike[str]) -> bool:
    """A file that cannot be read is left for the ONNX reader to explain."""
    try:
        with open(path, "rb") as file:
            return file.read(4) == b"PK\x03\x04"
    except OSError:
        return False


def for_device(options: Options, target: Device | None) -> Options:
    if target is None:
        return options
    torch = sys.modules.get("torch")
    if target.kind == "cuda" and target.index is None and torch and torch.cuda.is_initialized():
        target = Device(gpu_id=torch.cuda.current_device())
    falls_back = target.kind == "dla" and target.allow_gpu_fallback
    return replace(options, device=str(target), fallback_device="cuda:0" if falls_back else None)


def _import_pytorch(
    model: Any,
    inputs: Any,
    kwarg_inputs: Mapping[str, Any] | None,
    weights: Mapping[str, Any],
    fallback_ops: Iterable[object],
) -> ImportedModel:
    if isinstance(model, str | os.PathLike) and _core.is_pt2(os.fspath(model)):
        from roost import _pt2

        return _pt2.import_file(model, inputs, kwarg_inputs, fallback_ops)
    model = _from_torchscript(model)
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module | torch.export.ExportedProgram):
        raise UnsupportedError(
            "the model must be a torch.nn.Module, an ExportedProgram, TorchScript, an ONNX model or the "
            f"path of one, but it is a {type(model).__name__}"
        )
    from roost import _pytorch

    return _pytorch.import_model(model, inputs, kwarg_inputs, weights, fallback_ops)


def check_threads_and_cache(threads: object, cache: object) -> None:
    if threads is not None and not (isinstance(threads, int) and 0 < threads < 2**16):
        raise InputError(f"threads must be from 1 to 65535, but it is {threads!r}")
    if not isinstance(cache, bool | str | os.PathLike | None):
        raise InputError(f"cache must be True, False or a folder, but it is {cache!r}")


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
