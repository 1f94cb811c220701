"""Initializers in every form, and strings."""

import gc
import os
import shutil

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper
from onnx_text import floats, integers, parse
from support import holder_of

import roost

ADD = "add (float[3] x) => (float[3] y) { y = Add(x, w) }"
TENS = floats(10, 10, 10)


def external(name, shape, location, dtype=TensorProto.FLOAT, **entries):
    tensor = TensorProto(name=name, dims=shape, data_type=dtype, data_location=TensorProto.EXTERNAL)
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def with_initializer(tensor, text=ADD):
    model = parse(text)
    model.graph.initializer.append(tensor)
    return model


def saved(model, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def assert_adds(engine, device):
    assert engine(TENS).tolist() == [11, 12, 13]
    assert engine.weights["w"].device == engine.device
    assert engine.device.kind == roost.Device(device).kind
    assert engine.report.copies == []


@pytest.mark.opencl
@pytest.mark.parametrize("source", ["host", "odd offset", "device"])
def test_an_initializer_reaches_the_device_from_anywhere(source, device, tmp_path):
    (tmp_path / "w.bin").write_bytes(b"odd" + floats(1, 2, 3).tobytes())
    path = saved(with_initializer(external("w", [3], "w.bin", offset=3, length=12)), tmp_path / "add.onnx")
    weights = {
        "host": {"w": floats(1, 2, 3)},
        "odd offset": {},
        "device": {"w": torch.tensor([1.0, 2, 3], device=holder_of(device))},
    }[source]
    if weights:
        (tmp_path / "w.bin").unlink()
    assert_adds(roost.compile(path, device=device, weights=weights), device)


@pytest.mark.opencl
def test_initializers_may_come_from_temporaries(device):
    model = parse("sum () => (float[3] y) { y = Sum(w0, w1, w2, w3, w4) }")
    model.graph.initializer.extend(external(f"w{i}", [3], "") for i in range(5))
    weights = {f"w{i}": floats(1, 2, 3) * 10**i for i in range(5)}
    engine = roost.compile(model, device=device, weights=weights)
    for array in weights.values():
        array[:] = np.nan
    del weights, array
    gc.collect()
    assert engine().tolist() == [11111, 22222, 33333]


@pytest.mark.opencl
def test_an_initializer_read_on_both_sides_is_not_copied_by_calls(device):
    model = parse(
        """both (float[3] x) => (float[3] sum, float[3] product) {
        sum = Add(x, w)
        product = Mul(x, w) }""",
        w=floats(1, 2, 3),
    )
    # Broadcast, so that a copy of it could not pass for one of x or of a result.
    model.graph.input[0].type.tensor_type.shape.dim.insert(0, onnx.TensorShapeProto.Dimension(dim_value=4096))
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    engine = roost.compile(model, device=device, fallback_ops=["Mul"])
    added, multiplied = engine(np.tile(TENS, (4096, 1)))
    assert (added == [11, 12, 13]).all()
    assert (multiplied == [10, 20, 30]).all()
    assert {segment.device for segment in engine.report.segments} == {engine.device, roost.Device("cpu")}
    assert {copy.bytes for copy in engine.report.copies} <= {4096 * 12}


@pytest.mark.opencl
def test_a_file_its_bytes_and_its_proto_give_identical_outputs(device, tmp_path):
    weights = np.random.default_rng(0).standard_normal((64, 64), np.float32)
    model = parse("m (float[2,64] x) => (float[2,64] y) { p = MatMul(x, w) y = Tanh(p) }", w=weights)
    path = saved(model, tmp_path / "a folder é" / "MODEL")
    forms = [path, str(path), path.read_bytes(), bytearray(path.read_bytes()), model]
    first, *others = (roost.compile(form, device=device)(weights[:2]) for form in forms)
    np.testing.assert_allclose(first, np.tanh(weights[:2] @ weights), atol=1e-5)
    assert all(other.tobytes() == first.tobytes() for other in others)


STRINGS = ["", "é", "x" * 299 + "\0"]


def string_table():
    return with_initializer(
        TensorProto(
            name="w", dims=[3], data_type=TensorProto.STRING, string_data=[s.encode() for s in STRINGS]
        ),
        "pick (int64[n] i) => (string[n] y) { y = Gather(w, i) }",
    )


@pytest.mark.opencl
def test_strings_are_gathered_on_the_host(device):
    engine = roost.compile(string_table(), device=device)
    assert engine.outputs["y"].device == roost.Device("cpu")
    indices = torch.tensor([2, 0, 1, -1], device=holder_of(device))
    assert engine(indices).tolist() == [STRINGS[2], "", "é", STRINGS[2]]
    with pytest.raises(roost.InputError, match="index 3 is out of range"):
        engine(integers(3))


@pytest.mark.opencl
def test_a_device_comparison_picks_a_string(device):
    model = parse("""answer (float[2] x, float[2] t) => (string[2] y) {
        yes = Constant<value_string = "yes">()
        no = Constant<value_string = "no">()
        e = Exp(x)
        more = Greater(e, t)
        y = Where(more, yes, no) }""")
    engine = roost.compile(model, device=device)
    assert engine(floats(1, -1), floats(1, 1)).tolist() == ["yes", "no"]
    assert [s.device for s in engine.report.segments if "Greater" in s.ops] == [engine.device]
    with pytest.raises(roost.InputError, match=r"'y'.*strings stay on the host"):
        engine.run({"x": floats(1, 2), "t": floats(1, 1)}, {"y": torch.zeros(2, device=holder_of(device))})


def test_strings_come_in_any_of_numpys_forms():
    engine = roost.compile(parse("same (string[2] x) => (string[2] y) { y = Identity(x) }"), device="cpu")
    for given in (["a", "é"], np.array(["a", "é"]), np.array([b"a", "é".encode()], object)):
        assert engine(given).tolist() == ["a", "é"]
    assert engine([b"\xff", b""])[0].encode(errors="surrogateescape") == b"\xff"
    with pytest.raises(roost.InputError, match="'x' must hold strings"):
        engine(np.zeros(2))


@pytest.mark.parametrize(
    "dtype",
    [
        "FLOAT",
        "DOUBLE",
        "FLOAT16",
        "BFLOAT16",
        "INT8",
        "UINT16",
        "INT64",
        "UINT32",
        "UINT64",
        "INT4",
        "UINT2",
        "FLOAT8E5M2",
    ],
)
@pytest.mark.parametrize("raw", [False, True])
def test_raw_and_typed_fields(dtype, raw):
    number = TensorProto.DataType.Value(dtype)
    values = np.array([1, 2, 3] if "U" in dtype else [1, -2, 3]).astype(
        helper.tensor_dtype_to_np_dtype(number)
    )
    tensor = helper.make_tensor("w", number, [3], values, raw=raw)
    assert bool(tensor.raw_data) == raw
    model = with_initializer(tensor, "read () => (float[3] y) { y = Cast<to = 1>(w) }")
    assert roost.compile(model, device="cpu")().tolist() == values.astype(np.float32).tolist()


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse(indices):
    model = parse("add (float[2,3] x) => (float[2,3] y) { y = Add(x, w) }")
    values, places = (
        onnx.numpy_helper.from_array(floats(7, 9), "w"),
        onnx.numpy_helper.from_array(np.array(indices)),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2, 3]))
    assert roost.compile(model, device="cpu")(np.ones((2, 3), np.float32)).tolist() == [[1, 8, 1], [1, 1, 10]]
    model.graph.sparse_initializer[0].dims[1] = 2
    with pytest.raises(roost.FormatError, match=r"'w'.*out of range"):
        roost.compile(model, device="cpu")


def test_a_large_constant_is_a_weight():
    model = parse("add (float[2000] x) => (float[2000] y) { y = Add(x, w) }")
    values = np.arange(2000, dtype=np.float32)
    model.graph.node.insert(
        0, helper.make_node("Constant", [], ["w"], value=onnx.numpy_helper.from_array(values))
    )
    engine = roost.compile(model, device="cpu")
    assert list(engine.weights) == ["w"]
    np.testing.assert_array_equal(engine(values), 2 * values)


def test_an_overridable_initializer_is_a_weight_unless_it_is_named():
    model = parse("add (float[3] x, float[3] w) => (float[3] y) { y = Add(x, w) }", w=floats(1, 2, 3))
    assert_adds(roost.compile(model, device="cpu"), "cpu")
    engine = roost.compile(model, {"w": None}, device="cpu")
    assert engine(TENS, w=TENS).tolist() == [20, 20, 20]


def test_weights_may_stand_for_inputs():
    model = parse("add (float[3] w, float[3] x) => (float[3] y) { y = Add(x, w) }")
    assert_adds(roost.compile(model, [TENS], device="cpu", weights={"w": floats(1, 2, 3)}), "cpu")


@pytest.mark.parametrize(
    ("weights", "message"),
    [({}, "no data.*w"), ({"v": TENS}, "'v'"), ({"w": floats(1, 2)}, r"'w'.*float32\[3\].*float32\[2\]")],
)
def test_weights_that_do_not_fit(weights, message):
    with pytest.raises(roost.WeightError, match=message):
        roost.compile(with_initializer(external("w", [3], "")), device="cpu", weights=weights)


def test_a_model_cache_of_links(tmp_path):
    model = saved(with_initializer(external("w", [3], "model.onnx_data")), tmp_path / "blobs" / "a1")
    (tmp_path / "blobs" / "b2").write_bytes(floats(1, 2, 3).tobytes())
    snapshot = tmp_path / "snapshots" / "main" / "onnx"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to(os.path.relpath(model, snapshot))
    (snapshot / "model.onnx_data").symlink_to("../../../blobs/b2")
    assert_adds(roost.compile(snapshot / "model.onnx", device="cpu"), "cpu")


@pytest.mark.parametrize(
    "location", ["../secret", "sub/../../secret", "..\\secret", "{}/secret", "link", "../models2/w"]
)
def test_an_external_path_may_not_leave_the_folder(location, tmp_path):
    location = location.format(tmp_path)
    path = saved(with_initializer(external("w", [3], location)), tmp_path / "models" / "add.onnx")
    (tmp_path / "models2").mkdir()
    for secret in ("secret", "models2/w"):
        (tmp_path / secret).write_bytes(TENS.tobytes())
    (tmp_path / "models" / "link").symlink_to(tmp_path / "secret")
    with pytest.raises(roost.FormatError, match="leaves the model's folder") as raised:
        roost.compile(path, device="cpu")
    assert location in str(raised.value)


def test_bytes_read_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "w.bin").write_bytes(TENS.tobytes())
    with pytest.raises(roost.FormatError, match=r"w\.bin.*has no folder"):
        roost.compile(with_initializer(external("w", [3], "w.bin")), device="cpu")


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"offset": 4}, "truncated"),
        ({"length": 8}, "expected 12 bytes"),
        ({"offset": "-1"}, "offset"),
        ({"location": "gone"}, "gone"),
    ],
)
def test_external_data_that_is_not_all_there(entries, message, tmp_path):
    (tmp_path / "w.bin").write_bytes(TENS.tobytes())
    path = saved(
        with_initializer(external("w", [3], **{"location": "w.bin", **entries})), tmp_path / "add.onnx"
    )
    with pytest.raises(roost.FormatError, match=f"'w'.*{message}"):
        roost.compile(path, device="cpu")


def test_an_engine_outlives_its_files(tmp_path):
    (tmp_path / "w.bin").write_bytes(floats(1, 2, 3).tobytes())
    engine = roost.compile(
        saved(with_initializer(external("w", [3], "w.bin")), tmp_path / "add.onnx"), device="cpu"
    )
    with open("/proc/self/maps") as maps:
        assert str(tmp_path) not in maps.read()
    (tmp_path / "w.bin").write_bytes(b"")
    shutil.rmtree(tmp_path)
    assert_adds(engine, "cpu")


def test_a_tensor_of_over_two_gigabytes_at_an_offset_of_over_four(tmp_path):
    rows, offset = 2**19 + 1, 2**32 + 8
    with open(tmp_path / "w.bin", "wb") as sparse:
        sparse.seek(offset + (rows - 1) * 4096)
        sparse.write(np.arange(1024, dtype=np.float32).tobytes())
    model = with_initializer(
        external("w", [rows, 1024], "w.bin", offset=offset),
        "row (int64[2] i) => (float[2,1024] y) { y = Gather(w, i) }",
    )
    found = roost.compile(saved(model, tmp_path / "table.onnx"), device="cpu")(integers(rows - 1, 7))
    np.testing.assert_array_equal(found, [np.arange(1024), np.zeros(1024)])
