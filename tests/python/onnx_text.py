"""Small ONNX models from ONNX's text form, and ONNX Runtime as their reference."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import roost


def parse(text, opset=21, **initializers):
    """Each keyword is an initializer."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>\n{text}')
    for name, values in initializers.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
    return model


def floats(*values):
    return np.array(values, np.float32)


def integers(*values):
    return np.array(values, np.int64)


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_like_reference(model, feeds, device="cpu", **options):
    """One engine gives what ONNX Runtime gives for each of `feeds`. Returns the engine."""
    engine = roost.compile(model, device=device, **options)
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.log_severity_level = 3
    reference = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    for feed in feeds:
        for found, expected in zip(engine.run(feed).values(), reference.run(None, feed), strict=True):
            pairs = zip(found, expected, strict=True) if isinstance(expected, list) else [(found, expected)]
            for one, other in pairs:
                if other.dtype.kind == "f":
                    np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-5, strict=True)
                else:
                    np.testing.assert_array_equal(one, other, strict=True)
    return engine
