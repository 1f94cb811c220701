"""Every tensor lands on the engine's device, whatever falls back."""

import random
from concurrent.futures import ThreadPoolExecutor

import models
import pytest
import torch
from support import Function, assert_matches, compile_function, on
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils import _pytree as pytree

import roost
from roost._pytorch import fallback

pytestmark = pytest.mark.opencl


def home_of(device):
    """Where PyTorch holds the tensors of an engine for `device`."""
    return on(device, torch.ones(1)).device


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("architecture", ["bert", "gpt2"])
def test_a_language_model_with_its_embeddings_in_pytorch(device, architecture, precision):
    model = models.build(architecture)
    engine = roost.compile(
        model,
        kwarg_inputs=models.batch_for(model, 1, 64, padded=True),
        device=device,
        precision=precision,
        fallback_ops=["aten.embedding"],
        workspace_size=12 << 30,
    )
    batch = models.batch_for(model, 1, 64, padded=True)
    home = home_of(device)
    assert models.assert_accurate(engine, model, batch, precision, str(home)).device == home
    segments = engine.report.segments
    assert [(s.ops, str(s.device)) for s in segments if s.backend == "pytorch"] == [
        (["aten.embedding"], str(home))
    ]
    assert {s.device for s in segments} <= {engine.device, roost.Device(home)}
    assert segments[-1].device == engine.device
    assert bool(engine.report.copies) == (roost.Device(home) != engine.device)


@pytest.mark.parametrize("fallback_ops", [[], ["aten.full_like"]], ids=str)
def test_filled_like_another_type(device, fallback_ops):
    x = torch.zeros(2, dtype=torch.float16)
    engine = compile_function(
        lambda x: torch.full_like(x, 1, dtype=torch.bool), x, device=device, fallback_ops=fallback_ops
    )
    found = engine(on(device, x))
    assert (found.dtype, found.device, found.tolist()) == (torch.bool, home_of(device), [True, True])
    assert engine.outputs["output_0"].device == engine.device


@pytest.mark.parametrize("fallback_ops", [[], ["aten.add"], ["aten.mul"]], ids=str)
def test_a_move_to_the_host_is_kept(device, fallback_ops):
    model = Function(lambda x: (x * 2).cpu() + model.offset)
    model.offset = torch.nn.Parameter(torch.tensor([10.0, 20.0]))
    with FakeTensorMode(allow_non_fake_inputs=True):
        exported = torch.export.export(model, (torch.empty(2, device="cuda:0"),))
    engine = roost.compile(exported, device=device, fallback_ops=fallback_ops)
    found = engine(on(device, torch.tensor([1.0, 2.0])))
    assert (found.tolist(), found.device.type) == ([12, 24], "cpu")
    assert engine.weights["offset"].device == engine.outputs["output_0"].device == roost.Device("cpu")


def test_a_call_from_a_new_thread_keeps_its_current_device(device):
    x = on(device, torch.ones(2))
    engine = compile_function(lambda x: x * 3 + 1, x, device=device, fallback_ops=["aten.mul"])

    def call():
        def current():
            return (torch.cuda.current_device(), torch.cuda.current_stream()) if x.is_cuda else None

        before = current()
        return engine(x).tolist(), current() == before

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(call).result() == ([4, 4], True)


def test_weights_and_inputs_on_several_devices(device):
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Linear(4, 2))
    x, last = torch.randn(3, 4), torch.cuda.device_count() - 1
    expected = model(x)
    model[1].to(f"cuda:{last}" if last >= 0 else "cpu")
    before = [(p.device, p.data_ptr()) for p in model.parameters()]
    engine = roost.compile(model, (x,), device=device)
    assert [(p.device, p.data_ptr()) for p in model.parameters()] == before
    assert {weight.device for weight in engine.weights.values()} == {engine.device}
    for home in {p.device for p in model.parameters()}:
        assert_matches(engine(x.to(home)), expected)


def test_pytorch_segments_follow_a_gpu_that_is_not_here(monkeypatch):
    """The calls of a trace on the CPU are run again on fake tensors, which refuse to mix devices."""
    model, calls, invoke = models.build("gpt2"), [], fallback.invoke
    batch = models.batch_for(model, 2, 8, padded=True)
    names = [f"aten.{name}" for name in ("embedding", "arange", "new_ones", "to", "add", "le", "__and__")]
    planned = roost.compile(
        model, kwarg_inputs=batch, device="cuda:4", arch="sm_90", fallback_ops=names, dryrun=True
    )
    assert {str(segment.device) for segment in planned.segments} == {"cuda:4"} and not planned.copies

    engine = roost.compile(model, kwarg_inputs=batch, device="cpu", fallback_ops=names)

    def record_and_invoke(device, *call):
        calls.append(pytree.tree_map_only(torch.Tensor, torch.clone, call))
        invoke(device, *call)

    monkeypatch.setattr(fallback, "invoke", record_and_invoke)
    engine(**batch)
    assert any(arguments.get("device") == "cpu" for _, arguments, _ in calls)

    target, made = torch.device("cuda:4"), set()
    monkeypatch.setattr(torch.Tensor, "copy_", lambda _, result: made.add(result.device))
    with FakeTensorMode():
        for call in calls:
            invoke(
                target,
                *pytree.tree_map_only(
                    torch.Tensor, lambda t: torch.empty(t.shape, dtype=t.dtype, device=target), call
                ),
            )
    assert made == {target}


STEPS = {
    "aten.add": lambda a, b, w: a + b,
    "aten.mul": lambda a, b, w: a * b.sigmoid(),
    "aten.tanh": lambda a, b, w: a.tanh(),
    "aten.matmul": lambda a, b, w: a @ w,
    "aten.linear": lambda a, b, w: torch.nn.functional.linear(a, w, w[0]),
    "aten.softmax": lambda a, b, w: a.softmax(0),
    "aten.layer_norm": lambda a, b, w: torch.nn.functional.layer_norm(a + w[1], [4], eps=0.1),
    "aten.where": lambda a, b, w: torch.where(w[0] > 0, a, b),
    "aten.arange": lambda a, b, w: a - torch.arange(a.shape[0], device=a.device)[:, None] / 8,
    "aten.ones": lambda a, b, w: a + torch.ones(a.shape, dtype=torch.float64, device=a.device).float(),
    "aten.cat": lambda a, b, w: torch.cat([a[:, 1:], b[:, :1]], 1),
    "aten.split": lambda a, b, w: torch.cat(a.split([1, 3], 1)[::-1], 1),
    "aten.transpose": lambda a, b, w: a.transpose(0, 1).cumsum(1).transpose(0, 1) / 8,
    "aten.sum": lambda a, b, w: a + b.sum(1, keepdim=True) / 4,
    "aten.index_select": lambda a, b, w: a.index_select(1, w[0].argmax().expand(4)),
    "aten.sort": lambda a, b, w: a.sort(1).values,
    "aten.relu": lambda a, b, w: (a - b).relu_(),
}


@pytest.mark.filterwarnings("ignore::roost.FallbackWarning")
@pytest.mark.parametrize("seed", range(6))
def test_random_graphs_with_random_fallbacks_match_eager(device, seed):
    choose = random.Random(f"{device} {seed}")
    steps = [
        (choose.choice(list(STEPS)), choose.randint(max(0, i - 2), i), choose.randint(0, i))
        for i in range(12)
    ]
    returned = [-1, *choose.sample(range(len(steps)), 2)]

    def function(x):
        values = [x]
        for name, a, b in steps:
            values.append(STEPS[name](values[a], values[b], model.weight))
        return [values[position] for position in returned]

    model = Function(function)
    model.weight = torch.nn.Parameter(torch.randn(4, 4) / 2)
    # The optimal size sways the costs, and so which nodes follow a fallback off the device.
    rows = roost.Input(min_shape=(2, 4), opt_shape=(choose.choice([4, 50_000]), 4), max_shape=(50_000, 4))
    kind = roost.Device(device).kind
    target = choose.choice([present for present in roost.devices() if present.kind == kind])
    engine = roost.compile(
        model, (rows,), device=target, fallback_ops=choose.sample(list(STEPS), choose.randint(1, 9))
    )
    assert {segment.device for segment in engine.report.segments} <= {target, roost.Device("cpu")}
    for size in (7, 2, 7):
        x = torch.randn(size, 4)
        assert_matches(engine(on(choose.choice([device, "cpu"]), x)), model(x), rtol=1e-4, atol=1e-4)
