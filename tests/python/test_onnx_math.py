"""Arithmetic that ONNX's node tests leave out."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from single_nodes import (
    assert_as_onnx_runtime,
    assert_equal_arrays,
    integers,
    node_model,
    normal,
    reseed,
    run_roost,
)

import roost

LARGE = np.array([0, 1, 2, 7, 63, 64, 2**32, 2**63 - 1, 2**63, 2**63 + 1025, 2**64 - 2, 2**64 - 1], np.uint64)
SMALL_FLOATS = ["FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ", "FLOAT4E2M1"]


def run(device, operator, operands, **settings):
    return run_roost(*node_model(operator, operands, **settings), device)[0]


@pytest.mark.opencl
@pytest.mark.parametrize(
    ("operator", "function", "attributes"),
    [
        ("Div", np.floor_divide, {}),
        ("Mod", np.remainder, {}),
        ("Less", np.less, {}),
        ("GreaterOrEqual", np.greater_equal, {}),
        ("Max", np.maximum, {}),
        ("Mul", np.multiply, {}),
        ("BitShift", np.right_shift, {"direction": "RIGHT"}),
    ],
)
def test_uint64_is_unsigned(operator, function, attributes, device):
    with np.errstate(all="ignore"):
        expected = function(LARGE[:, None], LARGE)
    assert_equal_arrays([run(device, operator, [LARGE[:, None], LARGE], **attributes)], [expected])


def test_uint64_in_casts_and_reductions(device):
    for to, dtype in [(TensorProto.FLOAT, np.float32), (TensorProto.DOUBLE, np.float64)]:
        np.testing.assert_array_equal(run(device, "Cast", [LARGE], to=to), LARGE.astype(dtype))
    reals = np.array([0, 1.5, 2.0**63, 2.0**64 - 2048])
    np.testing.assert_array_equal(
        run(device, "Cast", [reals], to=TensorProto.UINT64), reals.astype(np.uint64)
    )
    assert run(device, "ReduceMax", [LARGE]) == LARGE.max()
    assert run(device, "ArgMax", [LARGE]) == LARGE.argmax()


@pytest.mark.opencl
@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("name", SMALL_FLOATS)
def test_every_half_rounds_to_a_small_float_and_back(name, saturate, device):
    to = getattr(TensorProto, name)
    dtype = helper.tensor_dtype_to_np_dtype(to)
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    if name == "FLOAT4E2M1":
        halves = halves[~np.isnan(halves)]
    largest = float(ml_dtypes.finfo(dtype).max)
    with np.errstate(invalid="ignore"):
        expected = (np.clip(halves, -largest, largest) if saturate else halves).astype(dtype)
    found = run(device, "Cast", [halves], to=to, saturate=saturate)
    np.testing.assert_array_equal(found.view(np.uint8), expected.view(np.uint8))
    back = run(device, "Cast", [expected], to=TensorProto.FLOAT)
    np.testing.assert_array_equal(back, expected.astype(np.float32))


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_rounding_to_a_power_of_two(mode, device):
    values = np.concatenate([np.exp2(normal(200) * 20), [1, 1.5, 3, 2.0**-127, 3e38]]).astype(np.float32)
    model, feeds = node_model("Cast", [values], opset=24, to=TensorProto.FLOAT8E8M0, round_mode=mode)
    expected = ReferenceEvaluator(model).run(None, feeds)[0].view(np.uint8)
    # The smallest power is exact, whichever way the rounding goes.
    expected[values == 2.0**-127] = 0
    np.testing.assert_array_equal(run_roost(model, feeds, device)[0].view(np.uint8), expected)


@pytest.mark.parametrize("precision", [None, "fp32", "tf32", "fp16", "bf16"])
@pytest.mark.parametrize("depth", [1024, 3000, 40000])
def test_integer_products_are_exact(depth, precision, device):
    a = integers(0, 3, 5, depth, dtype=np.uint8)
    b = integers(-128, -125, depth, 9, dtype=np.int8)
    a_zero, b_zero = np.uint8(201), integers(100, 128, 9, dtype=np.int8)
    model, feeds = node_model("MatMulInteger", [a, b, a_zero, b_zero], fed=[0, 2])
    expected = (a.astype(np.int64) - a_zero) @ (b.astype(np.int64) - b_zero)
    assert_equal_arrays(run_roost(model, feeds, device, precision=precision), [expected.astype(np.int32)])


@pytest.mark.parametrize("precision", [None, "bf16"])
def test_a_deep_integer_convolution_is_exact(precision, device):
    x, w = integers(250, 256, 1, 128, 4, 4, dtype=np.uint8), integers(250, 256, 4, 64, 3, 3, dtype=np.uint8)
    model, feeds = node_model("ConvInteger", [x, w, np.uint8(1), np.uint8(2)], fed=[0], group=2, pads=[1] * 4)
    expected = ReferenceEvaluator(model).run(None, feeds)
    assert_equal_arrays(run_roost(model, feeds, device, precision=precision), expected)


@pytest.mark.parametrize("length", [1, 40])
def test_linear_attention_of_any_length(length, device):
    operands = [normal(2, length, 8), normal(2, length, 4) / 2, normal(2, length, 6), normal(2, 2, 2, 3)]
    operands += [-np.abs(normal(2, length, 4)), np.full((2, length, 1), 0.3, np.float32)]
    model, feeds = node_model("LinearAttention", operands, 2, opset=27, q_num_heads=4, kv_num_heads=2)
    for value in model.graph.input:
        if value.name != "x3":
            value.type.tensor_type.shape.dim[1].dim_param = "length"
    assert_equal_arrays(run_roost(model, feeds, device), ReferenceEvaluator(model).run(None, feeds))


def channels(count, *shape):
    return [np.abs(normal(*shape)) for _ in range(count)]


reseed()
CASES = {
    "old softmax": ("Softmax", [normal(2, 3, 4)], {"opset": 11}),
    "old log-softmax": ("LogSoftmax", [normal(2, 3, 4)], {"opset": 11, "axis": 0}),
    "old hardmax": ("Hardmax", [normal(2, 3, 4)], {"opset": 11}),
    "old clip": ("Clip", [normal(9)], {"opset": 7, "min": -0.5}),
    "old reduction": ("ReduceL2", [normal(2, 3, 4)], {"opset": 11, "axes": [2, 0], "keepdims": 0}),
    "integer mean": ("ReduceMean", [integers(-99, 99, 4, 7, dtype=np.int32), [1]], {"fed": [0]}),
    "integer length": ("ReduceL2", [integers(-99, 99, 4, 7, dtype=np.int32), [1]], {"fed": [0]}),
    "integer power": ("Pow", [integers(1, 9, 6), np.float32(2.5)], {}),
    "batch norm by position": (
        "BatchNormalization",
        [normal(2, 3, 4), *channels(4, 3, 4)],
        {"opset": 7, "spatial": 0},
    ),
    "layer norm by row": ("LayerNormalization", [normal(2, 3, 4), normal(2, 1, 4), normal(2, 1, 4)], {}),
    "local response": ("LRN", [normal(2, 7, 3, 3)], {"size": 5, "alpha": 2.0}),
    "length one": ("LpNormalization", [normal(3, 5)], {"p": 1}),
    "grouped causal attention": (
        "Attention",
        [normal(2, 4, 3, 8), normal(2, 2, 3, 8), normal(2, 2, 3, 8), normal(3, 3) > -9],
        {"is_causal": 1},
    ),
    "dynamic quantisation of zeros": (
        "DynamicQuantizeLinear",
        [np.zeros((2, 3), np.float32)],
        {"outputs": 3},
    ),
    "batched integers": (
        "MatMulInteger",
        [integers(0, 256, 2, 3, 8, dtype=np.uint8), integers(0, 256, 2, 8, 4, dtype=np.uint8)],
        {},
    ),
    "quantised convolution": (
        "QLinearConv",
        [
            *(integers(0, 256, 2, 4, 5, 5, dtype=np.uint8), np.float32(0.02), np.uint8(120)),
            *(integers(-60, 60, 6, 2, 3, 3, dtype=np.int8), np.abs(normal(6)) / 99, np.zeros(6, np.int8)),
            *(np.float32(0.05), np.uint8(99), integers(-999, 999, 6, dtype=np.int32)),
        ],
        {"fed": [0], "group": 2, "pads": [1, 0, 1, 2]},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_as_onnx_runtime(name, device):
    operator, operands, settings = CASES[name]
    assert_as_onnx_runtime(device, operator, operands, **settings)


@pytest.mark.parametrize(
    ("operator", "operands", "attributes", "message"),
    [
        ("Add", [normal(2), integers(0, 1, 2)], {}, "one dtype, found float32 and int64"),
        ("Gemm", [normal(2, 3, 4), normal(4, 2)], {}, "A to have rank 2"),
        ("Gemm", [normal(2, 3), normal(3, 4), normal(3)], {}, "to broadcast"),
        ("BatchNormalization", [normal(2, 3, 4), *channels(4, 4)], {}, r"scale to have the shape \[3\]"),
        ("GroupNormalization", [normal(2, 3, 4), *channels(2, 3)], {"num_groups": 0}, "num_groups"),
        ("DequantizeLinear", [integers(0, 9, 2, 3, dtype=np.int8), normal(2)], {}, "a scale or zero point"),
        ("Attention", [normal(1, 2, 9)] * 3, {"q_num_heads": 2, "kv_num_heads": 2}, "2 heads to divide"),
        ("Attention", [normal(1, 3, 2, 4), normal(1, 2, 2, 4), normal(1, 2, 2, 4)], {}, "Attention"),
    ],
)
def test_operands_that_do_not_fit(operator, operands, attributes, message):
    with pytest.raises(roost.FormatError, match=message):
        run("cpu", operator, operands, **attributes)
