import pytest
import torch
from support import assert_matches, compile_function, on, vector

import roost


def assert_right_at(sizes, function, engine, device):
    for size in sizes:
        x = torch.randn(size)
        assert_matches(engine(on(device, x)), function(x))


@pytest.mark.parametrize("name", ["n", None], ids=["named", "inferred"])
def test_shared_size(name, device):
    shared = roost.Input(min_shape=(1,), opt_shape=(1,), max_shape=(8,), dims=(name,))
    engine = compile_function(torch.add, shared, shared, device=device)
    label = name or "args_0.shape[0]"
    assert [info.shape for info in (*engine.inputs.values(), *engine.outputs.values())] == [(label,)] * 3
    with pytest.raises(roost.InputError, match=r"1 to 8.*9|9.*1 to 8"):
        engine(torch.ones(9), torch.ones(9))
    with pytest.raises(roost.InputError, match="args_1"):
        engine(torch.ones(2), torch.ones(3))
    for size in (1, 5, 8):
        assert engine(*[torch.ones(size, device=device)] * 2).tolist() == [2] * size


def test_sizes_vary_independently(device):
    engine = compile_function(lambda a, b: torch.cat([a, b]), vector(1, 8), vector(1, 8), device=device)
    assert engine(torch.ones(1), torch.zeros(3)).tolist() == [1, 0, 0, 0]


def test_a_name_ties_sizes_that_the_model_does_not():
    engine = compile_function(lambda a, b: torch.cat([a, b]), vector(1, 8, name="n"), vector(1, 8, name="n"))
    with pytest.raises(roost.InputError, match="args_1"):
        engine(torch.ones(1), torch.zeros(3))


def test_a_size_derived_from_another(device):
    engine = compile_function(lambda a, b: a.repeat(2) + b, vector(1, 4), vector(2, 8), device=device)
    assert engine(torch.ones(1), torch.ones(2)).tolist() == [2, 2]
    with pytest.raises(roost.InputError):
        engine(torch.ones(2), torch.ones(5))


SIZE_SENSITIVE = {
    "tail": lambda x: x[1:],
    "head": lambda x: x[:2] * 2,
    "long head": lambda x: x[:4].sum(),
    "last three": lambda x: x[-3:],
    "every other": lambda x: x[::2],
    "difference": lambda x: x.diff(),
    "second half": lambda x: x[x.shape[0] // 2 :],
    "branch without effect": lambda x: x + 1 if x.shape[0] > 1 else 1 + x,
}


@pytest.mark.parametrize("case", SIZE_SENSITIVE)
def test_every_size_in_range_works(case, device):
    function = SIZE_SENSITIVE[case]
    assert_right_at(range(1, 10), function, compile_function(function, vector(1, 9), device=device), device)


@pytest.mark.opencl
def test_size_zero_works_when_it_is_in_range(device):
    def function(x):
        return x * 2, x.sum()

    assert_right_at([0, 1, 4], function, compile_function(function, vector(0, 4), device=device), device)


@pytest.mark.parametrize(
    ("function", "low", "where"),
    [
        (lambda x: x + 1 if x.shape[0] == 1 else x - 1, 1, "n is 1"),
        (lambda x: x + 1 if x.shape == (1,) else x - 1, 1, "n is 1"),
        (lambda x: x + 1 if x.numel() == 0 else x - 1, 0, "n is 0"),
        (lambda x: x + 1 if x.shape[0] < 5 else x - 1, 2, "n is 2 to 4"),
        (lambda x: x * x[:2].shape[0], 1, "n is 1"),
        (lambda x: x.squeeze(0), 1, "n is 1"),
    ],
)
def test_a_branch_inside_the_range_is_refused(function, low, where):
    with pytest.raises(roost.UnsupportedError, match=f"another path where {where};"):
        compile_function(function, vector(low, 8, name="n"))
    assert_right_at([5, 8], function, compile_function(function, vector(5, 8)), "cpu")


def test_a_range_beyond_the_model_is_refused():
    table = torch.arange(6.0)
    spec = roost.Input(min_shape=(1,), opt_shape=(4,), max_shape=(8,), dims=("n",))
    with pytest.raises(roost.InputError, match="beyond what the model allows where n is 7 to 8"):
        compile_function(lambda x: x + table[: x.shape[0]], spec)


def test_a_size_that_the_model_fixes_is_refused():
    with pytest.raises(roost.InputError, match="n is declared as 1 to 4, but the model fixes it at 4"):
        roost.compile(torch.nn.Linear(4, 2), (vector(1, 4, name="n"),))


def test_divisibility_is_checked_on_each_call():
    def function(x):
        return x.view(-1, 4).sum(1)

    engine = compile_function(function, vector(1, 16))
    with pytest.raises(roost.InputError, match="10"):
        engine(torch.ones(10))
    assert_right_at([4, 12], function, engine, "cpu")


def test_a_size_that_happens_to_equal_another_stays_dynamic():
    def function(x):
        return x.t().reshape(2, -1, 3)

    engine = compile_function(function, roost.Input(min_shape=(1, 6), opt_shape=(6, 6), max_shape=(9, 6)))
    assert_right_at([(rows, 6) for rows in range(1, 10)], function, engine, "cpu")


def test_a_condition_on_two_sizes_is_checked_on_each_call():
    engine = compile_function(lambda a, b: a if a.shape[0] < b.shape[0] else -a, vector(1, 4), vector(2, 8))
    assert engine(torch.ones(1), torch.ones(2)).item() == 1
    with pytest.raises(roost.InputError, match="<"):
        engine(torch.ones(3), torch.ones(2))


def test_a_condition_that_only_part_of_the_range_reaches_is_checked_there():
    def function(a, b):
        return -a if a.shape[0] < 4 and a.shape[0] > b.shape[0] else a

    specs = [roost.Input(min_shape=(2,), opt_shape=(optimum,), max_shape=(8,)) for optimum in (6, 7)]
    engine = compile_function(function, *specs)
    for rows, others in ((6, 2), (3, 5)):
        assert engine(torch.ones(rows), torch.ones(others)).tolist() == [1] * rows
    with pytest.raises(roost.InputError, match="do not fit the model"):
        engine(torch.ones(3), torch.ones(2))
