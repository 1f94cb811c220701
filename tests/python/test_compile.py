"""What `roost.compile` takes, and how the engine's arguments and results mirror the model's."""

import collections
import dataclasses
import subprocess
import sys

import pytest
import torch
from support import Function, assert_matches, compile_function, on, vector

import roost

Pair = collections.namedtuple("Pair", ["low", "high"])


@dataclasses.dataclass
class Scores:
    mean: torch.Tensor
    label: str


class Flexible(torch.nn.Module):
    def forward(self, x, bias=None, *, scale=1.0, **extra):
        return x * scale + (0 if bias is None else bias) + sum(extra.values())


class Tied(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = torch.nn.Linear(3, 3, bias=False)
        self.second = torch.nn.Linear(3, 3)
        self.second.weight = self.first.weight
        self.register_buffer("gain", torch.rand(3))
        self.register_buffer("offset", torch.rand(3), persistent=False)
        self.constant = torch.rand(3)

    def forward(self, x):
        return self.second(self.first(x)) * self.gain + self.offset - self.constant


def test_arguments_go_by_position_or_keyword(device):
    x, bias, shift = torch.randn(3, 4, device=device)
    engine = roost.compile(Flexible(), (x,), {"bias": bias, "shift": shift})
    expected = x + bias + shift
    assert list(engine.inputs) == ["x", "bias", "shift"]
    assert_matches(engine(x, bias, shift=shift), expected)
    assert_matches(engine(shift=shift, bias=bias, x=x), expected)
    assert_matches(engine(x, bias, scale=float("1"), shift=shift), expected)


def test_other_arguments_are_fixed():
    x = torch.ones(2)
    engine = roost.compile(Flexible(), (x,), {"scale": 3})
    assert engine(x, None, scale=3).tolist() == [3, 3]
    for arguments, message in [
        ({}, "'scale' is missing"),
        ({"scale": 4}, "compiled with 3 for 'scale', but found 4"),
        ({"scale": 3, "bias": x}, "compiled with None for 'bias', but found a tensor"),
        ({"scale": 3, "x": x}, "both by position and by keyword"),
        ({"scale": 3, "shift": x}, "no argument 'shift'"),
    ]:
        with pytest.raises(roost.InputError, match=message):
            engine(x, **arguments)


def test_nested_arguments():
    a, b, c = torch.randn(3, 2)
    engine = compile_function(lambda batch: batch["x"] - batch["y"][0] * batch["y"][1], {"x": a, "y": [b, c]})
    assert list(engine.inputs) == ["args_0_x", "args_0_y_0", "args_0_y_1"]
    assert_matches(engine({"y": [a, b], "x": c}), c - a * b)
    with pytest.raises(roost.InputError, match="nested"):
        engine({"x": a, "y": [b]})


def test_nested_results(device):
    def function(x):
        return x + 1, [{"pair": Pair(x.min(), x.max()), 2: None}, "text"], Scores(x.mean(), "a"), x.shape

    engine, x = compile_function(function, vector(1, 8), device=device), torch.randn(5)
    first, (mapping, text), scores, shape = engine(x.to(device))
    assert (text, scores.label, shape) == ("text", "a", torch.Size([5]))
    assert_matches((first, mapping, scores.mean), (x + 1, function(x)[1][0], x.mean()))
    assert list(engine.outputs) == ["output_0", "pair_low", "pair_high", "mean", "output_4"]


def test_tied_weights_are_one_and_constants_are_none(device):
    model, x = Tied(), torch.randn(2, 3)
    engine = roost.compile(model, (x,), device=device)
    assert set(engine.weights) == {"first.weight", "second.bias", "gain"}
    assert engine.weights["gain"] == roost.TensorInfo((3,), "float32", engine.device)
    assert_matches(engine(x), model(x))


def test_the_engine_owns_its_weights(device):
    model, x = Tied(), torch.randn(2, 3)
    engine, expected = roost.compile(model, (x,), device=device), model(x)
    for tensor in (*model.parameters(), *model.buffers(), model.constant):
        tensor.zero_()
    assert_matches(engine(x), expected)


def test_supplied_weights_replace_the_models(device):
    model, x, weight = Tied(), torch.randn(2, 3), torch.randn(3, 3)
    before = on("cpu", model.state_dict())
    supplied = {"second.weight": weight.to(device, torch.float64), "gain": torch.ones(3).numpy()}
    engine = roost.compile(model, (x,), device=device, weights=supplied)
    assert_matches(model.state_dict(), before)
    model.first.weight.copy_(weight)
    model.gain.fill_(1)
    assert_matches(engine(x), model(x))


def test_a_model_on_meta_takes_supplied_weights(device):
    real, hollow, x = torch.nn.Linear(3, 2), torch.nn.Linear(3, 2, device="meta"), torch.randn(4, 3)
    assert_matches(roost.compile(hollow, (x,), device=device, weights=real.state_dict())(x), real(x))
    with pytest.raises(roost.WeightError, match="'bias'"):
        roost.compile(hollow, (x,), device=device, weights={"weight": real.weight})


def test_examples_need_no_values():
    model, x = torch.nn.Linear(3, 2), torch.randn(4, 3)
    fake = torch._subclasses.FakeTensorMode().from_tensor(x)
    for example in (x.to("meta"), fake, x.numpy(), roost.Input((4, 3))):
        assert_matches(roost.compile(model, (example,))(x), model(x))


def test_default_device_is_the_first_accelerator(device):
    x = torch.randn(1, 3)
    for model, example in [(Tied().to(device).first, x), (Tied().first, x.to(device))]:
        home = model.weight.device
        engine = roost.compile(model, (example,))
        assert (engine.device.kind, model.weight.device) == (roost.Device(device).kind, home)
        assert_matches(engine(example), model(x.to(home)))


def test_training_flags_are_restored_even_after_an_error():
    model = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(3, 2).eval())
    x = torch.randn(4, 3)
    assert_matches(roost.compile(model, (x,))(x), model[1](x))
    with pytest.raises(roost.InputError):
        roost.compile(model, (torch.randn(4, 5),))
    assert [module.training for module in model.modules()] == [True, True, False]


def test_regions_without_gradients_or_autocast(device):
    def function(x):
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            doubled = 2 * x
        return doubled + 1

    x = torch.randn(3)
    with torch.enable_grad():
        exported = torch.export.export(Function(function), (x,))
    assert_matches(roost.compile(exported, device=device)(x), function(x))


def test_autocast_around_compile_has_no_effect():
    model, x = torch.nn.Linear(3, 2), torch.randn(4, 3)
    with torch.autocast("cpu"):
        engine = roost.compile(model, (x,))
    assert_matches(engine(x), model(x))


def test_report(device):
    engine = roost.compile(torch.nn.Linear(64, 32), (torch.empty(8, 64),), device=device)
    report = engine.report
    (segment,) = report.segments
    assert (segment.device, segment.ops, report.copies) == (engine.device, ["aten.linear"], [])
    assert report.kernel_count >= 1
    assert report.weight_bytes >= 4 * 65 * 32
    assert "aten.linear" in str(report)


def test_package_imports_without_pytorch():
    code = (
        "import sys; sys.modules['torch'] = None; import roost; print(roost.devices()[0], roost.__version__)"
    )
    printed = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    assert printed.split() == ["cpu", roost.__version__]
