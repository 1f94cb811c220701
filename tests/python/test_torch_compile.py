import copy
import importlib.metadata
import logging

import pytest
import torch
import torch.nn.functional as F
from models import batch_for, build
from support import assert_matches, on, relative_error

import roost
from roost import FallbackWarning
from roost.dynamo import backend

pytestmark = pytest.mark.filterwarnings("error::roost.FallbackWarning")


@pytest.fixture
def home(device):
    """Where PyTorch keeps the model."""
    return device if roost.Device(device).kind == "cuda" else "cpu"


@pytest.fixture(autouse=True)
def engines_built(caplog):
    torch.compiler.reset()
    caplog.set_level(logging.INFO, "roost")
    return lambda: sum(message.startswith("compiled a graph") for message in caplog.messages)


def compiled(model, device="cpu", dynamic=None, **options):
    return torch.compile(model, backend=backend, dynamic=dynamic, options={"device": device, **options})


def layers():
    return torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.GELU(), torch.nn.LayerNorm(16)).eval()


@pytest.mark.skipif(
    not any(importlib.metadata.distributions(name="roost")), reason="needs an installed roost"
)
def test_the_back_end_is_found_by_name(engines_built):
    model, x = layers(), torch.randn(3, 8)
    assert_matches(torch.compile(model, backend="roost")(x), model(x))
    assert engines_built() == 1


@pytest.mark.opencl
def test_graph_breaks(device, home, engines_built):
    def function(x):
        y = x.sin() * 2
        return y + 1 if y.sum() > 0 else y - 1

    fast = compiled(function, device)
    for x in on(home, [torch.ones(4), -torch.ones(4)]):
        assert fast(x).device == x.device
        assert_matches(fast(x), function(x))
    assert engines_built() == 3


@pytest.mark.parametrize(("dynamic", "engines"), [(None, 2), (True, 1)])
def test_changing_shapes_share_an_engine(dynamic, engines, device, home, engines_built):
    model = layers().to(home)

    def function(x):
        return model(x).view(x.shape[0] * 2, -1) / x.shape[0]

    fast = compiled(function, device, dynamic)
    for rows in (3, 5, 2, 40, 5):
        x = torch.randn(rows, 8, device=home)
        assert_matches(fast(x), function(x))
    assert engines_built() == engines
    for rows in (1, 1000):
        x = torch.randn(rows, 8, device=home)
        assert_matches(fast(x), function(x))


def test_changing_numbers(device, home, engines_built):
    def function(x, count, scale):
        return x[:count] * scale + count

    fast, x = compiled(function, device, True), torch.randn(30, device=home)
    for count in (3, 4, 9, 20):
        assert_matches(fast(x, count, 0.5), function(x, count, 0.5))
    assert engines_built() == 1
    for count, scale in [(-3, 0.5), (-4, 0.25), (0, 2.0), (1, 2.0)]:
        assert_matches(fast(x, count, scale), function(x, count, scale))


def test_weights_are_never_stale(device, home, engines_built):
    model, x = layers().to(home), torch.randn(3, 8, device=home)
    fast = compiled(model, device)
    for change in (
        lambda: None,
        lambda: model[0].weight.data.mul_(2),
        lambda: model.load_state_dict(layers().state_dict()),
        lambda: setattr(model[0], "bias", torch.nn.Parameter(torch.randn(16, device=home))),
    ):
        change()
        assert_matches(fast(x), model(x))
    assert engines_built() == 1


def test_frozen_weights_follow_what_pytorch_can_see(device, home, engines_built):
    def function(model, x):
        return model(x)

    first, second, x = layers().to(home), layers().to(home), torch.randn(3, 8, device=home)
    fast = compiled(function, device, freeze_weights=True)
    for model in (first, second, first):
        assert_matches(fast(model, x), model(x))
    assert engines_built() == 2
    first[0].bias.add_(torch.randn(16, device=home))
    assert_matches(fast(first, x), first(x))
    first[0].weight.data = torch.randn_like(first[0].weight)
    assert_matches(fast(first, x), first(x))
    assert engines_built() == 2


class Running(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x):
        self.total += x.mul_(2)
        return self.total + 1


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_writes_to_inputs_and_buffers(mode, device, home):
    with mode():
        model, x = Running().to(home), torch.ones(4, device=home)
        fast = compiled(model, device)
        assert [fast(x)[0].item() for _ in range(3)] == [3, 7, 15]
        assert (x.tolist(), model.total.tolist()) == ([8] * 4, [14] * 4)


def test_results_keep_their_aliases_and_strides(device, home):
    def function(x):
        x.add_(1)
        row, y = x[1], x.t() * 2
        left, _ = y.split(1, 1)
        torch._dynamo.graph_break()
        row.mul_(3)
        left.zero_()
        return row, y, y.t().view(-1)

    x = torch.randn(2, 3, device=home)
    given = x.clone()
    with pytest.warns(FallbackWarning, match="shares its memory"):
        found = compiled(function, device)(given)
    assert_matches((found, given), (function(x), x))
    assert found[0].data_ptr() == given[1].data_ptr()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_inputs_that_begin_to_overlap(mode):
    def function(a, b):
        a.add_(1)
        return b * 2

    with mode():
        fast, x = compiled(function), torch.zeros(3)
        assert fast(torch.zeros(3), torch.zeros(3)).tolist() == [0] * 3
        with pytest.warns(FallbackWarning, match="shares its memory"):
            assert fast(x, x.view(3)).tolist() == [2] * 3


@pytest.mark.parametrize("view", [lambda x: x.t(), lambda x: x[:, :2], lambda x: x], ids=["t", "part", "all"])
def test_an_input_is_written_only_if_eager_writes_it(view):
    def function(x):
        return x.contiguous().add_(1) + x.t().reshape(-1).mul_(2).sum()

    given, x = torch.arange(6.0).view(2, 3), torch.arange(6.0).view(2, 3)
    assert_matches((compiled(function)(view(given)), given), (function(view(x)), x))


def test_gradients_are_never_dropped():
    model, x = layers(), torch.randn(3, 8)
    eager = copy.deepcopy(model)
    with torch.enable_grad():
        eager(x)[0, 0].backward()
        with pytest.warns(FallbackWarning, match="gradients are needed"):
            compiled(model)(x)[0, 0].backward()
    assert_matches(model[0].weight.grad, eager[0].weight.grad)


def test_no_grad_inside_the_model_is_enough(engines_built):
    model, x = layers(), torch.randn(3, 8)

    def function(x):
        with torch.no_grad():
            return model(x)

    with torch.enable_grad():
        assert_matches(compiled(function)(x), function(x))
        assert torch.is_grad_enabled()
    assert engines_built() == 1


def test_a_graph_that_cannot_be_compiled_runs_in_pytorch():
    def function(x):
        return F.dropout(x, 0.5, training=True)

    x = torch.ones(1000)
    with pytest.warns(FallbackWarning, match="dropout"):
        assert set(compiled(function)(x).tolist()) == {0, 2}
    with pytest.raises(roost.UnsupportedError, match="dropout"):
        compiled(function, require_full_compilation=True)(x)


def test_autocast_keeps_its_result_types():
    model, x = torch.nn.Linear(8, 8), torch.randn(3, 8)
    with torch.autocast("cpu"):
        assert_matches(compiled(model)(x), model(x), atol=0.02, rtol=0.02)


def test_bad_options_and_inputs_raise():
    x = torch.zeros(1, dtype=torch.int64)
    with pytest.raises(Exception, match="but found speed"):
        compiled(torch.neg, speed=11)(x)
    with pytest.raises(roost.InputError, match="fp7"):
        compiled(torch.neg, precision="fp7")(x)
    with pytest.raises(roost.DeviceError):
        compiled(torch.abs, "cuda:99")(x)
    with pytest.raises(roost.InputError, match="5"):
        compiled(torch.nn.Embedding(3, 2))(x + 5)


@pytest.mark.parametrize("architecture", ["bert", "gpt2"])
def test_language_model(architecture, device, home, engines_built):
    model = build(architecture, use_cache=False)
    fast = compiled(copy.deepcopy(model).to(home), device, True)
    # On a GPU, Dynamo would trace again for a length that attention finds aligned.
    for rows, length in [(3, 13), (5, 9), (4, 63)]:
        batch = batch_for(model, rows, length, True)
        assert relative_error(fast(**on(home, batch)).logits, model(**batch).logits) <= 1e-4
    assert engines_built() == 1


def test_precision(device, home):
    model, x = torch.nn.Linear(64, 64).to(home), torch.randn(16, 64, device=home)
    error = relative_error(compiled(model, device, precision="bf16")(x), model(x))
    assert 1e-4 < error <= 2 * relative_error(copy.deepcopy(model).bfloat16()(x.bfloat16()), model(x))
