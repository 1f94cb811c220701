"""Sorts and scatters that are long enough for every pass of their kernels."""

import pytest
import torch
from support import assert_matches, compile_function, on

import roost

pytestmark = pytest.mark.opencl


def long_vector(dtype, name=None):
    return roost.Input(min_shape=(1,), opt_shape=(9,), max_shape=(1 << 20,), dtype=dtype, dims=(name,))


def test_sorts_are_stable_at_any_length(device):
    def sorts(x):
        keys = x, x.double(), x.nan_to_num(0, 9, -9).long() * 2**40
        return [key.argsort(stable=True, descending=i == 1) for i, key in enumerate(keys)]

    rows = roost.Input(min_shape=(3, 1), opt_shape=(3, 9), max_shape=(3, 1 << 20), dtype=torch.float32)
    engine = compile_function(sorts, rows, device=device, require_full_compilation=True)
    for length in (1, 2, 64, 65, 256, 257, 1025, 50_000):
        x = torch.randint(-300, 300, (3, length)) / torch.randint(-2, 3, (3, length))
        assert_matches(engine(on(device, x)), sorts(x))


def test_a_scatter_takes_its_updates_in_order(device):
    def scatters(x, index, updates):
        return x.scatter(0, index, updates), x.scatter_add(0, index, updates)

    inputs = long_vector(torch.float32), long_vector(torch.int64, "n"), long_vector(torch.float32, "n")
    engine = compile_function(scatters, *inputs, device=device, require_full_compilation=True)
    for places, count in ((1, 1), (1000, 7), (3, 5000), (70_000, 100_000)):
        inputs = torch.randn(places), torch.randint(places, (count,)), torch.randn(count)
        assert_matches(engine(*on(device, inputs)), scatters(*inputs), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bool], ids=str)
def test_rows_of_narrow_types_are_scattered(dtype, device):
    def scatters(x, index, rows):
        return x.index_copy(0, index[:2], rows[:2]), x.index_add(0, index, rows)

    inputs = torch.randint(2, (5, 9)).to(dtype), torch.tensor([4, 1, 4]), torch.randint(2, (3, 9)).to(dtype)
    engine = compile_function(scatters, *inputs, device=device, require_full_compilation=True)
    assert_matches(engine(*on(device, inputs)), scatters(*inputs))


@pytest.mark.parametrize("stray", [4, -1, 2**40])
def test_a_stray_index_is_a_fault_of_the_call(stray, device):
    x, index = torch.zeros(4), torch.tensor([1, 3])
    engine = compile_function(lambda x, index: x.scatter(0, index, 1.0), x, index, device=device)
    with pytest.raises(roost.InputError, match=f"aten.scatter: index {stray} is out of range .* size 4"):
        engine(*on(device, (x, torch.tensor([1, stray]))))
        engine.synchronize()
    assert engine(*on(device, (x, index))).tolist() == [0, 1, 0, 1]


def test_the_kernels_compile_for_cuda():
    def kernels(x, index):
        return (
            x.sort().values,
            x.scatter(0, index, x),
            x.scatter_reduce(0, index, x, "amax"),
            torch.rand_like(x),
        )

    inputs = [long_vector(dtype, "n") for dtype in (torch.float16, torch.int64)]
    assert compile_function(kernels, *inputs, arch="sm_90").report.kernel_count > 0
