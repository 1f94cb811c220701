"""ONNX's own tests of nodes and small models, from the onnx package."""

import functools
import warnings
from fnmatch import fnmatch
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

import roost
from roost import onnx_backend

# Each of these has to fail with UnsupportedError.
UNSUPPORTED = {
    "test_adagrad": "a training step",
    "test_adam": "a training step",
    "test_momentum": "a training step",
    "test_nesterov_momentum": "a training step",
    "test_gradient_of": "a training step",
    "test_image_decoder": "image decoding",
    "test_dequantizepacked_iq": "a format that needs a codebook",
}
# No one answer meets every release of ONNX in these, so they have to give ONNX Runtime's.
CONTESTED = {
    "test_resize_downsample_scales_*_align_corners": "1.22 aligns with a length that is not yet rounded",
    "test_maxunpool_export_with_output_shape": "1.22's indices do not count through output_shape",
    "test_averagepool_3d_dilations_large_*_is_1_*_is_True": "1.24 counts places beyond the padding",
    "test_logsoftmax_small_*_float[36]?_*_expanded": "its Log of a sum cannot keep what is expected",
    "test_logsoftmax_small_*_float[36]?_*_expanded_ver18": "the same",
    "test_attention_4d_causal_fp16_expanded": "it expects NumPy's rounding of each step",
}
# Their expected values come from NumPy's generator, so test_onnx_random.py checks them by distribution.
RANDOM = ("test_bernoulli", "test_training_dropout")

DATA = Path(onnx.__file__).parent / "backend/test/data"
FOLDERS = {
    path.name: path
    for suite in ("node", "simple", "pytorch-converted", "pytorch-operator")
    for path in (DATA / suite).glob("test_*")
}


@functools.cache
def generated_cases():
    """Releases after 1.22 ship no files for nodes."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {case.name: case for case in collect_testcases()}


NAMES = sorted({*FOLDERS, *(() if any(DATA.glob("node/test_*")) else generated_cases())})


def read_value(path, declared):
    kind = declared.type.WhichOneof("value")
    proto, convert = {
        "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
        "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
        "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
    }[kind]
    return convert(proto.FromString(path.read_bytes()))


def load_case(name):
    """The model, its inputs and outputs, and the tolerances that ONNX sets."""
    if name not in FOLDERS:
        case = generated_cases()[name]
        inputs, outputs = (
            [numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for v in values]
            for values in case.data_sets[0]
        )
        return case.model, inputs, outputs, {"rtol": case.rtol, "atol": case.atol}
    model = onnx.load(FOLDERS[name] / "model.onnx")
    data = FOLDERS[name] / "test_data_set_0"
    weights = {initializer.name for initializer in model.graph.initializer}
    fed = [value for value in model.graph.input if value.name not in weights]
    inputs, outputs = (
        [read_value(data / f"{role}_{i}.pb", value) for i, value in enumerate(values)]
        for role, values in (("input", fed), ("output", model.graph.output))
    )
    return model, inputs, outputs, {"rtol": 1e-3, "atol": 1e-7}


def assert_same(found, expected, rtol, atol):
    if expected is None or isinstance(expected, list):
        assert type(found) is type(expected)
        for one, other in zip(found or [], expected or [], strict=True):
            assert_same(one, other, rtol, atol)
        return
    expected = np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biuO":
        np.testing.assert_array_equal(found, expected)
    else:
        # As in ONNX's own runner, which allows bfloat16 two steps.
        rtol = max(rtol, 2**-6) if expected.dtype.name == "bfloat16" else rtol
        np.testing.assert_allclose(found.astype(np.float64), expected.astype(np.float64), rtol, atol)


def with_defined_casts(found, expected, given):
    """A float beyond an integer type's range may become anything, and NumPy's answer has changed."""
    limits = ml_dtypes.iinfo(expected.dtype)
    return np.where((given < limits.min) | (given > limits.max), found, expected)


@pytest.mark.parametrize("name", NAMES)
def test_node(name, device, request):
    if (name, device) == ("test_Conv2d_no_bias", "cuda"):
        reason = "where its sum cancels to 9e-5, Hopper's three TF32 products are off by 3e-7"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError))
    model, inputs, expected, tolerances = load_case(name)
    if name.startswith(tuple(UNSUPPORTED)):
        with pytest.raises(roost.UnsupportedError):
            onnx_backend.prepare(model, device)
        return
    if name.startswith("test_dft_inverse"):
        # The stored result has float32 rounding errors of 2e-7, above the tolerance, where the true one is 0.
        exact = np.fft.ifft(inputs[0].astype(np.float64) @ [1, 1j], axis=1)
        expected = [np.stack([exact.real, exact.imag], -1).astype(np.float32)]
    prepared = onnx_backend.prepare(model, device, require_full_compilation=True)
    outputs = prepared.run(inputs)
    if any(fnmatch(name, pattern) for pattern in CONTESTED):
        feed = {value.name: given for value, given in zip(model.graph.input, inputs, strict=True)}
        expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
    if name not in FOLDERS and fnmatch(name, "test_cast*_FLOAT*_to_*INT[24]*"):
        expected = [with_defined_casts(outputs[0], expected[0], inputs[0])]
    for found, wanted in zip(outputs, expected, strict=True):
        if name.startswith(RANDOM) and "zero_ratio" not in name:
            assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        else:
            assert_same(found, wanted, **tolerances)

    engine = prepared.engine
    if all(info.dtype != "string" for info in (*engine.inputs.values(), *engine.outputs.values())):
        assert {s.device for s in engine.report.segments if s.backend != "host"} <= {engine.device}
