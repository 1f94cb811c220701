"""PyTorch's branches, loops and recurrent layers."""

import pytest
import torch
from support import assert_matches, compile_function, on, vector
from torch import nn

import roost


def rows(width):
    return roost.Input(min_shape=(1, width), opt_shape=(4, width), max_shape=(50, width))


class Branching(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Linear(3, 3), nn.Linear(3, 3)

    def forward(self, x):
        y = torch.cond(
            x.sum() > 0, lambda x: self.left(x).relu_(), lambda x: self.right(x.swapaxes(1, -1)), (x,)
        )
        return y + 1


@pytest.mark.opencl
def test_cond_follows_each_calls_values(device):
    model = Branching()
    engine = roost.compile(model, (rows(3),), device=device, require_full_compilation=True)
    for x in (torch.rand(4, 3), -torch.rand(7, 3), torch.rand(1, 3)):
        assert_matches(engine(on(device, x)), model(x))
    assert set(engine.weights) == set(model.state_dict())


def test_while_loop_runs_as_often_as_the_values_ask(device):
    def halve(x, limit):
        return torch.while_loop(
            lambda n, x: x.max() > limit, lambda n, x: (n + 1, x / 2), (x.new_zeros(()), x)
        )

    engine = compile_function(
        halve, vector(1, 9), torch.ones(()), device=device, require_full_compilation=True
    )
    for top, trips in ((0.5, 0), (3, 2), (1000, 10)):
        x = torch.tensor([top, 0.25, -1.0])
        count, halved = engine(*on(device, (x, torch.ones(()))))
        assert (count.item(), halved.tolist()) == (trips, (x / 2**trips).tolist())


@pytest.mark.parametrize("length", [3, 37])
def test_scan_and_map_step_along_the_first_axis(length, device):
    from torch._higher_order_ops.map import map as map_slices
    from torch._higher_order_ops.scan import scan

    def steps(x):
        last, sums = scan(lambda total, row: (total + row, total + row), torch.zeros_like(x[0]), x)
        return last, sums, map_slices(lambda row, other: row * other, x, x[0] + 1)

    x = torch.randn(length, 2)
    engine = compile_function(steps, x, device=device, require_full_compilation=True)
    assert_matches(engine(on(device, x)), (x.sum(0), x.cumsum(0), x * (x[0] + 1)))


def test_a_check_on_values_is_made_on_each_call(device):
    def head(x, count):
        n = count.item()
        torch._check(n >= 1)
        torch._check(n <= x.shape[0])
        return x[:n] * 2

    x = torch.arange(5.0)
    engine = compile_function(head, x, torch.tensor(2), device=device)
    assert engine(*on(device, (x, torch.tensor(3)))).tolist() == [0, 2, 4]
    with pytest.raises(roost.InputError, match="the model's check"):
        engine(*on(device, (x, torch.tensor(6))))


LAYERS = {
    "lstm": lambda: nn.LSTM(4, 5, num_layers=2, bidirectional=True, batch_first=True, dropout=0.5),
    "projected": lambda: nn.LSTM(4, 5, proj_size=3, bias=False),
    "gru": lambda: nn.GRU(4, 5, bidirectional=True),
    "relu": lambda: nn.RNN(4, 5, nonlinearity="relu"),
    "tanh": lambda: nn.RNN(4, 5, num_layers=2, batch_first=True),
}


@pytest.mark.parametrize("kind", LAYERS)
def test_recurrent_layers_take_any_length_and_batch(kind, device):
    model = LAYERS[kind]().eval()
    varying = roost.Input(min_shape=(1, 1, 4), opt_shape=(6, 7, 4), max_shape=(40, 40, 4))
    engine = roost.compile(model, (varying,), device=device, require_full_compilation=True)
    for shape in ((1, 1, 4), (8, 3, 4), (17, 19, 4)):
        x = torch.randn(shape)
        assert_matches(engine(on(device, x)), model(x))


def test_a_length_stays_open_when_other_operators_are_decomposed(device):
    model = nn.LSTM(8, 3)
    model.register_forward_pre_hook(lambda _, inputs: torch.hstack(2 * inputs))
    engine, x = roost.compile(model.eval(), (rows(4),), device=device), torch.randn(11, 4)
    assert_matches(engine(on(device, x)), model(x))


def test_a_short_fixed_sequence_needs_no_loop(device):
    model, inputs = nn.LSTM(4, 5).eval(), (torch.randn(6, 2, 4), (torch.randn(1, 2, 5), torch.randn(1, 2, 5)))
    engine = roost.compile(model, inputs, device=device)
    assert_matches(engine(*on(device, inputs)), model(*inputs))
    assert len(engine.report.segments) == 1
