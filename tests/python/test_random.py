"""Random operators, by their distributions, and the generator behind them."""

import math
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import compile_function, on, vector
from torch import distributions

import roost
import roost.dynamo
from roost.dynamo import backend

COUNT = 20_000
# The Kolmogorov-Smirnov distance that a sample of the right distribution exceeds once in a million times.
LIMIT = math.sqrt(math.log(2e6) / 2 / COUNT)


def draw(function, device, example=None):
    example = torch.zeros(COUNT) if example is None else example
    engine = compile_function(function, example, device=device, require_full_compilation=True)
    engine.seed(1)
    return engine(on(device, example))


@pytest.mark.opencl
def test_continuous_distributions(device):
    cases = [
        (torch.rand_like, distributions.Uniform(0, 1)),
        (lambda x: torch.rand_like(x.double()), distributions.Uniform(0, 1)),
        (lambda x: x.clone().uniform_(-2, 5), distributions.Uniform(-2, 5)),
        (torch.randn_like, distributions.Normal(0, 1)),
        (lambda x: torch.normal(x + 3, 2.0), distributions.Normal(3, 2)),
        (lambda x: (torch.randn_like(x) + torch.randn_like(x)) / 2**0.5, distributions.Normal(0, 1)),
        (lambda x: x.clone().exponential_(3), distributions.Exponential(3.0)),
        (lambda x: x.clone().cauchy_(1, 2), distributions.Cauchy(1, 2)),
        (lambda x: x.clone().log_normal_(0, 0.5), distributions.LogNormal(0, 0.5)),
    ]
    samples = draw(lambda x: [function(x) for function, _ in cases], device)
    for sample, (_, expected) in zip(samples, cases, strict=True):
        distance = expected.cdf(sample.cpu().sort().values) - torch.arange(COUNT) / COUNT
        assert distance.abs().max() < LIMIT, expected
        ranks = expected.cdf(sample.cpu())
        assert torch.corrcoef(torch.stack([ranks[1:], ranks[:-1]]))[0, 1].abs() < 5 / COUNT**0.5


def test_discrete_distributions(device):
    weights = torch.tensor([1.0, 0.0, 2.0, 5.0])
    cases = [
        (lambda x: torch.bernoulli(x + 0.25), [0.75, 0.25]),
        (lambda x: x.bool().bernoulli_(), [0.5, 0.5]),
        (lambda x: torch.randint_like(x, 1, 4), [0, 1 / 3, 1 / 3, 1 / 3]),
        (lambda x: x.clone().geometric_(0.5).clamp(max=3), [0, 0.5, 0.25, 0.25]),
        (lambda x: weights.to(x.device).multinomial(COUNT, replacement=True), weights / 8),
        (lambda x: (x[:, None] + weights.to(x.device)).multinomial(1), weights / 8),
        (lambda x: (x[:, None] + weights.to(x.device)).multinomial(3)[:, 0], weights / 8),
    ]
    *samples, order = draw(lambda x: [*(function(x) for function, _ in cases), torch.randperm(COUNT)], device)
    for sample, (_, expected) in zip(samples, cases, strict=True):
        found = sample.cpu().flatten().long().bincount() / COUNT
        torch.testing.assert_close(found, torch.as_tensor(expected), rtol=0, atol=LIMIT)
        assert torch.equal(found == 0, torch.as_tensor(expected) == 0)
    assert order.sort().values.tolist() == list(range(COUNT)) != order.tolist()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_a_narrow_uniform_number_stays_below_one(dtype, device):
    assert 0.99 < draw(torch.rand_like, device, torch.zeros(COUNT, dtype=dtype)).max() < 1


@pytest.mark.opencl
def test_a_state_replays_a_call_and_a_seed_starts_over(device):
    engine, twin = (compile_function(torch.rand_like, vector(1, 99), device=d) for d in (device, "cpu"))
    x = on(device, torch.zeros(50))
    assert engine.random_state != twin.random_state
    for one in (engine, twin):
        one.seed(-7)
    first = [engine(x).tolist() for _ in range(4)]
    assert len({tuple(values) for values in first}) == 4
    assert twin(x).tolist() == first[0]

    state = engine.random_state
    assert state == (2**64 - 7, 4)
    fifth = engine(x).tolist()
    engine.random_state = state
    assert engine(x).tolist() == fifth
    engine.seed(-7)
    assert engine(x).tolist() == first[0]
    engine.seed(8)
    assert engine(x).tolist() != first[0]
    with pytest.raises(roost.InputError, match="integer seed"):
        engine.seed(0.5)


def test_manual_seed_decides_under_torch_compile(device):
    fast, x = (
        torch.compile(lambda x: x + torch.rand_like(x), backend=backend, options={"device": device}),
        torch.zeros(8, device=device),
    )
    series = []
    for _ in range(2):
        torch.manual_seed(4)
        series.append([fast(x).tolist() for _ in range(2)])
    assert series[0] == series[1] and series[0][0] != series[0][1]


def test_concurrent_calls_never_draw_alike(device):
    x = on(device, torch.zeros(8))
    engine = compile_function(torch.rand_like, x, device=device)
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: tuple(engine(x).tolist()), range(200)))) == 200


def test_each_trip_of_a_loop_draws_afresh(device):
    def noise(x):
        def step(i, rows):
            return i + 1, torch.cat([rows[1:], torch.rand_like(rows[:1])])

        return torch.while_loop(lambda i, _: i < 6, step, (x.new_zeros(()), x))[1]

    assert draw(noise, device, torch.zeros(6, 2, dtype=torch.float64)).unique().numel() == 12


@pytest.mark.only_on("cuda")
def test_a_captured_call_draws_afresh_on_each_replay(device):
    x = torch.zeros(8, device=device)
    engine = compile_function(lambda x: x + torch.rand_like(x), x, device=device)
    engine.seed(3)
    expected = [engine(x).tolist() for _ in range(3)]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = engine(x)
    engine.seed(3)
    for values in expected:
        graph.replay()
        assert y.tolist() == values
