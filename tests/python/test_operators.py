import pytest
import torch
import torch.nn.functional as F
from operator_cases import FAMILIES, NAMESPACE
from support import assert_matches, compile_function, on
from torch.utils import _pytree as pytree

import roost
from roost._pytorch.operators import FallbackOps

# These have operators whose sizes depend on values, or whose results depend on strides.
NEVER_IN_PYTORCH = ("sizes that depend on values", "linear algebra")


def sample(rows, dtype):
    """Floats are multiples of 1/16, so that 16-bit types hold them and their sums exactly."""
    if dtype.is_floating_point:
        return (torch.randint(-48, 48, (rows, 6)) / 16).to(dtype)
    low = -5 if dtype.is_signed else 0
    return torch.randint(low, 2 if dtype == torch.bool else 6, (rows, 6)).to(dtype)


def family_function(family):
    """One model for a whole family, since a compile costs more than any number of small operators."""

    def evaluate(x, y):
        with torch.device(x.device):
            results = {text: eval(text, NAMESPACE, {"x": x, "y": y}) for text in FAMILIES[family][1]}
        return {text: pytree.tree_leaves(result) for text, result in results.items()}

    return evaluate


def assert_family_matches(engine, function, rows, dtype, device):
    inputs = sample(rows, dtype), sample(rows, dtype)
    found = engine(*on(device, inputs))
    failures = []
    for text, expected in function(*inputs).items():
        for found_part, expected_part in zip(found[text], expected, strict=True):
            # One unit in the last place of the largest operand, as PyTorch rounds between its own steps.
            is_narrow = expected_part.dtype in (torch.float16, torch.bfloat16)
            ulp = torch.finfo(expected_part.dtype).eps if is_narrow else None
            try:
                assert_matches(found_part, expected_part, rtol=ulp, atol=ulp and 4 * ulp)
            except AssertionError as error:
                failures.append(f"{text} with {rows} rows: {error}")
    assert not failures, "\n\n".join(failures)


@pytest.mark.parametrize(
    ("family", "dtype"),
    [(family, dtype) for family, (dtypes, _) in FAMILIES.items() for dtype in dtypes],
    ids=str,
)
def test_static_shapes(family, dtype, device):
    function = family_function(family)
    engine = compile_function(function, sample(5, dtype), sample(5, dtype), device=device)
    assert_family_matches(engine, function, 5, dtype, device)


@pytest.mark.parametrize("family", FAMILIES)
def test_dynamic_shapes(family, device):
    dtype = FAMILIES[family][0][0]
    function = family_function(family)
    rows = roost.Input(
        min_shape=(1, 6), opt_shape=(5, 6), max_shape=(40, 6), dtype=dtype, dims=("rows", None)
    )
    engine = compile_function(function, rows, rows, device=device)
    for count in (1, 2, 5, 37):
        assert_family_matches(engine, function, count, dtype, device)


@pytest.mark.parametrize("family", [name for name in FAMILIES if name not in NEVER_IN_PYTORCH])
def test_every_operator_also_runs_in_pytorch(family, device, monkeypatch):
    monkeypatch.setattr(FallbackOps, "__contains__", lambda _, target: target.startswith("aten."))
    dtype, function = FAMILIES[family][0][0], family_function(family)
    engine = compile_function(function, sample(5, dtype), sample(5, dtype), device=device)
    assert engine.report.fallbacks
    assert_family_matches(engine, function, 5, dtype, device)


ATTENTION = {
    "plain": ((2, 4, 5, 16), (2, 4, 7, 16), None, {}),
    "scaled": ((2, 4, 5, 16), (2, 4, 7, 16), None, {"scale": 0.7}),
    "causal": ((2, 4, 7, 16), (2, 4, 7, 16), None, {"is_causal": True}),
    "causal with more keys": ((1, 2, 3, 8), (1, 2, 7, 8), None, {"is_causal": True}),
    "causal with more queries": ((1, 2, 7, 8), (1, 2, 3, 8), None, {"is_causal": True}),
    "bool mask": ((2, 4, 5, 16), (2, 4, 7, 16), ((2, 1, 5, 7), torch.bool), {}),
    "float mask": ((2, 4, 5, 16), (2, 4, 7, 16), ((5, 7), torch.float32), {}),
    "grouped": ((2, 6, 5, 16), (2, 2, 7, 16), None, {"enable_gqa": True}),
    "broadcast keys": ((2, 4, 5, 16), (1, 1, 7, 16), None, {}),
    "rank 2": ((5, 16), (7, 16), None, {}),
    "rank 3": ((3, 5, 16), (3, 7, 16), ((3, 1, 7), torch.bool), {}),
    "rank 5": ((2, 3, 2, 5, 8), (2, 3, 2, 7, 8), ((3, 1, 5, 7), torch.float32), {}),
}


@pytest.mark.parametrize("case", ATTENTION)
def test_attention(case, device):
    queries, keys, mask, options = ATTENTION[case]
    inputs = [torch.randn(queries), torch.randn(keys), torch.randn(*keys[:-1], 24)]
    if mask:
        inputs.append(torch.randn(mask[0]) > 0 if mask[1] == torch.bool else torch.randn(mask[0]))

    def attend(*tensors):
        return F.scaled_dot_product_attention(*tensors, **options)

    assert_matches(compile_function(attend, *inputs, device=device)(*on(device, inputs)), attend(*inputs))


def test_python_scalar_is_not_rounded_to_half(device):
    x = torch.full((3,), 2**-10, dtype=torch.float16)
    assert compile_function(lambda x: x * 131072.0, x, device=device)(x.to(device)).tolist() == [128] * 3


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True),
        lambda: torch.nn.Sequential(
            torch.nn.BatchNorm1d(5), torch.nn.Linear(16, 3), torch.nn.ReLU(inplace=True)
        ),
    ],
    ids=["encoder layer", "batch norm"],
)
def test_library_modules(make, device):
    model, x = make().eval(), torch.randn(2, 5, 16)
    for tensor in model.state_dict().values():
        if tensor.dim() == 1:
            tensor.uniform_(0.5, 1.5)
    assert_matches(roost.compile(model, (x,), device=device)(x.to(device)), model(x))
