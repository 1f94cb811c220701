import math

import pytest
import torch
from models import batch_for, build
from torch import nn

import roost


def network():
    return nn.Sequential(nn.Linear(8, 8), nn.ReLU(inplace=True), nn.Sequential(nn.Linear(8, 8), nn.Tanh()))


@pytest.mark.parametrize("precision", [None, "fp16"])
def test_a_right_engine_matches(precision, device):
    model = build("bert")
    batch = batch_for(model, 2, 9, padded=True)
    engine = roost.compile(model, kwarg_inputs=batch, device=device, precision=precision)
    comparison = roost.compare(model, engine, kwarg_inputs=batch)
    assert comparison.matches
    assert comparison.first is None
    assert "aten.layer_norm" in {step.op for step in comparison.steps}
    assert str(comparison).startswith("The outputs match")


def test_it_names_the_operator_whose_weight_differs(device):
    model, x = network(), torch.randn(4, 8)
    engine = roost.compile(model, (x,), device=device)
    engine.refit({"2.0.bias": torch.ones(8)}, strict=False)
    comparison = roost.compare(model, engine, (x,))
    assert not comparison.matches
    assert (comparison.first.op, comparison.first.module) == ("aten.linear", "2.0")
    assert "aten.linear in 2.0" in str(comparison)


def test_it_names_the_operator_that_overflows(device):
    model, x = network(), torch.randn(4, 8)
    model[0].bias.fill_(1e6)
    comparison = roost.compare(model, roost.compile(model, (x,), device=device, precision="fp16"), x)
    assert (comparison.first.module, comparison.first.error) == ("2.0", math.inf)
