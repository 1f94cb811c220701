"""Engines are saved, loaded, pickled and copied, and come back as they were."""

import copy
import functools
import io
import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import models
import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch
from support import assert_matches, compile_function, on, vector

import roost
import roost.torch_tensorrt as torch_tensorrt

KEPT = Path(__file__).parent.parent / "engine_files"


class Affine(torch.nn.Module):
    def __init__(self, weight=3.0, bias=1.0):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.full((1,), float(weight)))
        self.bias = torch.nn.Parameter(torch.full((1,), float(bias)))

    def forward(self, x):
        return self.weight * x + self.bias


def saved_affine(path, **options):
    roost.compile(Affine(), (torch.ones(1),), **options).save(path)
    return path


def at_two(engine):
    return engine(np.float32([2])).item()


def run_python(script, *arguments, **environment):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("precision", [None, "fp16"])
def test_a_loaded_model_gives_the_same_bits(device, precision, tmp_path):
    model = models.build("bert", num_hidden_layers=1)
    batch = models.batch_for(model, 2, 9, padded=True)
    engine = roost.compile(model, kwarg_inputs=batch, device=device, precision=precision)
    engine.save(tmp_path / "bert.roost")
    loaded = roost.load(tmp_path / "bert.roost")
    found, expected = loaded(**on(device, batch)), engine(**on(device, batch))
    assert type(found) is type(expected)
    assert torch.equal(found.logits, expected.logits)
    assert (loaded.device, loaded.inputs, loaded.outputs) == (engine.device, engine.inputs, engine.outputs)
    assert (loaded.weights, loaded.report) == (engine.weights, engine.report)
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
    assert not any(str(tmp_path) in os.path.realpath(handle) for handle in Path("/proc/self/fd").iterdir())

    tensors = safetensors.torch.load_file(tmp_path / "bert.roost")
    name = "bert.encoder.layer.0.attention.self.key.weight"
    assert torch.equal(tensors[name], model.state_dict()[name].to(models.DTYPES.get(precision)))
    loaded.save(tmp_path / "again.roost")
    assert (tmp_path / "again.roost").read_bytes() == (tmp_path / "bert.roost").read_bytes()
    on_cpu = roost.load(tmp_path / "bert.roost", device="cpu")
    models.assert_accurate(on_cpu, model, batch, precision or "fp32", "cpu")


def test_one_file_serves_two_devices_in_one_process(tmp_path):
    kind = "cuda" if roost.Device("cuda:4") in roost.devices() else "opencl"
    if roost.Device(f"{kind}:4") not in roost.devices():
        pytest.skip("needs five devices of one kind")
    path = saved_affine(tmp_path / "engine", device=f"{kind}:0")
    engines = [roost.load(path), roost.load(path, device=f"{kind}:4")]
    assert [(str(e.device), at_two(e)) for e in engines] == [(f"{kind}:0", 7), (f"{kind}:4", 7)]


@pytest.mark.opencl
@pytest.mark.only_on("opencl")
def test_an_absent_device_gives_way_to_one_of_its_kind_with_a_warning(device, tmp_path):
    script = """if True:
        import sys, warnings, numpy, roost
        with warnings.catch_warnings(record=True) as caught:
            engine = roost.load(sys.argv[1])
        print(engine.device, engine(numpy.float32([2])), caught[0].category.__name__, caught[0].message)"""
    said = run_python(script, saved_affine(tmp_path / "engine", device=device), POCL_DEVICES="pthread")
    assert said.startswith("opencl:0 [7.] DeviceWarning")
    assert "built for opencl:4" in said


@pytest.mark.opencl
def test_ranges_survive_in_a_new_process_without_pytorch(device, tmp_path):
    shared = roost.Input(min_shape=(1,), opt_shape=(1,), max_shape=(8,), dtype=torch.float32, dims=("n",))
    compile_function(lambda a, b: 2 * a + b, shared, shared, device=device).save(tmp_path / "engine")
    script = """if True:
        import sys, numpy, roost
        engine = roost.load(sys.argv[1])
        for size in (1, 5, 8, 9):
            try:
                print(engine(numpy.ones(size, "f"), numpy.full(size, 5, "f")).sum())
            except roost.InputError as error:
                print(error)
        assert "torch" not in sys.modules"""
    *sums, refusal = run_python(script, tmp_path / "engine").splitlines()
    assert sums == ["7.0", "35.0", "56.0"]
    assert "1 to 8" in refusal


@pytest.mark.opencl
def test_a_stripped_engine_names_its_weights_and_takes_new_ones(device, tmp_path):
    path = tmp_path / "engine"
    roost.compile(Affine(), (torch.ones(1),), device=device).save(path, weights=False)
    assert all(name.startswith("__roost__/") for name in safetensors.torch.load_file(path))
    stripped = roost.load(path)
    with pytest.raises(roost.WeightError, match="'bias', 'weight'"):
        at_two(stripped)
    with pytest.raises(roost.WeightError, match="bias"):
        roost.load(path, weights={"weight": torch.ones(1)})
    torch.save(Affine(5, 0).state_dict(), tmp_path / "weights.pt")
    assert at_two(roost.load(path, weights=tmp_path / "weights.pt")) == 10
    stripped.refit(Affine(4, 1).state_dict())
    stripped.save(path)
    assert at_two(roost.load(path)) == 9
    assert at_two(roost.load(path, weights={"bias": np.float32([2])})) == 10
    with pytest.raises(roost.WeightError, match="scale"):
        roost.load(path, weights={"scale": torch.ones(1)})


def test_an_engine_for_a_gpu_elsewhere_carries_its_weights_and_kernels(tmp_path):
    path = saved_affine(tmp_path / "engine", arch="sm_90", device="cuda:4")
    with safetensors.safe_open(path, "np") as file:
        record = {key: file.metadata()[f"device.{key}"] for key in ("kind", "index", "architecture", "name")}
    assert record == {"kind": "cuda", "index": "4", "architecture": "sm_90", "name": "sm_90"}
    assert b"\x7fELF" in path.read_bytes()
    assert at_two(roost.load(path, device="cpu")) == 7
    elsewhere = roost.load(path, arch="sm_90", weights=Affine(4, 1), cache=tmp_path / "cache")
    assert not (tmp_path / "cache").exists()
    copy.deepcopy(elsewhere).save(path)
    assert at_two(roost.load(path, device="cpu")) == 9
    if not any(device.kind == "cuda" for device in roost.devices()):
        with pytest.raises(roost.DeviceError, match=r"built for cuda:4 \(sm_90\).*`device`: cpu"):
            roost.load(path)
        assert pickle.loads(pickle.dumps(elsewhere)).device == elsewhere.device


@pytest.mark.only_on("cuda")
@pytest.mark.parametrize("built", ["here", "elsewhere", "for another architecture"])
def test_loading_compiles_only_for_another_architecture(device, built, tmp_path):
    own = "sm_{}{}".format(*torch.cuda.get_device_capability())
    arch = {"here": None, "elsewhere": own}.get(built, "sm_86" if own == "sm_80" else "sm_80")
    if built == "elsewhere" and torch.cuda.get_device_properties(0).multi_processor_count not in (108, 132):
        pytest.skip("arch= assumes the multiprocessors of an A100 or an H100")
    model = models.build("gpt2", num_hidden_layers=1)
    batch = models.batch_for(model, 2, 16, padded=False)
    engine = roost.compile(model, kwarg_inputs=batch, device=device, precision="fp16", arch=arch)
    engine.save(tmp_path / "engine")
    np.save(tmp_path / "ids.npy", batch["input_ids"].numpy())
    script = """if True:
        import os, sys, numpy, roost
        os.chdir(sys.argv[1])
        engine = roost.load("engine", device=sys.argv[2], cache="cache")
        numpy.save("logits.npy", engine(numpy.load("ids.npy")).logits)"""
    run_python(script, tmp_path, device)
    assert (tmp_path / "cache").exists() == (arch not in (None, own))
    found = torch.from_numpy(np.load(tmp_path / "logits.npy"))
    torch.testing.assert_close(found, model(**batch).logits, atol=5e-3, rtol=5e-3)
    if built == "here":
        assert torch.equal(found, engine(**batch).logits.cpu())


@pytest.mark.opencl
def test_fallback_segments_survive(device, tmp_path):
    def function(x):
        return torch.linalg.vector_norm(torch.fft.fft(x + 1), dim=-1, dtype=torch.complex128) * x.sin()

    with pytest.warns(roost.FallbackWarning):
        engine = compile_function(function, vector(2, 9), device=device, fallback_ops=["aten.sin"])
    engine.save(tmp_path / "engine")
    loaded = roost.load(tmp_path / "engine")
    assert loaded.libraries == engine.libraries == ["pytorch"]
    assert loaded.report.fallbacks == engine.report.fallbacks
    x = torch.randn(5)
    assert_matches(loaded(on(device, x)), function(x))
    assert compile_function(torch.sin, x, device=device).libraries == []


def test_a_missing_library_is_named(tmp_path):
    library = torch.library.Library("shelved", "DEF")
    library.define("twice(Tensor x) -> Tensor")
    library.impl("twice", lambda x: 2 * x, "CompositeExplicitAutograd")
    engine = compile_function(torch.ops.shelved.twice, torch.ones(1), fallback_ops=["shelved.twice"])
    engine.save(tmp_path / "engine")
    assert engine.libraries == ["pytorch", "shelved"]
    assert at_two(roost.load(tmp_path / "engine")) == 4
    library._destroy()
    with pytest.raises(roost.UnsupportedError, match="import the library that defines 'shelved'"):
        roost.load(tmp_path / "engine")


def test_an_input_that_is_written_is_still_written(device):
    engine = copy.deepcopy(compile_function(lambda x: x.add_(1) * 2, torch.ones(2), device=device))
    x = on(device, torch.ones(2))
    assert (engine(x).tolist(), x.tolist()) == ([4, 4], [2, 2])


@pytest.mark.opencl
def test_pickles_and_copies_have_weights_of_their_own(device):
    engine = roost.compile(Affine(), (torch.ones(1),), device=device)
    stream = io.BytesIO()
    engine.save(stream)
    copies = [
        pickle.loads(pickle.dumps(engine)),
        copy.deepcopy(engine),
        roost.load(io.BytesIO(stream.getvalue())),
    ]
    shallow = copy.copy(engine)
    engine.refit(Affine(4, 1))
    assert [(at_two(other), other.device) for other in copies] == [(7, engine.device)] * 3
    assert at_two(shallow) == 9


def test_torch_tensorrt_saves_and_loads(device, tmp_path):
    x = on(device, torch.tensor([2.0]))
    module = torch_tensorrt.compile(Affine(), inputs=[x], device=device)
    torch_tensorrt.save(module, tmp_path / "model.ep", inputs=[x])
    assert torch_tensorrt.load(tmp_path / "model.ep").module()(x).item() == 7
    torch.save(module, tmp_path / "model.pt")
    assert torch.load(tmp_path / "model.pt", weights_only=False)(x).item() == 7
    with pytest.raises(roost.InputError, match="a module that `compile` returned"):
        torch_tensorrt.save(Affine(), tmp_path / "model.ep")


def test_truncation_and_damage_are_told_apart(tmp_path):
    path = saved_affine(tmp_path / "engine")
    whole = path.read_bytes()
    for length in range(0, len(whole), 31):
        path.write_bytes(whole[:length])
        with pytest.raises(roost.FormatError, match="truncated"):
            roost.load(path)
    for position in range(0, len(whole), 7):
        path.write_bytes(
            whole[:position] + bytes([whole[position] ^ 1 << position % 8]) + whole[position + 1 :]
        )
        with pytest.raises(roost.FormatError, match=r"corrupt|truncated|newer|not an engine"):
            roost.load(path)
    path.write_bytes(whole.replace(np.float32(3).tobytes(), np.float32(4).tobytes()))
    with pytest.raises(roost.FormatError, match="corrupt: the entry 'weight' does not match its checksum"):
        roost.load(path)
    path.write_bytes(whole.replace(b'"roost.format":"1"', b'"roost.format":"2"'))
    with pytest.raises(roost.FormatError, match=r"newer than this release.*format 2"):
        roost.load(path)


def test_other_files_are_told_from_engines(tmp_path):
    torch.save(Affine().state_dict(), tmp_path / "zip")
    safetensors.torch.save_file(Affine().state_dict(), tmp_path / "tensors")
    for name, cause in {
        "zip": "not an engine file",
        "tensors": "only tensors",
        "absent": "No such file",
        "": "folder",
    }.items():
        with pytest.raises(roost.FormatError, match=cause):
            roost.load(tmp_path / name)


@pytest.mark.parametrize("signal", ["SIG_IGN", "SIG_DFL"], ids=["fails", "is killed"])
def test_a_save_that_does_not_finish_leaves_the_old_file(signal, tmp_path):
    path = saved_affine(tmp_path / "engine")
    before = path.read_bytes()
    script = f"""if True:
        import resource, signal, sys, roost
        engine = roost.load(sys.argv[1], cache=False)
        signal.signal(signal.SIGXFSZ, signal.{signal})
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        engine.save(sys.argv[1], weights=False)"""
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, check=False)
    assert done.returncode < 0 if signal == "SIG_DFL" else "File too large" in done.stderr
    assert path.read_bytes() == before
    assert signal == "SIG_DFL" or os.listdir(tmp_path) == ["engine"]


def test_saving_over_a_file_changes_no_engine_and_keeps_links_and_permissions(tmp_path):
    path = saved_affine(tmp_path / "engine")
    path.chmod(0o600)
    (tmp_path / "link").symlink_to(path)
    engine = roost.load(path)
    roost.compile(Affine(4, 1), (torch.ones(1),)).save(tmp_path / "link")
    assert (at_two(roost.load(path)), path.stat().st_mode & 0o777) == (9, 0o600)
    path.write_bytes(b"")
    assert at_two(engine) == 7
    for target, cause in {tmp_path: "it is a folder", tmp_path / "absent" / "engine": "No such file"}.items():
        with pytest.raises(roost.Error, match=cause):
            engine.save(target)


def test_processes_share_a_cache_and_rebuild_what_is_damaged(tmp_path):
    script = "import sys, roost; roost.load(sys.argv[1], arch='sm_90', kernels=False, cache=sys.argv[2])"
    fill = functools.partial(run_python, script, saved_affine(tmp_path / "engine"))
    with ThreadPoolExecutor() as pool:
        list(pool.map(fill, [tmp_path / "cache"] * 2))
    entries = {entry: entry.read_bytes() for entry in (tmp_path / "cache").iterdir()}
    assert entries
    assert all(entry.name.count(".") == 1 for entry in entries)
    for entry, content in entries.items():
        entry.write_bytes(content[:-1])
    fill(tmp_path / "cache")
    assert {entry: entry.read_bytes() for entry in (tmp_path / "cache").iterdir()} == entries


def test_a_file_that_cpp_made_takes_its_inputs_by_position_or_name():
    engine = roost.load(KEPT / "1-from-cpp.roost")
    assert at_two(engine) == engine(x=np.float32([2])).item() == 7


def test_the_kept_file_for_a_gpu_opens_on_any_device(device):
    engine = roost.load(KEPT / "1-sm_90.roost", device=device)
    assert engine(np.full((3, 1), 2, "f")).tolist() == [[7]] * 3


def test_every_format_has_kept_files(tmp_path):
    with safetensors.safe_open(saved_affine(tmp_path / "engine"), "np") as file:
        graph = json.loads(file.get_tensor("__roost__/graph").tobytes())
        assert list(KEPT.glob(f"{file.metadata()['roost.format']}-*.roost"))
    assert {node["name"] for node in graph["nodes"] if node["kind"] == "weight"} == {"weight", "bias"}
