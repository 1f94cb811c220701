import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import Function, assert_matches, compile_function, on

import roost


def chained(x):
    return (x + 1).mul_(2).relu_().add_(x.double())


def through_a_view(x):
    y = x + 1
    y[:, 1:3] *= 2
    y[0] = 7
    y.t()[::2].neg_()
    return y


def seen_by_an_earlier_view(x):
    y = x + 1
    row = y[0]
    y.zero_()
    return row


def through_dropout(x):
    y = x + 1
    F.dropout(y, 0.5, training=False).add_(1)
    return y


def under_a_mask(x):
    y = x.clone()
    y[y < 0] = 0.5
    y[:, torch.tensor([True, False, False, True])] = -1
    return y


def into_an_empty_tensor(x):
    y = torch.empty(2, *x.shape, device=x.device)
    y[0], y[1] = x, -x
    return y


def into_an_out_argument(x):
    y = torch.empty_like(x)
    torch.add(x, 1, out=y)
    return y


def of_the_input(x):
    x += 1
    return 2 * x


def of_a_part_of_the_input(x):
    before = x.sum()
    x[:, 0] = x[:, 1]
    return before


def of_the_input_from_its_mirror(x):
    return x.copy_(x.flip(1))


@pytest.mark.parametrize(
    "function",
    [
        chained,
        through_a_view,
        seen_by_an_earlier_view,
        through_dropout,
        under_a_mask,
        into_an_empty_tensor,
        into_an_out_argument,
        of_the_input,
        of_a_part_of_the_input,
        of_the_input_from_its_mirror,
    ],
)
@pytest.mark.opencl
def test_writes_give_eagers_answer(function, device):
    engine = compile_function(function, roost.Input(min_shape=(1, 4), max_shape=(5, 4)), device=device)
    for x in (torch.randn(1, 4), torch.randn(4, 3).t()):
        given = on(device, x)
        assert_matches(engine(given), function(x))
        assert_matches(given, x)


def test_compiling_leaves_the_example_alone():
    x = torch.zeros(3)
    compile_function(of_the_input, x)
    assert x.tolist() == [0, 0, 0]


def test_a_written_input_must_be_writable():
    engine, x = compile_function(of_the_input, torch.zeros(3)), np.zeros(3, np.float32)
    engine(x)
    x.flags.writeable = False
    with pytest.raises(roost.InputError, match="'args_0' must be a writable"):
        engine(x)
    assert x.tolist() == [1, 1, 1]


@pytest.mark.parametrize("is_buffer", [True, False])
def test_a_model_that_writes_to_itself_is_refused(is_buffer):
    model = Function(lambda x: x + model.count.add_(1))
    if is_buffer:
        model.register_buffer("count", torch.zeros(1))
    else:
        model.count = torch.zeros(1)
    with pytest.raises(roost.UnsupportedError, match="count"):
        roost.compile(model, (torch.ones(1),))
    assert model.count.item() == 0


def test_a_write_that_reaches_the_input_only_at_some_strides_is_refused():
    with pytest.raises(roost.UnsupportedError, match="depends on that input's strides"):
        compile_function(lambda x: x.contiguous().add_(1), torch.ones(2, 3))
