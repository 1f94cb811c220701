"""Prints docs/operators.md, from the front ends' tables."""

from __future__ import annotations

import textwrap

from roost import _core

PAGE = """\
# Operators

`python scripts/list_operators.py` writes this page from Roost's tables. What is listed runs on the CPU,
CUDA and OpenCL. [Selection, control flow and randomness](dynamic.md) explains the operators whose work
depends on values.

## PyTorch

Each `aten` name stands for its overloads, its in-place form, and a view's `_copy` form. An operator that is
not listed goes through PyTorch's own decompositions, which bring most others down to these. What remains,
such as FFTs, complex numbers, and the singular value, eigenvalue, LU and QR decompositions, [runs in
PyTorch](devices.md) and is named in the report. So is an overload or a dtype that Roost lacks.
{pytorch}
## ONNX

A model with any other operator is refused, unless it defines that as a function. See [ONNX](onnx.md).
{onnx}"""


def sections(names: list[str], default_domain: str = "") -> str:
    by_domain: dict[str, list[str]] = {}
    for name in names:
        domain, _, operator = name.rpartition(".")
        by_domain.setdefault(domain or default_domain, []).append(f"`{operator}`")
    return "".join(
        f"\n### {domain}\n\n{textwrap.fill(', '.join(operators), 120)}\n"
        for domain, operators in sorted(by_domain.items())
    )


if __name__ == "__main__":
    pytorch, onnx = _core.operator_tables()
    tensor_operators = [name for name in pytorch if name.startswith(("aten.", "higher_order."))]
    print(PAGE.format(pytorch=sections(tensor_operators), onnx=sections(onnx, "ai.onnx")), end="")
