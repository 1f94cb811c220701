"""Saving, loading, pickling and copying engines. The file itself is the C++ library's work."""

from __future__ import annotations

import contextlib
import json
import os
import pickle
import shutil
import warnings
from collections.abc import Iterable, Iterator
from typing import IO, Any, TypeAlias

from roost import _core
from roost._compile import Options, check_threads_and_cache, for_device
from roost._device import Device, DeviceLike
from roost._engine import Engine
from roost._files.operators import check_operators
from roost._files.signature import read_signature, write_signature
from roost._files.structure import classes_in, read_structure, write_structure
from roost._onnx import describe_call
from roost._signature import Signature
from roost._structure import Structure
from roost._values import Decoder
from roost._weights import Weights, tensors_or_path
from roost.errors import DeviceError, DeviceWarning, FormatError, InputError

PathOrFile: TypeAlias = "str | os.PathLike[str] | IO[bytes]"


def load(
    path: PathOrFile,
    device: DeviceLike | None = None,
    weights: Weights | None = None,
    *,
    classes: Iterable[type] = (),
    kernels: bool = True,
    arch: str | None = None,
    threads: int | None = None,
    cache: bool | str | os.PathLike[str] = True,
) -> Engine:
    """Opens an engine that this release or an earlier one saved. The engine keeps no tie to the file.

    Args:
        path: A path, or a binary file object.
        device: Any device. The default is the recorded one if it is present and of the recorded architecture,
            else another of its kind, with a `DeviceWarning`.
        weights: What `refit` takes. They replace or supply weights, and none may be missing afterwards.
        classes: The result's own dataclasses. Without them a dataclass comes back as a record of its fields.
        kernels: False leaves the file's machine code unread, and compiles and tunes for this machine.
        arch: Opens it for a GPU that need not be here, such as "sm_90", to inspect, refit and save it.
        threads: CPU threads. The default is what the engine was compiled with.
        cache: As in `compile`, for the kernels that the file lacks.
    """
    if not isinstance(path, str | os.PathLike):
        if not hasattr(path, "read"):
            raise InputError(f"path must be a path or a binary file, but it is a {type(path).__name__}")
        with _scratch() as (scratch, name):
            shutil.copyfileobj(path, scratch)
            scratch.flush()
            try:
                return load(
                    name,
                    device,
                    weights,
                    classes=classes,
                    kernels=kernels,
                    arch=arch,
                    threads=threads,
                    cache=cache,
                )
            except (FormatError, DeviceError) as error:
                raise type(error)(str(error).replace(f"'{name}'", "the stream")) from None
    check_threads_and_cache(threads, cache)
    if not isinstance(arch, str | None):
        raise InputError(f'arch must be a name such as "sm_90", but it is {arch!r}')
    classes = list(classes) if isinstance(classes, Iterable) else [classes]
    if not all(isinstance(cls, type) for cls in classes):
        raise InputError(f"classes must be a list of classes, but it is {classes!r}")
    options = for_device(
        Options(
            device=None,
            precision=None,
            arch=arch,
            threads=threads or 0,
            cache=cache is not False,
            cache_folder=os.fspath(cache) if isinstance(cache, str | os.PathLike) else None,
        ),
        None if device is None else Device(device),
    )
    supplied = {} if weights is None else tensors_or_path(weights, "weights")
    file = _core.EngineFile(os.fsencode(path))
    check_operators(file.pytorch_operators(), os.fspath(path))

    compiled, messages = file.load(supplied, options, bool(kernels))
    for message in messages:
        warnings.warn(message, DeviceWarning, stacklevel=2)
    engine = Engine(compiled, *_read_interface(file, compiled, os.fspath(path), Decoder(classes)))
    engine._loaded_classes = classes
    return engine


def save(engine: Engine, path: PathOrFile, weights: bool) -> None:
    if not isinstance(weights, bool):
        raise InputError(f"weights must be True or False, but it is a {type(weights).__name__}")
    if isinstance(path, str | os.PathLike):
        engine._compiled().save(os.fsencode(path), weights, _attachments(engine), False)
    elif hasattr(path, "write"):
        with _saved(engine, weights) as (scratch, _):
            shutil.copyfileobj(scratch, path)
    else:
        raise InputError(f"path must be a path or a binary file, but it is a {type(path).__name__}")


def deep_copy(engine: Engine) -> Engine:
    arch, cache, folder = engine._compiled().settings()
    with _saved(engine, True) as (_, name):
        return load(
            name, engine.device, classes=_classes(engine), arch=arch, cache=cache and (folder or True)
        )


def reduce(engine: Engine) -> tuple[Any, ...]:
    with _saved(engine, True) as (scratch, _):
        return unpickle, (
            scratch.read(),
            list(filter(_is_picklable, _classes(engine))),
            engine._compiled().settings()[0],
        )


def unpickle(data: bytes, classes: list[type], arch: str | None) -> Engine:
    """Pickles name this function. An engine for hardware elsewhere runs if it has arrived there."""
    with _scratch() as (scratch, name):
        scratch.write(data)
        scratch.flush()
        try:
            return load(name, classes=classes)
        except DeviceError as error:
            if arch is None:
                raise DeviceError(str(error).replace(f"'{name}'", "the pickled engine")) from None
        return load(name, classes=classes, arch=arch)


def _attachments(engine: Engine) -> dict[str, bytes]:
    """A loaded engine keeps the description that it came with, which may name classes that it lacks."""
    if engine._loaded_classes is not None:
        return {}
    signature, structure, prefers_torch = engine._interface()
    described = engine._description or {
        "parameters": write_signature(signature),
        "result": write_structure(structure),
    }
    return {"python": json.dumps(described | {"prefers_torch": prefers_torch}).encode()}


def _read_interface(
    file: _core.EngineFile, compiled: _core.Compiled, name: str, decoder: Decoder
) -> tuple[Signature, Structure, bool]:
    inputs, output_count = compiled.interface()
    text = file.attachment("python")
    if text is None:  # C++ made the file.
        return *describe_call(inputs, output_count), False
    try:
        described = json.loads(text)
        return (
            read_signature(described["parameters"], [name for name, _ in inputs], decoder),
            read_structure(described["result"], output_count, decoder),
            bool(described["prefers_torch"]),
        )
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError) as error:
        raise FormatError(
            f"'{name}' is corrupt, or newer than this release, in how it is called from Python: {error!r}"
        ) from None


def _classes(engine: Engine) -> list[type]:
    return [*(engine._loaded_classes or ()), *classes_in(engine._interface()[1])]


def _is_picklable(cls: type) -> bool:
    try:
        pickle.dumps(cls)
    except (pickle.PicklingError, AttributeError):
        return False
    return True


@contextlib.contextmanager
def _scratch() -> Iterator[tuple[IO[bytes], str]]:
    """A file in memory, and a path to it."""
    with open(os.memfd_create("roost"), "w+b") as file:
        yield file, f"/proc/self/fd/{file.fileno()}"


@contextlib.contextmanager
def _saved(engine: Engine, weights: bool) -> Iterator[tuple[IO[bytes], str]]:
    with _scratch() as (file, name):
        engine._compiled().save(os.fsencode(name), weights, _attachments(engine), True)
        yield file, name
