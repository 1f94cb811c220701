"""Checkpoints as other machines write them, made here by PyTorch's own pickler."""

import contextlib
import enum
import sys
import types
import zipfile
from collections import OrderedDict
from unittest import mock

import torch


def save(value, path, legacy=False, **options):
    torch.save(value, path, _use_new_zipfile_serialization=not legacy, **options)
    return path


class Call:
    """Pickles as a call of `function`."""

    def __init__(self, function, *args):
        self.function, self.args = function, args

    def __reduce__(self):
        return self.function, self.args


def view_arguments(tensor):
    storage = torch.storage.TypedStorage(
        wrap_storage=tensor.untyped_storage(), dtype=tensor.dtype, _internal=True
    )
    return (
        storage,
        tensor.storage_offset(),
        tuple(tensor.shape),
        tensor.stride(),
        tensor.requires_grad,
        OrderedDict(),
    )


@contextlib.contextmanager
def tagged(*pairs):
    """Saves the storage of each (tensor, tag) as if it lay on that device."""
    tags = {tensor.untyped_storage().data_ptr(): tag for tensor, tag in pairs}
    with mock.patch("torch.serialization.location_tag", lambda storage: tags.get(storage.data_ptr(), "cpu")):
        yield


@contextlib.contextmanager
def torch_npu():
    """Gives `_rebuild_npu_tensor` and `Format` under torch_npu's names, for as long as a save takes."""

    def rebuild(*args):
        raise AssertionError("a checkpoint's function was called")

    rebuild.__module__, rebuild.__qualname__ = "torch_npu.utils.storage", "_rebuild_npu_tensor"
    formats = enum.IntEnum("Format", {"ND": 2, "FRACTAL_NZ": 29}, module="torch_npu.npu._format")
    names = ["torch_npu", "torch_npu.utils", "torch_npu.npu", rebuild.__module__, formats.__module__]
    sys.modules.update({name: types.ModuleType(name) for name in names})
    sys.modules[rebuild.__module__]._rebuild_npu_tensor = rebuild
    sys.modules[formats.__module__].Format = formats
    try:
        yield rebuild, formats
    finally:
        for name in names:
            del sys.modules[name]


def rezip(path, edit=lambda name, data: (name, data), compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as archive:
        entries = [edit(name, archive.read(name)) for name in archive.namelist()]
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in entries:
            archive.writestr(name, data)
    return path


def with_pickle(path, data):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("archive/data.pkl", data)
    return path
