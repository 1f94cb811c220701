"""roost.onnxruntime does what ONNX Runtime does."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx_text import floats, noise, parse
from support import holder_of

import roost
import roost.onnxruntime as ort
from roost import onnx_backend

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
either = pytest.mark.parametrize("runtime", [onnxruntime, ort], ids=["original", "roost"])


def affine():
    model = parse(
        """affine (float[batch,?] x, float[2] b) => (float[batch,2] y, int64[2] shape) {
        p = Mul(x, w)
        y = Add(p, b)
        shape = Shape(y) }""",
        w=floats(2, 3),
        b=floats(10, 20),
    )
    model.producer_name, model.model_version = "a test", 3
    onnx.helper.set_model_props(model, {"labels": "cat, dog"})
    return model.SerializeToString()


def providers_for(device):
    return [("TensorrtExecutionProvider", {"device_id": 0}), CPU] if device == "cuda" else [CPU]


def quiet(runtime):
    options = runtime.SessionOptions()
    options.log_severity_level = 3
    return options


@either
def test_a_session(runtime, tmp_path):
    (tmp_path / "affine.onnx").write_bytes(affine())
    options = quiet(runtime)
    options.intra_op_num_threads = 1
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = runtime.InferenceSession(tmp_path / "affine.onnx", options, providers=[CPU])

    assert [(i.name, i.type, i.shape) for i in session.get_inputs()] == [
        ("x", "tensor(float)", ["batch", None])
    ]
    assert [(o.name, o.type) for o in session.get_outputs()] == [
        ("y", "tensor(float)"),
        ("shape", "tensor(int64)"),
    ]
    assert [i.name for i in session.get_overridable_initializers()] == ["b"]
    assert session.get_providers() == [CPU]
    meta = session.get_modelmeta()
    assert (meta.producer_name, meta.graph_name, meta.version) == ("a test", "affine", 3)
    assert meta.custom_metadata_map == {"labels": "cat, dog"}

    x = np.ones((1, 2), np.float32)
    assert [r.tolist() for r in session.run(None, {"x": x})] == [[[12, 23]], [1, 2]]
    assert session.run(["shape", "y"], {"x": [[1, 2], [3, 4]]}, runtime.RunOptions())[1].tolist() == [
        [12, 26],
        [16, 32],
    ]
    assert session.run(["y"], {"x": x, "b": floats(0, 1)})[0].tolist() == [[2, 4]]
    assert session.run(["y"], {"x": runtime.OrtValue.ortvalue_from_numpy(x)})[0].tolist() == [[12, 23]]
    for names, feed, message in [(["z"], {"x": x}, "z"), (None, {"x": x, "q": x}, "q"), (None, {}, "x")]:
        with pytest.raises(Exception, match=message):
            session.run(names, feed)


@either
def test_values_and_bindings_on_the_host(runtime):
    session = runtime.InferenceSession(affine(), quiet(runtime), providers=[CPU])
    x, y = np.ones((1, 2), np.float32), np.zeros((1, 2), np.float32)
    value = runtime.OrtValue.ortvalue_from_numpy(x)
    assert (value.shape(), value.data_type(), value.element_type()) == ([1, 2], "tensor(float)", 1)
    assert (value.device_name(), value.data_ptr(), value.is_tensor()) == ("cpu", x.ctypes.data, True)

    binding = session.io_binding()
    binding.bind_ortvalue_input("x", value)
    binding.bind_output("shape")
    binding.bind_output("y", "cpu", 0, np.float32, [1, 2], y.ctypes.data)
    value.update_inplace(2 * x)
    session.run_with_iobinding(binding)
    assert y.tolist() == [[14, 26]]
    assert [output.tolist() for output in binding.copy_outputs_to_cpu()] == [[1, 2], [[14, 26]]]


@pytest.mark.opencl
def test_values_and_bindings_on_a_device(device):
    kind, index = roost.Device(device).kind, roost.Device(device).index or 0
    options = ort.SessionOptions()
    options.add_initializer("w", ort.OrtValue.ortvalue_from_numpy(floats(5, 7), kind, index))
    session = ort.InferenceSession(affine(), options, providers_for(device))
    assert session.get_providers() == ([CUDA, CPU] if device == "cuda" else [CPU])

    binding = session.io_binding()
    x = torch.ones(3, 2, device=holder_of(device))
    binding.bind_input("x", x.device.type, 0, onnx.TensorProto.FLOAT, x.shape, x.data_ptr())
    binding.bind_output("y", kind, index)
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    (first,) = binding.get_outputs()
    assert (first.device_name(), first.shape()) == (kind, [3, 2])

    binding.bind_ortvalue_input("x", first)
    session.run_with_iobinding(binding)
    assert binding.copy_outputs_to_cpu()[0].tolist() == [[85, 209]] * 3
    assert first.numpy().tolist() == [[15, 27]] * 3
    if kind != "opencl":
        assert torch.from_dlpack(first).tolist() == [[15, 27]] * 3


def test_external_initializers_from_memory(tmp_path):
    model = parse("m (float[2,64] x) => (float[2,64] y) { y = MatMul(x, w) }", w=noise(64, 64))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    (tmp_path / "m.data").unlink()
    options, weights = ort.SessionOptions(), np.eye(64, dtype=np.float32)
    options.add_external_initializers(["w"], [ort.OrtValue.ortvalue_from_numpy(weights)])
    session = ort.InferenceSession(str(tmp_path / "m.onnx"), options, [CPU])
    weights[:] = 0
    np.testing.assert_array_equal(session.run(None, {"x": noise(2, 64)})[0], noise(2, 64))


def test_strings_cannot_be_bound_to_a_device():
    model = parse("m (string[1] x) => (string[1] y) { y = StringConcat(x, x) }")
    session = ort.InferenceSession(model.SerializeToString(), providers=[CPU])
    assert session.run(None, {"x": ["ab"]})[0].tolist() == ["abab"]
    with pytest.raises(roost.InputError, match=r"'y'.*strings stay on the host"):
        session.io_binding().bind_output("y", "cuda")


def test_a_provider_that_is_skipped_warns():
    with pytest.warns(UserWarning, match="is skipped") as caught:
        session = ort.InferenceSession(
            affine(), providers=["CoreMLExecutionProvider", (CUDA, {"device_id": 99})]
        )
    assert ["CoreML" in str(caught[0].message), "cuda:99" in str(caught[1].message)] == [True, True]
    assert caught[0].filename == __file__
    assert session.get_providers() == [CPU]
    assert ort.get_available_providers()[-1] == CPU


def test_unknown_options_raise():
    with pytest.raises(roost.InputError, match="user_compute_stream"):
        ort.InferenceSession(affine(), providers=[CUDA], provider_options=[{"user_compute_stream": "1"}])
    with pytest.raises(roost.InputError, match="novel"):
        ort.InferenceSession(affine(), novel=True)
    options = ort.SessionOptions()
    with pytest.raises(AttributeError):
        options.intra_op_threads = 2
    options.optimized_model_filepath = "out.onnx"
    with pytest.raises(roost.UnsupportedError, match="optimized_model_filepath"):
        ort.InferenceSession(affine(), options)


def test_the_backend_interface():
    assert onnx_backend.supports_device("CPU")
    assert not onnx_backend.supports_device("CUDA:99")
    outputs = onnx_backend.run_model(onnx.load_from_string(affine()), np.ones((1, 2), np.float32))
    assert outputs["y"].tolist() == outputs[0].tolist() == [[12, 23]]
    (summed,) = onnx_backend.run_node(
        onnx.helper.make_node("Add", ["a", "b"], ["c"]), [floats(1), floats(2, 3)]
    )
    assert summed.tolist() == [3, 4]
