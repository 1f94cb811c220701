"""Builds the example back end against the installed package. A loaded one stays, so most run in a process."""

import math
import os
import pathlib
import shutil
import subprocess
import sys

import pytest

import roost

HERE = pathlib.Path(__file__).parent


def run(*command, **environment):
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, cwd=HERE)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_python(code, *arguments, **environment):
    """`code` is a function of this file, or statements."""
    if callable(code):
        code = f"import test_backends; test_backends.{code.__name__}(*sys.argv[1:])"
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    return run(sys.executable, "-c", f"import roost, sys\n{code}", *arguments, PYTHONPATH=path, **environment)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    run("cmake", "-S", HERE / "plugins", "-B", folder, "-G", "Ninja", f"-Droost_DIR={roost.cmake_dir()}")
    run("cmake", "--build", folder, "-j2")
    return folder


def test_from_cpp(built):
    printed = run(built / "example/run_on_npu", built / "example/libroost_npu.so")
    assert "the NPU lacks" in printed
    assert f"y = {1 + math.tanh(0.5):.5f} on npu:1" in printed


def models_on_loaded_devices(npu, dla):
    import torch
    from support import Function, assert_matches

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    with pytest.raises(roost.DeviceError, match="no back end for npu"):
        roost.compile(torch.nn.ReLU(), (torch.ones(1),), device="npu")
    assert [roost.load_backend(path) for path in (npu, npu, dla)] == ["npu", "npu", "dla"]

    layers = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Softmax(-1))
    rows = roost.Input(min_shape=(1, 8), max_shape=(6, 8))
    for device, resolved in [("npu", "npu:0"), ("dla:1", "dla:1")]:
        engine = roost.compile(layers, (rows,), device=device, require_full_compilation=True)
        assert [str(segment.device) for segment in engine.report.segments] == [resolved]
        for x in (torch.randn(1, 8), torch.randn(8, 5).t()):
            assert_matches(engine(x), layers(x))
    with pytest.raises(roost.DeviceError, match="npu:2"):
        roost.compile(layers, (rows,), device="npu:2")
    with pytest.raises(roost.UnsupportedError, match=r"aten\.erf \(the NPU lacks"):
        roost.compile(Function(torch.erf), (rows,), device="npu", require_full_compilation=True)

    model = torch.nn.Sequential(
        torch.nn.Embedding(5, 128), torch.nn.TransformerEncoderLayer(128, 2, 512)
    ).eval()
    ids = torch.randint(5, (4, 2))
    with pytest.warns(roost.FallbackWarning, match="aten.embedding"):
        engine = roost.compile(model, (ids,), device="npu:1")
    assert {str(segment.device) for segment in engine.report.segments} == {"npu:1", "cpu"}
    assert engine.report.copies
    assert_matches(engine(ids), model(ids))


def test_models_are_split_between_a_loaded_device_and_the_cpu(built):
    run_python(
        models_on_loaded_devices, built / "example/libroost_npu.so", built / "libany_kind.so", KIND="dla"
    )


@pytest.mark.parametrize(
    ("code", "printed"),
    [("print(roost.Device('TPU:1'))", "tpu:1"), ("print(*roost.devices()[-4:])", "npu:0 npu:1 tpu:0 tpu:1")],
)
def test_the_environment_names_libraries(code, printed, built):
    listed = f"{built}/example/libroost_npu.so::{built}/libany_kind.so"
    assert run_python(code, ROOST_BACKENDS=listed, KIND="tpu").strip() == printed


def test_a_bad_library_in_the_environment_is_never_skipped(tmp_path):
    code = "for _ in 'ab':\n try: roost.devices()\n except roost.DeviceError as error: print(error)"
    assert run_python(code, ROOST_BACKENDS=str(tmp_path / "absent.so")).count("ROOST_BACKENDS: cannot") == 2


def loads_from_many_threads(*paths):
    from concurrent.futures import ThreadPoolExecutor

    def load(path):
        try:
            return str(roost.Device(roost.load_backend(path)))
        except roost.DeviceError as error:
            return str(error).rpartition(": ")[2]

    with ThreadPoolExecutor(len(paths)) as threads:
        outcomes = list(threads.map(load, paths))
    assert sorted(outcomes) == ["there is a back end for tpu already"] * (len(paths) - 1) + ["tpu"]
    assert sum(device.kind == "tpu" for device in roost.devices()) == 2


def test_one_of_many_threads_gets_a_kind(built, tmp_path):
    copies = [shutil.copy(built / "libany_kind.so", tmp_path / f"{i}.so") for i in range(8)]
    run_python(loads_from_many_threads, *copies, KIND="tpu")


@pytest.mark.parametrize(
    ("library", "kind", "cause"),
    [
        ("libstale.so", "", r"built against 0\.0\.0\+other"),
        ("absent.so", "", "No such file"),
        ("CMakeCache.txt", "", "ELF"),
        (roost._core.__file__, "", "no roost_backend_interface"),
        ("libany_kind.so", "cpu", "back end for cpu already"),
        ("libany_kind.so", "gpu", "found 'gpu'"),
        ("libany_kind.so", "My:TPU", "found 'My:TPU'"),
    ],
    ids=["stale", "absent", "text", "no entry point", "taken", "reserved", "misspelt"],
)
def test_refused_libraries(library, kind, cause, built, monkeypatch):
    monkeypatch.setenv("KIND", kind)
    before = roost.devices()
    with pytest.raises(roost.DeviceError, match=cause):
        roost.load_backend(built / library)
    assert roost.devices() == before
