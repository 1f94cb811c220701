"""Engines from ONNX models survive a file: strings, control flow, and graphs that depend on the call."""

import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_text import floats, integers, parse

import roost

KEPT = Path(__file__).parent.parent / "engine_files"


def reloaded(engine):
    return pickle.loads(pickle.dumps(engine))


def summing_model():
    """What engine_files/1-onnx.roost was saved from. An input decides the axis, so no one graph serves."""
    return parse(
        """m (float[2,2] x, int64[1] axes, float[1] shift) => (float[?,?] y) {
        p = Mul(x, w)
        s = ReduceSum(p, axes)
        y = Add(s, shift) }""",
        w=floats(1, 10),
    )


@pytest.mark.opencl
def test_strings_keep_their_bytes(device):
    strings = ["", "é", "x" * 299 + "\0"]
    model = parse("pick (int64[n] i) => (string[n] y) { y = Gather(w, i) }")
    model.graph.initializer.add(
        name="w", dims=[3], data_type=onnx.TensorProto.STRING, string_data=[s.encode() for s in strings]
    )
    engine = reloaded(roost.compile(model, device=device))
    assert engine(integers(0, 1, 2)).tolist() == strings
    assert (engine.device.kind, engine.outputs["y"].device.kind) == (roost.Device(device).kind, "cpu")


def test_a_loop_with_a_weight_and_an_optional_input(device):
    model = parse(
        """m (int64 trips, float[2] x, optional(float[1]) extra) => (float[2] y, bool has) {
        has = OptionalHasElement(extra)
        y = Loop(trips, , x) <body = step (int64 i, bool go, float[2] v) => (bool more, float[2] next) {
            more = Identity(go)
            next = Mul(v, w) }> }""",
        w=floats(2, 3),
    )
    engine = reloaded(roost.compile(model, device=device))
    y, has = engine(np.array(3), floats(1, 1))
    assert (y.tolist(), has.item()) == ([8, 27], False)
    assert engine(np.array(0), floats(1, 1), extra=floats(0))[1].item()


def test_calls_that_need_another_graph_still_work(device, tmp_path):
    text = "m (float[n] a, float[n] b) => (float[?] y) { s = Add(a, b)\n y = Mul(s, w) }"
    engine = reloaded(roost.compile(parse(text, w=floats(2)), device=device))
    assert engine(floats(1, 2), floats(10)).tolist() == [22, 24]
    onnx.save(parse(text, w=floats(3)), tmp_path / "tuned.onnx")
    engine.save(tmp_path / "engine", weights=False)
    tuned = roost.load(tmp_path / "engine", weights=tmp_path / "tuned.onnx")
    assert tuned(floats(1, 2), floats(10)).tolist() == [33, 36]


@pytest.mark.parametrize("source", ["new", "kept"])
def test_a_model_whose_inputs_decide_its_graph(device, source):
    compiled = roost.compile(summing_model(), weights={"shift": floats(0.5)}, device=device)
    engine = reloaded(compiled if source == "new" else roost.load(KEPT / "1-onnx.roost", device))
    assert (engine.inputs, engine.outputs) == (compiled.inputs, compiled.outputs)
    x = floats(1, 2, 3, 4).reshape(2, 2)
    assert engine(x, integers(0)).tolist() == [[4.5, 60.5]]
    assert engine(axes=integers(1), x=x).tolist() == [[21.5], [43.5]]
