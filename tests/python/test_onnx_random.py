"""ONNX's random operators, by their distributions."""

import math

import numpy as np
import pytest
from onnx_text import floats, parse

import roost

COUNT = 20_000
# The Kolmogorov-Smirnov distance that a sample of the right distribution exceeds once in a million times.
LIMIT = math.sqrt(math.log(2e6) / 2 / COUNT)
X = np.full(COUNT, 0.25, np.float32)


def engine_for(nodes, device, outputs="y", **initializers):
    model = parse(f"g (float[n] x) => ({outputs}) {{ {nodes} }}", **initializers)
    return roost.compile(model, device=device, require_full_compilation=True)


def normal(y):
    return (1 + np.vectorize(math.erf)((y - 3) / 2 / math.sqrt(2))) / 2


@pytest.mark.parametrize(
    ("node", "cumulative"),
    [
        (f"RandomUniform<shape=[{COUNT}], low=-1.0, high=3.0>()", lambda y: (y + 1) / 4),
        ("RandomUniformLike<dtype=11>(x)", lambda y: y),
        (f"RandomNormal<shape=[{COUNT}], mean=3.0, scale=2.0, dtype=10>()", normal),
        ("RandomNormalLike<mean=3.0, scale=2.0>(x)", normal),
    ],
)
def test_continuous_distributions(node, cumulative, device):
    engine = engine_for(f"y = {node}", device)
    engine.seed(0)
    assert np.abs(cumulative(np.sort(engine(X)).astype(np.float64)) - np.arange(COUNT) / COUNT).max() < LIMIT


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("Bernoulli<dtype=6>(x)", [0.75, 0.25]),
        (f"Multinomial<sample_size={COUNT}>(logits)", [0.125, 0, 0.875]),
    ],
)
def test_discrete_distributions(node, expected, device):
    engine = engine_for(f"y = {node}", device, logits=floats(0, -np.inf, math.log(7))[None])
    engine.seed(0)
    found = np.bincount(engine(X).ravel()) / COUNT
    np.testing.assert_allclose(found, expected, atol=LIMIT)
    np.testing.assert_array_equal(found == 0, np.array(expected) == 0)


def test_dropout_in_training_mode_scales_what_it_keeps(device):
    engine = engine_for(
        "y, kept = Dropout(x, ratio, training)", device, "y, kept", ratio=np.float32(0.75), training=True
    )
    engine.seed(0)
    y, kept = engine(X)
    assert abs(kept.mean() - 0.25) < LIMIT
    np.testing.assert_array_equal(y, kept)


def test_nodes_draw_apart_and_a_seed_attribute_repeats_across_engines(device):
    nodes = "a = RandomUniformLike(x) b = RandomUniformLike(x) seeded = RandomUniformLike<seed=5.0>(x)"
    engine, other = (engine_for(nodes, device, "a, b, seeded") for _ in range(2))
    first, second = engine(X), engine(X)
    assert len({values.tobytes() for values in (*first, *second)}) == 6
    for expected in (first, second):
        found = other(X)
        assert [np.array_equal(*pair) for pair in zip(found, expected, strict=True)] == [False, False, True]


def test_an_engine_that_compiles_at_its_calls_has_one_generator(device):
    model = parse(
        "g (float[2, 3] x, int64[1] axes) => (float[a, b] y) "
        "{ s = ReduceSum(x, axes) y = RandomNormalLike(s) }"
    )
    engine, x = roost.compile(model, device=device), np.zeros((2, 3), np.float32)
    series = []
    for _ in range(2):
        engine.seed(2)
        series.append([engine(x, np.array([axis])).tolist() for axis in (0, 1)])
    assert series[0] == series[1]
    assert engine.random_state == (2, 2)
