from __future__ import annotations

import os
import pathlib

from roost import _core


def load_backend(path: str | os.PathLike[str]) -> str:
    """Loads a back end from a shared library, for the life of the process, and returns its kind of device."""
    return _core.load_backend(os.fspath(path))


def cmake_dir() -> str:
    """The `roost_DIR` with which CMake finds this package's library and headers."""
    return str(pathlib.Path(_core.__file__).parent / "lib" / "cmake" / "roost")
