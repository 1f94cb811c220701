import numpy as np
import pytest
import torch
from support import compile_function

import roost

GOOD = torch.ones(2, 3)

BAD_CALLS = {
    "too few": (lambda: (), "'input' is missing"),
    "too many": (lambda: (GOOD, GOOD), "at most 1 positional arguments, but found 2"),
    "dtype": (lambda: (GOOD.double(),), "input.*float32.*float64"),
    "complex": (lambda: (GOOD.cfloat(),), "'input'.*complex"),
    "rank": (lambda: (GOOD[0],), r"input.*\[2, 3\].*\[3\]"),
    "size": (lambda: (torch.ones(2, 4),), r"input.*3.*4"),
    "no tensor": (lambda: ([1, 2, 3],), "'input' must be a tensor.*list"),
    "none": (lambda: (None,), "'input' must be a tensor.*None"),
    "meta": (lambda: (GOOD.to("meta"),), "'input'.*meta"),
    "fake": (lambda: (torch._subclasses.FakeTensorMode().from_tensor(GOOD),), "'input'.*FakeTensor"),
    "sparse": (lambda: (GOOD.to_sparse(),), "'input'.*sparse"),
    "no memory": (lambda: (torch._efficientzerotensor(2, 3),), "'input'.*memory"),
    "byte order": (lambda: (np.ones((2, 3), np.dtype(np.float32).newbyteorder()),), "'input'.*byte order"),
}


def test_a_bad_call_is_named_and_the_engine_stays_usable(device):
    engine = roost.compile(torch.nn.ReLU(), (GOOD,), device=device)
    for arguments, message in BAD_CALLS.values():
        with pytest.raises(roost.InputError, match=message):
            engine(*arguments())
        assert engine(GOOD).tolist() == GOOD.tolist()


def test_a_bad_run_is_named_and_the_engine_stays_usable(device):
    engine = roost.compile(torch.nn.ReLU(), (GOOD,), device=device)
    for inputs, outputs, message in [
        ({}, None, "'input' is missing"),
        ({"input": GOOD, "mask": GOOD}, None, "no input 'mask'; it has 'input'"),
        ([GOOD], None, "must map names to tensors"),
        ({"input": GOOD}, {"y": GOOD.clone()}, "no output 'y'; it has 'output_0'"),
        ({"input": GOOD}, {"output_0": torch.empty(2, 4)}, "output_0"),
        ({"input": GOOD}, {"output_0": GOOD.half()}, "output_0.*float16"),
    ]:
        with pytest.raises(roost.InputError, match=message):
            engine.run(inputs, outputs)
        assert engine.run({"input": GOOD})["output_0"].tolist() == GOOD.tolist()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"device": "cuda:99"}, roost.DeviceError, "cuda:99"),
        ({"device": "npu:0"}, roost.DeviceError, "npu:0"),
        ({"device": "abacus"}, roost.DeviceError, "abacus"),
        ({"precision": "fp12"}, roost.Error, "fp12"),
        ({"precision": torch.float16}, roost.InputError, "precision"),
        ({"workspace_size": -1}, roost.InputError, "workspace_size"),
        ({"fallback_ops": 3}, roost.InputError, "fallback_ops"),
        ({"threads": -1}, roost.InputError, "threads"),
        ({"inputs": ()}, roost.InputError, "missing.*'input'"),
        ({"inputs": (torch.ones(2, 5),)}, roost.InputError, r"input: float32\[2, 5\]"),
        ({"inputs": {"input": GOOD}}, roost.InputError, "kwarg_inputs"),
        ({"inputs": (object(),)}, roost.UnsupportedError, "'input'.*object"),
        ({"weights": {"wait": GOOD}}, roost.WeightError, "'wait'"),
        ({"weights": {"bias": GOOD}}, roost.WeightError, r"'bias'.*\[2\].*\[2, 3\]"),
        ({"weights": {"bias": torch.ones(2).cfloat()}}, roost.WeightError, "'bias'"),
        ({"model": 7}, roost.UnsupportedError, "int"),
    ],
)
def test_bad_compile(options, error, message):
    with pytest.raises(error, match=message):
        roost.compile(**{"model": torch.nn.Linear(3, 2), "inputs": (GOOD,)} | options)


def test_unsupported_operators_are_listed_together():
    def function(x):
        return torch.nn.functional.dropout(x, training=True), x.as_strided([2], [3]), torch.fft.fft(x)

    with pytest.raises(roost.UnsupportedError) as raised:
        compile_function(function, GOOD)
    listed = [line.split()[0] for line in str(raised.value).splitlines()[1:]]
    assert listed == ["aten.native_dropout", "aten.as_strided", "the"]


def test_branching_on_values_is_unsupported():
    with pytest.raises(roost.UnsupportedError, match="depend on the values"):
        compile_function(lambda x: x if x.sum() > 0 else -x, GOOD)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"shape": (2,), "max_shape": (3,)},
        {"shape": (-1, 3)},
        {"shape": (2.5,)},
        {"min_shape": (1,), "opt_shape": (5,), "max_shape": (4,)},
        {"min_shape": (1,), "max_shape": (4, 4)},
        {"shape": (2,), "dims": ("a", "b")},
        {"shape": (2,), "dtype": "quaternion"},
    ],
    ids=str,
)
def test_bad_input_description(arguments):
    with pytest.raises(roost.InputError):
        roost.Input(**arguments)
