"""Checks that PyTorch has the operators which a file's fallback segments name."""

from __future__ import annotations

from roost.errors import UnsupportedError

_TOUCH_FILES = ("aten.from_file", "aten.save")


def check_operators(names: list[str], file: str) -> None:
    if not names:
        return
    try:
        import torch
    except ImportError as error:
        raise UnsupportedError(
            f"'{file}' runs {', '.join(names)} in PyTorch, which is missing: {error}"
        ) from None
    for name in names:
        operator, _, overload = name.rpartition(".")
        if operator in _TOUCH_FILES:
            raise UnsupportedError(f"'{file}' calls {name}, but a loaded engine may not read or write files")
        schemas = (
            torch._C._jit_get_schemas_for_operator(operator.replace(".", "::"))
            if operator.count(".") == 1
            else []
        )
        if not any((schema.overload_name or "default") == overload for schema in schemas):
            raise UnsupportedError(
                f"'{file}' needs the PyTorch operator {name}, which is not registered: "
                f"import the library that defines '{name.partition('.')[0]}' before loading it"
            )
