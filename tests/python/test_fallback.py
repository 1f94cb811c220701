"""Operators that run in PyTorch."""

import gc
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import Function, assert_matches, compile_function, on, vector

import roost

pytestmark = [pytest.mark.opencl, pytest.mark.filterwarnings("ignore::roost.FallbackWarning")]

aten = torch.ops.aten
airy, bessel = torch.special.airy_ai, torch.special.bessel_j0
X = torch.linspace(0.5, 3, 12).reshape(3, 4)


def in_pytorch(report):
    return [op for segment in report.segments if segment.backend == "pytorch" for op in segment.ops]


LACKING = {
    "several results": lambda x: [t * 2 for t in torch.geqrf(x.sin())],
    "an unread result": lambda x: torch.geqrf(x.cos())[1],
    "strided results": lambda x: torch.linalg.qr(x.t() + torch.eye(4, 3, device=x.device))[1].abs(),
    "a form of a known operator": lambda x: (x * 2).view(torch.int32) >> 23,
    "a factory": lambda x: x[0, :3] + torch.tril_indices(2, 2, device=x.device),
    "a dtype argument": lambda x: torch.fft.rfftfreq(6, dtype=torch.float64, device=x.device) * x,
    "complex values": lambda x: torch.fft.irfft(torch.fft.rfft(x + 1) * 2j).abs() + 1,
    "a computed number": lambda x: bessel(x).clamp(max=x.max().item()),
    "indices": lambda x: torch.fft.rfft(x)[x[:, 0].long() - 1].abs(),
    "no elements": lambda x: torch.cat([airy(x[:0]), airy(x)]),
}


@pytest.mark.parametrize("name", LACKING)
def test_what_roost_lacks_runs_in_pytorch(device, name):
    engine = compile_function(LACKING[name], X, device=device)
    assert in_pytorch(engine.report)
    assert_matches(engine(on(device, X)), LACKING[name](X))


def test_a_fallback_warns_once_unless_it_was_asked_for():
    def function(x):
        return airy(bessel(airy(x)))

    with pytest.warns(
        roost.FallbackWarning, match=r"(?s)aten.special_airy_ai.*Roost lacks.*aten.special_bessel_j0"
    ) as caught:
        engine = compile_function(function, X)
    assert [w.filename.endswith("support.py") for w in caught if w.category is roost.FallbackWarning] == [
        True
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("error", roost.FallbackWarning)
        engine(X)
        compile_function(function, X, fallback_ops=["aten.special_airy_ai", "aten.special_bessel_j0"])


@pytest.mark.parametrize(
    "name",
    ["aten.mul", "aten::mul", "torch.ops.aten.mul.Tensor", "aten.mul_", aten.mul, aten.mul.Tensor],
    ids=str,
)
def test_ways_to_name_an_operator(name):
    report = compile_function(lambda x: (x * x + 1).mul_(x), X, fallback_ops=[name], dryrun=True)
    assert in_pytorch(report) == ["aten.mul", "aten.mul_"]
    assert [(s.backend, s.reason) for s in report.segments] == [
        ("pytorch", "named in fallback_ops"),
        ("cpu", "the target device"),
        ("pytorch", "named in fallback_ops"),
    ]


def test_another_overload_stays():
    assert not compile_function(lambda x: x * x, X, fallback_ops=["aten.mul.out"], dryrun=True).fallbacks


@pytest.mark.parametrize(
    "name",
    ["aten.embeding", "aten.add.Tensr", "aten", "Gather", "", 3, pytest.param(torch.add, id="function")],
    ids=str,
)
def test_an_unknown_name_is_an_error(name):
    with pytest.raises(roost.InputError, match="PyTorch operator"):
        compile_function(torch.sin, X, fallback_ops=[name])


def test_full_compilation_lists_every_fallback():
    with pytest.raises(roost.UnsupportedError) as raised:
        compile_function(
            lambda x: bessel(airy(x).sin()), X, fallback_ops=["aten.sin"], require_full_compilation=True
        )
    assert [line.strip() for line in str(raised.value).splitlines()[1:]] == [
        "aten.special_airy_ai (Roost lacks this operator)",
        "aten.sin (named in fallback_ops)",
        "aten.special_bessel_j0 (Roost lacks this operator)",
    ]


def test_hardware_elsewhere_gets_only_the_fallbacks_that_were_asked_for():
    with pytest.raises(roost.UnsupportedError, match=r"(?s)fallback_ops.*aten\.special_airy_ai"):
        compile_function(airy, X, arch="sm_90")
    report = compile_function(
        airy, X, arch="sm_90", device="cuda:4", fallback_ops=["aten.special_airy_ai"]
    ).report
    assert [(s.backend, str(s.device)) for s in report.segments] == [("pytorch", "cuda:4")]
    assert not report.copies


def test_a_dry_run_needs_no_weights(device):
    def model(home):
        return torch.nn.Sequential(torch.nn.Linear(4, 4, device=home), torch.nn.Tanh())

    options = {"device": device, "fallback_ops": ["aten.tanh"]}
    planned = roost.compile(model("meta"), (X.to("meta"),), dryrun=True, **options)
    built = roost.compile(model("cpu"), (X,), **options).report
    assert (planned.segments, planned.copies, planned.weight_bytes) == (
        built.segments,
        built.copies,
        built.weight_bytes,
    )
    assert "named in fallback_ops" in str(planned)


def test_a_workspace_that_nothing_fits_is_an_error():
    with pytest.raises(roost.InputError, match="workspace_size is 8 bytes, but the kernels on cpu need"):
        compile_function(lambda x: (x @ x.t()).softmax(1), X, device="cpu", workspace_size=8)


def test_sizes_vary_across_segments(device):
    def function(x):
        ramp = torch.arange(2 * x.shape[0], device=x.device)
        return airy(torch.cat([x, x * 2])).reshape(2, -1) + ramp.roll(x.shape[0]).reshape(2, -1)

    engine = compile_function(
        function, vector(1, 40), device=device, fallback_ops=["aten.arange", "aten.roll"]
    )
    for size in (5, 1, 40, 5):
        x = torch.rand(size) + 1
        assert_matches(engine(on(device, x)), function(x))


def test_float64_stays_exact_across_a_fallback(device):
    x = torch.ones(1, dtype=torch.float64)
    for name in ("aten.add", "aten.sub"):
        found = compile_function(lambda x: (x + 2**-40) - x, x, device=device, fallback_ops=[name])(
            on(device, x)
        )
        assert (found.dtype, found.item()) == (torch.float64, 2**-40)


def test_random_operators_draw_afresh_and_in_order(device):
    def function(x):
        late = torch.rand_like(x.sin())
        return late, torch.rand(3, 4, device=x.device), torch.rand(3, 4, device=x.device)

    engine = compile_function(function, X, device=device, fallback_ops=["aten.rand", "aten.rand_like"])
    x = on(device, X)
    torch.manual_seed(1)
    found = [engine(x), engine(x)]
    torch.manual_seed(1)
    assert_matches(found, [function(x), function(x)])


def test_operators_that_write_or_alias_corrupt_nothing(device):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(X + 1)

        def forward(self, x):
            return self.weight.clone().lgamma_() + x.clone().mul_(2), x.t().t(), self.weight + x

    model, x = Model(), on(device, X)
    engine = roost.compile(model, (X,), device=device, fallback_ops=["aten.lgamma", "aten.mul", "aten.t"])
    assert set(in_pytorch(engine.report)) == {"aten.lgamma_", "aten.mul_", "aten.t"}
    for _ in range(2):
        assert_matches(engine(x), model(X))
    assert_matches(x, X)


def test_a_stray_id_leaves_the_engine_usable(device):
    model, good = torch.nn.Embedding(5, 3), torch.tensor([4, 0])
    engine = roost.compile(model, (good,), device=device, fallback_ops=["aten.embedding"])
    for stray in (5, -1, 2**40):
        with pytest.raises(roost.InputError, match=r"aten\.embedding.*out of range"):
            found = engine(on(device, torch.tensor([1, stray])))
            assert found.isnan().tolist() == [[False] * 3, [True] * 3]
            engine.synchronize()
        assert_matches(engine(on(device, good)), model(good))


def test_the_callers_grad_and_autocast_state_changes_nothing(device):
    engine, x = (
        compile_function(lambda x: x @ x.t(), X, device=device, fallback_ops=["aten.matmul"]),
        on(device, X),
    )
    with torch.enable_grad(), torch.autocast(x.device.type, torch.bfloat16):
        found = engine(x.requires_grad_())
        assert torch.is_grad_enabled() and torch.is_autocast_enabled(x.device.type)
    assert_matches(found, X @ X.t())
    with torch.inference_mode():
        assert_matches(engine(x), X @ X.t())


def test_a_fallback_keeps_the_traced_types_at_a_lower_precision(device):
    model, ids = torch.nn.Embedding(1000, 8), torch.tensor([7, 999])
    engine = roost.compile(model, (ids,), device=device, precision="fp16", fallback_ops=["aten.embedding"])
    assert torch.equal(engine(on(device, ids)).cpu(), model(ids))
    assert engine.report.arena_bytes < model.weight.numel()


def test_threads_share_an_engine_and_numpy_works(device):
    engine = compile_function(lambda x: x * 2 + 1, X, device=device, fallback_ops=["aten.mul"])

    def call_often(number):
        x = torch.full_like(X, number)
        x = x.numpy() if number % 2 else on(device, x)
        return {value for _ in range(50) for value in engine(x).flatten().tolist()}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(call_often, range(4))) == [{1}, {3}, {5}, {7}]


@pytest.mark.only_on("cuda")
def test_a_fallback_is_ordered_on_the_callers_stream_and_can_be_captured(device):
    engine = compile_function(lambda x: (x + 1) * 2 - 1, X, device=device, fallback_ops=["aten.mul"])
    x, stream, graph = on(device, X), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for value in range(3):
            torch.cuda._sleep(10_000_000)
            assert engine(x.fill_(value)).unique().tolist() == [2 * value + 1]
    with torch.cuda.graph(graph):
        found = engine(x)
    x.fill_(5)
    graph.replay()
    assert found.unique().tolist() == [11]


def test_an_error_holds_none_of_the_engines_memory():
    engine = roost.compile(
        Function(torch.linalg.cholesky), (torch.eye(2),), fallback_ops=["aten.linalg_cholesky"]
    )
    with pytest.raises(roost.Error, match=r"aten\.linalg_cholesky.*positive-definite") as raised:
        engine(-torch.eye(2))
    assert_matches(engine(4 * torch.eye(2)), 2 * torch.eye(2))
    del engine
    gc.collect()
    inside = raised.value.__cause__.__traceback__.tb_next
    assert inside.tb_frame.f_locals == {}


def test_a_failed_call_leaves_no_fault_for_the_next(device):
    table = torch.stack([torch.eye(2), 4 * torch.eye(2)])
    engine = compile_function(
        lambda t, i: torch.linalg.cholesky(t[i]),
        table,
        torch.tensor([0]),
        device=device,
        fallback_ops=["aten.linalg_cholesky"],
    )
    with pytest.raises(roost.InputError, match="index 2 is out of range"):
        engine(table, torch.tensor([2]))
    assert_matches(engine(table, torch.tensor([1])), 2 * torch.eye(2)[None])


CALLS_AT_EXIT = """
import threading, torch, roost

x, started = torch.ones(4), threading.Event()
engine = roost.compile(torch.nn.Tanh(), (x,), fallback_ops=["aten.tanh"])

def call_for_ever():
    while True:
        engine(x)
        started.set()

threading.Thread(target=call_for_ever, daemon=True).start()
started.wait()
"""


def test_the_interpreter_exits_cleanly_during_a_call():
    subprocess.run([sys.executable, "-c", CALLS_AT_EXIT], check=True, timeout=120)
