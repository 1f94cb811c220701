import pytest
import torch
from models import batch_for, build
from support import Function, assert_matches

import roost

CORE = roost.Device(dla_core=1, allow_gpu_fallback=True)
HAS_GPU = roost.Device("cuda:0") in roost.devices()


def layers():
    parts = [torch.nn.Linear(64, 64), torch.nn.LeakyReLU(), torch.nn.GELU(), torch.nn.Linear(64, 64)]
    return torch.nn.Sequential(*parts, torch.nn.Sigmoid())


@pytest.mark.parametrize(("core", "rest"), [(CORE, "cuda:0"), ("dla:1", "cpu")])
def test_a_dry_run_splits_by_the_published_limits(core, rest):
    report = roost.compile(layers(), (torch.ones(4096, 64),), device=core, precision="fp16", dryrun=True)
    assert [str(segment.device) for segment in report.segments] == ["dla:1", rest, "dla:1"]
    assert "no layer for" in report.segments[1].reason
    assert [fallback.op for fallback in report.fallbacks] == ["aten.gelu"]
    assert len(report.copies) == 2


@pytest.mark.parametrize(
    ("function", "given", "reason"),
    [
        (torch.relu, roost.Input((4096, 8192), "float16"), None),
        (torch.tanh, roost.Input((2, 2), "float32"), "float16 and int8, not float32"),
        (torch.relu, roost.Input((4097, 2), "float16"), "batch of at most 4096, not 4097"),
        (torch.relu, roost.Input((2, 8193), "float16"), "size of at most 8192, not 8193"),
        (torch.relu, roost.Input(min_shape=(2, 2), max_shape=(4, 2), dtype="float16"), "static shapes"),
        (torch.exp, roost.Input((2, 2), "float16"), "no layer for"),
        (lambda x: x @ x, roost.Input((2, 2), "float16"), "constant matrix"),
        (torch.nn.Conv2d(2, 2, 3).half(), roost.Input((1, 2, 9, 9), "float16"), None),
        (
            torch.nn.Conv2d(2, 2, 1, stride=9).half(),
            roost.Input((1, 2, 9, 9), "float16"),
            "strides of up to 8",
        ),
        (lambda x: torch.cat([x, -x], 1), roost.Input((2, 2), "float16"), None),
        (lambda x: torch.cat([x, -x], 0), roost.Input((2, 2), "float16"), "along the channels"),
    ],
)
def test_each_limit_has_its_reason(function, given, reason):
    fallbacks = roost.compile(Function(function), (given,), device="dla", dryrun=True).fallbacks
    assert any(reason in fallback.reason for fallback in fallbacks) if reason else not fallbacks


def test_every_segment_of_a_transformer_has_a_reason():
    model = build("bert")
    batch = batch_for(model, 1, 64, True)
    report = roost.compile(model, kwarg_inputs=batch, device=CORE, precision="fp16", dryrun=True)
    assert {segment.backend for segment in report.segments} == {"dla", "cuda"}
    assert all(segment.reason for segment in report.segments)
    assert {"aten.embedding", "aten.layer_norm"} <= {fallback.op for fallback in report.fallbacks}


def test_without_a_back_end_the_error_says_why():
    x = (torch.ones(2, 64),)
    with pytest.raises(roost.DeviceError, match=r"dla:0.*no back end for dla.*allow_gpu_fallback"):
        roost.compile(layers(), x, device="dla:0")
    with pytest.raises(roost.UnsupportedError, match="no back end for dla:1"):
        roost.compile(layers(), x, device=CORE, require_full_compilation=True)


@pytest.mark.skipif(HAS_GPU, reason="needs a machine with no GPU")
def test_without_a_gpu_either_nothing_moves_to_the_cpu():
    with pytest.raises(roost.DeviceError, match=r"no back end for dla:1.*cuda:0"):
        roost.compile(layers(), (torch.ones(2, 64),), device=CORE)


@pytest.mark.only_on("cuda")
def test_the_managing_gpu_runs_the_model(device):
    model, x = layers(), torch.randn(2, 64)
    with pytest.warns(roost.FallbackWarning, match="no back end for dla:1"):
        engine = roost.compile(model, (x,), device=CORE)
    assert str(engine.device) == "cuda:0"
    assert "no back end for dla:1, so it falls back to cuda:0" in str(engine.report)
    assert_matches(engine(x.to(device)), model(x))
