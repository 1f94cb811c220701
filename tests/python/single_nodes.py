"""Models of one ONNX node, and their comparison with ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import roost

RANDOM = np.random.default_rng(0)


def reseed():
    """Makes a module's cases the same whichever modules were imported before it."""
    RANDOM.bit_generator.state = np.random.default_rng(0).bit_generator.state


def normal(*shape, dtype=np.float32):
    return RANDOM.standard_normal(shape).astype(dtype)


def integers(low, high, *shape, dtype=np.int64):
    return RANDOM.integers(low, high, shape, dtype)


def node_model(operator, operands, outputs=1, opset=23, fed=None, **attributes):
    """An operand is an array or None. Those at the positions `fed` are inputs, by default all of them, and
    the others are initializers. `outputs` is their number, or their names."""
    domain, _, operator = operator.rpartition(".")
    names = ["" if operand is None else f"x{i}" for i, operand in enumerate(operands)]
    arrays = {name: np.asarray(operand) for name, operand in zip(names, operands, strict=True) if name}
    feeds = {name: array for name, array in arrays.items() if fed is None or names.index(name) in fed}
    outputs = [f"y{i}" for i in range(outputs)] if isinstance(outputs, int) else outputs
    graph = helper.make_graph(
        [helper.make_node(operator, names, outputs, domain=domain, **attributes)],
        operator,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feeds.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in outputs if name],
        [numpy_helper.from_array(array, name) for name, array in arrays.items() if name not in feeds],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=11), feeds


def run_roost(model, feeds, device, **options):
    return list(roost.compile(model, device=device, **options).run(feeds).values())


def session_for(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    # Without VNNI, its 8-bit products otherwise saturate at 16 bits.
    options.add_session_config_entry("session.x64quantprecision", "1")
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def assert_equal_arrays(found, expected):
    assert [(array.dtype, array.shape) for array in found] == [
        (array.dtype, array.shape) for array in expected
    ]
    for ours, theirs in zip(found, expected, strict=True):
        if ours.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=2e-5)
        else:
            np.testing.assert_array_equal(ours, theirs)


def assert_as_onnx_runtime(device, operator, operands, **settings):
    model, feeds = node_model(operator, operands, **settings)
    assert_equal_arrays(run_roost(model, feeds, device), session_for(model).run(None, feeds))
