"""PyTorch's own operator samples. `--all-operators -s` runs every operator, and prints each outcome."""

import collections
import random
import warnings

import pytest
import torch
from support import Function, assert_matches, on
from torch.utils import _pytree as pytree

import roost

pytest.importorskip("expecttest", reason="PyTorch's operator samples need it")
from torch.testing._internal.common_methods_invocations import op_db

OPERATORS_IN_SLICE = 24
SAMPLES = 5
LEAST_COMPILED = 0.85

# Only their shapes and dtypes are compared. test_random.py checks the distributions.
UNDETERMINED = (
    *(
        "empty",
        "new_empty",
        "resize_",
        "rand",
        "bernoulli",
        "cauchy",
        "exponential",
        "geometric",
        "log_normal",
    ),
    *(
        "multinomial",
        "normal",
        "uniform",
        "pca_lowrank",
        "svd_lowrank",
        "nn.functional.fractional_max_pool",
        "nn.functional.rrelu",
    ),
)


def name_of(info):
    return f"{info.name}.{info.variant_test_name}".rstrip(".")


def tensors_in(structure):
    return [leaf for leaf in pytree.tree_leaves(structure) if isinstance(leaf, torch.Tensor)]


def as_model(info, samples):
    """One model for all the samples, with their tensors as its inputs."""

    def run(*tensors):
        given = iter(tensors)
        calls = pytree.tree_map_only(torch.Tensor, lambda _: next(given), samples)
        return tensors_in([info.op(first, *args, **kwargs) for first, args, kwargs in calls])

    return Function(run), tuple(tensor.clone() for tensor in tensors_in(samples))


def try_samples(info, samples, device):
    """A wrong value, or any error but a refusal, is raised."""
    model, inputs = as_model(info, samples)
    try:
        engine = roost.compile(model, inputs, device=device)
    except roost.Error as error:
        try:
            torch.export.export(model, inputs, strict=False)
        except Exception:
            return "does not export"
        if not isinstance(error, roost.UnsupportedError) and all(x.layout == torch.strided for x in inputs):
            raise
        return f"refused: {' '.join(str(error).split())}"
    found, expected = [torch.as_tensor(x) for x in engine(*on(device, inputs))], model(*inputs)
    if info.name.startswith(UNDETERMINED):
        assert [(x.shape, x.dtype) for x in found] == [(x.shape, x.dtype) for x in expected]
    else:
        assert_matches(found, expected, rtol=1e-4, atol=1e-4)
    lacking = sorted({f"{fallback.op} ({fallback.reason})" for fallback in engine.report.fallbacks})
    return f"falls back: {', '.join(lacking)}" if lacking else "compiled"


def try_operator(info, device):
    torch.manual_seed(0)
    samples = [(s.input, s.args, s.kwargs) for s in info.sample_inputs("cpu", torch.float32)]
    samples = random.Random(0).sample(samples, min(SAMPLES, len(samples)))
    with warnings.catch_warnings(action="ignore"):
        return try_samples(info, samples, device)


def test_operator_samples(device, request):
    operators = [info for info in op_db if torch.float32 in info.supported_dtypes("cpu")]
    is_whole = request.config.getoption("--all-operators")
    if not is_whole:
        operators = random.Random(0).sample(operators, OPERATORS_IN_SLICE)
    outcomes = {}
    for info in operators:
        try:
            outcome = try_operator(info, device)
        except Exception as error:
            outcome = f"wrong: {type(error).__name__} {' '.join(str(error).split())}"
        outcomes[name_of(info)] = outcome
        print(f"{name_of(info)}: {outcome}", flush=True)
    tally = collections.Counter(outcome.split(":")[0] for outcome in outcomes.values())
    print(dict(tally))
    assert not {name: outcome for name, outcome in outcomes.items() if outcome.startswith("wrong")}
    if is_whole:
        assert tally["compiled"] >= LEAST_COMPILED * (len(outcomes) - tally["does not export"])
