import ctypes
import subprocess
from pathlib import Path

import pytest
import torch
from support import assert_matches, compile_function, on

import roost

pytestmark = [pytest.mark.opencl, pytest.mark.filterwarnings("ignore::roost.FallbackWarning")]

X = torch.linspace(-1, 1, 6).reshape(2, 3)


def define(name, function):
    """An operator whose result is declared to be like its first operand."""
    operator = torch.library.custom_op(f"roost_test::{name}", function, mutates_args=())
    operator.register_fake(lambda x, *_: torch.empty_like(x))
    return operator


def backends(engine):
    return [segment.backend for segment in engine.report.segments]


def test_an_unknown_operator_falls_back_and_runs_only_in_calls(device):
    seen = []

    def spy(x: torch.Tensor, label: str, where: torch.device) -> torch.Tensor:
        seen.append((x.data_ptr(), x.device, label, where))
        return x + 1

    operator, x = define("spy", spy), on(device, X)
    engine = compile_function(lambda x: operator(x, "float32", x.device) @ x.t(), X, device=device)
    assert seen == []
    assert_matches(engine(x), (X + 1) @ X.t())
    [(address, *rest)] = seen
    assert rest == [x.device, "float32", x.device]
    assert address == x.data_ptr() or engine.device.kind != x.device.type


def test_a_decomposition_compiles_the_operator(device):
    def swish(x: torch.Tensor, beta: float) -> torch.Tensor:
        raise AssertionError("the decomposition takes its place")

    operator = define("swish", swish)
    roost.register_decomposition("roost_test::swish")(lambda x, beta: x * torch.sigmoid(beta * x))
    engine = compile_function(lambda x: operator(x, 2.0), X, device=device, require_full_compilation=True)
    assert_matches(engine(on(device, X)), X * torch.sigmoid(2 * X))
    assert compile_function(lambda x: operator(x, 2.0), X, fallback_ops=[operator], dryrun=True).fallbacks

    roost.register_decomposition(operator)(lambda x, beta: x.no_such_method())
    with pytest.raises(roost.UnsupportedError, match=r"decomposition of roost_test\.swish.*no_such_method"):
        compile_function(lambda x: operator(x, 2.0), X)


def test_an_operator_that_writes_to_its_operand(device):
    @torch.library.custom_op("roost_test::bump", mutates_args=["total"])
    def bump(step: torch.Tensor, total: torch.Tensor) -> torch.Tensor:
        total += step
        return step * 2

    bump.register_fake(lambda step, _: torch.empty_like(step))

    def function(x):
        total = x.clone()
        return bump(x.exp(), total), total, x + 1

    x = on(device, X)
    assert_matches(compile_function(function, X, device=device)(x), function(X))
    assert_matches(x, X)


@pytest.mark.parametrize(
    ("misbehave", "message"),
    [
        (lambda x: x.double(), r"expected float32\[2, 3\].*found float64\[2, 3\]"),
        (lambda x: x[:1] + 1, r"expected float32\[2, 3\].*found float32\[1, 3\]"),
        (lambda x: {}["missing"], "missing"),
    ],
)
def test_a_failure_names_the_operator_and_the_engine_survives(device, misbehave, message):
    def moody(x: torch.Tensor) -> torch.Tensor:
        return misbehave(x) if x.sum() > 1 else x.t().contiguous().t() * 2

    engine = compile_function(define("moody", moody), X, device=device)
    with pytest.raises(roost.Error, match=rf"roost_test\.moody.*{message}"):
        engine(on(device, X + 1))
    assert_matches(engine(on(device, X)), X * 2)


KERNEL = """
#include <roost/custom.h>

static const bool registered = [] {
  roost::register_kernel("roost_test::scale", "cpu", [](const roost::Invocation& run) {
    const auto* x = static_cast<const float*>(run.tensor("x").data());
    auto* y = static_cast<float*>(run.results[0].data());
    for (int64_t i = 0; i < run.results[0].element_count(); ++i) y[i] = x[i] * run.real("factor");
  });
  return true;
}();
"""


@pytest.fixture(scope="module")
def scale(tmp_path_factory):
    library = tmp_path_factory.mktemp("kernel") / "scale.so"
    headers, libraries = Path(__file__).parents[2] / "include", Path(roost._core.__file__).parent / "lib"
    command = [
        "c++",
        "-std=c++20",
        "-shared",
        "-fPIC",
        f"-I{headers}",
        "-xc++",
        "-",
        f"-L{libraries}",
        "-lroost",
    ]
    subprocess.run([*command, "-o", library], input=KERNEL, text=True, check=True)
    ctypes.CDLL(library)

    def in_python(x: torch.Tensor, factor: float) -> torch.Tensor:
        raise AssertionError("the kernel takes its place")

    return define("scale", in_python)


def test_a_cpp_kernel_serves_the_operator_of_its_name(device, scale):
    engine = compile_function(lambda x: scale(x + 1, 3.0), X, device=device)
    assert_matches(engine(on(device, X)), (X + 1) * 3)
    assert "custom" in backends(engine) and "pytorch" not in backends(engine)
    assert bool(engine.report.fallbacks) == (device != "cpu")
