"""Convolution, pooling, resizing and sampling in the modes that ONNX's node tests miss."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import roost

random = np.random.default_rng(0)


def weight(*shape):
    return random.standard_normal(shape, np.float32)


def floats(*values):
    return np.array(values, np.float32)


def model_of(operator, operands, attributes, opset=21, outputs=1, shape=("batch", 4, "height", "width")):
    """The node's first input is the model's, and the other `operands` are initializers, or None if absent."""
    names = [f"operand{i}" if operand is not None else "" for i, operand in enumerate(operands)]
    results = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(operator, ["x", *names], results, **attributes)],
        "graph",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(*output, None) for output in zip(results, RESULT_TYPES, strict=False)],
        [
            numpy_helper.from_array(operand, name)
            for name, operand in zip(names, operands, strict=True)
            if name
        ],
    )
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10
    ).SerializeToString()


def resize(scales=None, sizes=None, transformation="half_pixel", **attributes):
    operands = [None, scales and floats(1, 1, *scales), sizes and np.array(sizes)]
    axes = {"axes": [2, 3]} if sizes else {}
    return "Resize", operands, {"coordinate_transformation_mode": transformation, **axes, **attributes}


RESULT_TYPES = (TensorProto.FLOAT, TensorProto.INT64)
WINDOW = {"kernel_shape": [3, 2], "strides": [2, 3]}
REGIONS = floats([0.5, 1, 6.2, 7], [-3, 2, 20, 3.5], [4, 4, 4, 4]), np.array([0, 1, 0])
CASES = {
    "conv same upper": (
        "Conv",
        [weight(6, 2, 3, 2), weight(6)],
        {**WINDOW, "auto_pad": "SAME_UPPER", "group": 2},
    ),
    "conv same lower": ("Conv", [weight(6, 4, 3, 2)], {**WINDOW, "auto_pad": "SAME_LOWER"}),
    "conv uneven pads": (
        "Conv",
        [weight(4, 1, 3, 3)],
        {"pads": [0, 2, 1, 0], "group": 4, "dilations": [2, 1]},
    ),
    "transposed same": ("ConvTranspose", [weight(4, 3, 4, 3)], {"strides": [2, 2], "auto_pad": "SAME_LOWER"}),
    "transposed groups": (
        "ConvTranspose",
        [weight(4, 3, 3, 2), weight(6)],
        {**WINDOW, "group": 2, "pads": [1, 0, 2, 1], "output_padding": [1, 2], "dilations": [2, 2]},
    ),
    "max same": ("MaxPool", [], {**WINDOW, "auto_pad": "SAME_LOWER"}, 21, 2),
    "max ceil": ("MaxPool", [], {**WINDOW, "ceil_mode": 1, "pads": [1, 1, 1, 0], "storage_order": 1}, 21, 2),
    "average ceil": ("AveragePool", [], {**WINDOW, "ceil_mode": 1, "pads": [1, 1, 1, 0]}),
    "average opset 7": ("AveragePool", [], {**WINDOW, "count_include_pad": 1, "pads": [1, 1, 1, 0]}, 7),
    "lp": ("LpPool", [], {**WINDOW, "p": 3}),
    "global lp": ("GlobalLpPool", [], {"p": 3}),
    "global average": ("GlobalAveragePool", [], {}),
    "nearest": resize((2, 1.5), transformation="asymmetric", nearest_mode="floor"),
    "nearest down": resize(sizes=(3, 4)),
    "linear": resize((0.5, 2), mode="linear"),
    "linear odd scale": resize((0.7, 1.3), transformation="pytorch_half_pixel", mode="linear"),
    "linear corners": resize(sizes=(1, 17), transformation="align_corners", mode="linear"),
    "cubic": resize(sizes=(13, 5), mode="cubic", exclude_outside=1),
    "antialias": resize(sizes=(3, 4), mode="linear", antialias=1, exclude_outside=1),
    "resize opset 10": ("Resize", [floats(1, 1, 0.75, 2)], {}, 10),
    "upsample opset 7": ("Upsample", [], {"mode": "linear", "scales": [1.0, 1.0, 2.0, 3.0]}, 7),
    **{
        f"grid {mode} {padding}": (
            "GridSample",
            [weight(2, 5, 6, 2)],
            {"mode": mode, "padding_mode": padding},
        )
        for mode in ("linear", "nearest", "cubic")
        for padding in ("border", "reflection")
    },
    "align adaptive": ("RoiAlign", REGIONS, {"output_height": 2, "output_width": 3, "spatial_scale": 0.9}),
    "align opset 10": ("RoiAlign", REGIONS, {"output_height": 3, "sampling_ratio": 2, "mode": "max"}, 10),
    "region pool": (
        "MaxRoiPool",
        [floats([1, 0.5, 1, 6.2, 7], [0, -6, 2, 20, 3.5])],
        {"pooled_shape": [2, 3]},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_matches_onnx_runtime_at_any_size(case, device):
    model = model_of(*CASES[case])
    engine, peer = roost.compile(model, device=device), onnxruntime.InferenceSession(model)
    for shape in [(2, 4, 9, 10), (2, 4, 12, 7)]:
        x = weight(*shape)
        found = engine(x)
        for part, expected in zip(
            [found] if isinstance(found, np.ndarray) else found, peer.run(None, {"x": x}), strict=True
        ):
            np.testing.assert_allclose(part, expected, rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (("Conv", [weight(6, 3, 3, 3)], {}), "the image"),
        (("Conv", [weight(6, 4, 3)], {}), "same rank"),
        (("Conv", [weight(6, 4, 3, 3), weight(5)], {}), "the bias"),
        (("Conv", [weight(6, 4, 3, 3)], {"strides": [0, 1]}), "stride"),
        (("Conv", [weight(6, 1, 3, 3)], {"group": 4}), "groups"),
        (("Conv", [weight(6, 4, 9, 9)], {}), "to fit"),
        (("MaxPool", [], {"kernel_shape": [2, 2], "pads": [1]}), "pads"),
        (("MaxPool", [], {}), "window"),
        (resize((2,)), "4 scales"),
        (resize((2, -1)), "positive scale"),
        (("GridSample", [weight(1, 2, 2, 3)], {}), "the grid"),
    ],
)
def test_operands_that_do_not_fit(case, message):
    with pytest.raises(roost.FormatError, match=message):
        roost.compile(model_of(*case, shape=(1, 4, 5, 5)), device="cpu")
