import pickle

import pytest
import torch
from models import batch_for, build, error_limit, trace_with_mask
from support import assert_matches, holder_of, on, relative_error

import roost
import roost.torch_tensorrt as torch_tensorrt
from roost.torch_tensorrt import Device, DeviceType, Input, dtype

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")


def layers():
    return torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 4)).eval()


@pytest.mark.opencl
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("architecture", ["bert", "gpt2"])
def test_a_traced_language_model_with_its_embedding_in_pytorch(architecture, precision, device):
    model = build(architecture, max_position_embeddings=128)
    batch = batch_for(model, 1, 128, True)
    compiled = torch_tensorrt.compile(
        trace_with_mask(model, batch),
        inputs=[Input([1, 128], dtype=torch.int32), Input([1, 128], dtype=torch.int32)],
        enabled_precisions={torch.float, torch.half} if precision == "fp16" else {torch.float},
        device=device,
        workspace_size=12 << 30,
        truncate_long_and_double=True,
        torch_executed_ops=["aten::embedding"],
    )
    target, report = compiled.engine.device, compiled.engine.report
    assert target.kind == roost.Device(device).kind
    assert [(f.op, f.backend, f.requested) for f in report.fallbacks] == [("aten.embedding", "pytorch", True)]
    assert {segment.device for segment in report.segments} <= {target, report.fallbacks[0].device}
    assert report.fallbacks[0].device == roost.Device(holder_of(target))
    assert any(segment.backend == target.kind for segment in report.segments)

    batch = batch_for(model, 1, 128, True)
    expected = model(**batch).logits
    found = compiled(*on(device, [tensor.int() for tensor in batch.values()]))
    limit = error_limit(model, batch, expected, precision, device)
    assert relative_error(found, expected) <= limit


@pytest.mark.parametrize("ir", ["default", "dynamo", "ts", "torch_compile"])
def test_every_ir_gives_a_module(ir, device):
    model = layers().to(device)
    rows = Input(min_shape=[1, 8], opt_shape=[4, 8], max_shape=[6, 8], dtype=dtype.float32)
    compiled = torch_tensorrt.compile(
        torch.jit.script(model) if ir == "ts" else model,
        ir=ir,
        arg_inputs=[rows],
        device=Device("cuda") if device == "cuda" else device,
        min_block_size=1,
        optimization_level=5,
        immutable_weights=False,
        require_full_compilation=True,
    )
    assert isinstance(compiled, torch.nn.Module)
    for field in ("min_shape", "max_shape"):
        x = rows.example_tensor(field).to(device)
        assert_matches(compiled(x), model(x))


def test_exported_programs_and_keywords():
    model, x = layers(), torch.randn(3, 8)
    exported = torch.export.export(model, (), {"input": x})
    for given in ({}, {"kwarg_inputs": {"input": Input.from_tensor(x)}}):
        assert_matches(torch_tensorrt.dynamo.compile(exported, **given)(input=x), model(x))


@pytest.mark.parametrize("op", ["aten::tanh", "torch.ops.aten.tanh.default", torch.ops.aten.tanh.default])
def test_a_dry_run_reports_and_compiles_nothing(op, capsys, tmp_path):
    model, path = layers(), tmp_path / "report.txt"
    options = {"inputs": [Input((3, 8))], "torch_executed_ops": {op}, "device": "cpu"}
    assert torch_tensorrt.compile(model, dryrun=str(path), **options) is model
    assert path.read_text() == capsys.readouterr().out
    assert any("pytorch" in line and "aten.tanh" in line for line in path.read_text().splitlines())


def test_the_narrowest_float_is_chosen():
    model, x = layers(), torch.randn(3, 8)
    with pytest.warns(UserWarning, match="int8"):
        compiled = torch_tensorrt.compile(
            model, inputs=[x], enabled_precisions={dtype.f32, dtype.half, torch.int8}, device="cpu"
        )
    assert torch.equal(compiled(x), roost.compile(model, (x,), precision="fp16")(x))
    assert not torch.equal(compiled(x), roost.compile(model, (x,))(x))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"torch_executed_modules": ["Tanh"], "speed": 1}, "speed, torch_executed_modules"),
        ({"ir": "onnx"}, "'onnx'"),
        ({"arg_inputs": []}, "both"),
        ({"enabled_precisions": {torch.complex64}}, "complex64"),
        ({"device": Device("dla:0")}, "no back end for dla"),
        ({"device": {"device_type": DeviceType.GPU, "gpu_id": 99, "dla_core": 0}}, "cuda:99"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        torch_tensorrt.compile(layers(), inputs=[Input((3, 8))], **options)


@pytest.mark.parametrize(
    "gpu",
    [
        Device("gpu:1"),
        Device("CUDA:1"),
        Device(gpu_id=1),
        Device(gpu_id=1, device_type=DeviceType.GPU),
        Device._from(torch.device("cuda:1")),
    ],
)
def test_a_gpu(gpu):
    assert (gpu.device_type, gpu.gpu_id, gpu.dla_core) == (DeviceType.GPU, 1, -1)
    assert str(gpu) == repr(gpu) == "Device(type=DeviceType.GPU, gpu_id=1)"
    assert gpu.to(torch.device) == torch.device("cuda:1")
    assert {pickle.loads(pickle.dumps(gpu))} == {Device("cuda:1")}


def test_a_dla_core():
    with pytest.warns(UserWarning, match="gpu_id=2"):
        core = Device(gpu_id=2, dla_core=1, allow_gpu_fallback=True)
    assert core == Device("dla:1", allow_gpu_fallback=True) != Device("dla:1")
    assert str(core) == "Device(type=DeviceType.DLA, gpu_id=0, dla_core=1, allow_gpu_fallback=True)"
    assert core.to(torch.device) == torch.device("cuda:0")
    assert core.to(roost.Device) == roost.Device("dla:1", allow_gpu_fallback=True)


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: Device(), ValueError),
        (lambda: Device("cuda:0", "cuda:1"), ValueError),
        (lambda: Device("tpu:0"), ValueError),
        (lambda: Device("npu:0"), ValueError),
        (lambda: Device(torch.device("cpu")), ValueError),
        (lambda: Device(gpu_id=0, device_type=DeviceType.DLA), ValueError),
        (lambda: Device(0), TypeError),
        (lambda: Device("dla:0", allow_gpu_fallback=1), TypeError),
        (lambda: Device("cuda:0").to(int), TypeError),
    ],
)
def test_bad_devices(make, error):
    with pytest.raises(error):
        make()


def test_refit_module_weights(device):
    first, second, x = layers(), layers(), torch.randn(3, 8)
    compiled = torch_tensorrt.dynamo.compile(torch.export.export(first, (x,)), device=device)
    exported = torch.export.export(second, (x,))
    refitted = torch_tensorrt.dynamo.refit_module_weights(compiled, exported, (x,), verify_output=True)
    assert_matches(refitted(x), second(x))
    assert_matches(compiled(x), first(x))

    with pytest.warns(UserWarning, match="differ"):
        same = torch_tensorrt.dynamo.refit_module_weights(
            refitted,
            torch.nn.Sequential(*first[:2], torch.nn.AvgPool1d(4)),
            (x,),
            verify_output=True,
            in_place=True,
        )
    assert same is refitted
    assert_matches(same(x), second[2](first[:2](x)))


def test_a_mutable_module_refits_for_new_weights_and_compiles_for_a_new_structure(device, tmp_path):
    model, x = layers().extend([torch.nn.LeakyReLU(0.5)]), torch.randn(3, 8)
    mutable = torch_tensorrt.MutableTorchTensorRTModule(model, device=device, immutable_weights=False)
    mutable.set_expected_dynamic_shape_range(({0: torch.export.Dim("batch", min=1, max=9)},), {})
    assert isinstance(mutable, torch.nn.Sequential)
    assert_matches(mutable(x), model(x))
    engine = mutable.gm.engine
    for change in (
        lambda: mutable.load_state_dict(layers().state_dict()),
        lambda: mutable[0].weight.data.mul_(2),
        lambda: model[2].bias.add_(1),
        lambda: setattr(model, "0", torch.nn.Linear(8, 16)),
    ):
        change()
        assert_matches(mutable(x[:2]), model(x[:2]))
    assert mutable.gm.engine is engine

    mutable[3].negative_slope = 3.0
    assert_matches(mutable(-x), model(-x))
    assert mutable.gm.engine is not engine
    torch_tensorrt.MutableTorchTensorRTModule.save(mutable, tmp_path / "mutable.pkl")
    assert_matches(torch_tensorrt.MutableTorchTensorRTModule.load(tmp_path / "mutable.pkl")(x), model(x))
