import random

import numpy as np
import onnx
import pytest
from onnx_text import floats, noise, parse

import roost

MODEL = parse(
    """m (float[n,4] x) => (float[?] y) <int64[1] all = {-1}> {
        p = MatMul(x, w)
        r = Relu(p)
        y = Reshape(r, all) }""",
    w=noise(4, 4),
).SerializeToString()


def compiled(model):
    return roost.compile(model, device="cpu")


def test_every_truncation_is_refused():
    # Without the last import, which no node uses, the file is still whole.
    whole = len(MODEL) - len(
        onnx.ModelProto(opset_import=[onnx.helper.make_opsetid("local", 1)]).SerializeToString()
    )
    for length in range(whole):
        with pytest.raises(roost.FormatError, match="not a valid ONNX model"):
            compiled(MODEL[:length])


def test_damage_gives_an_engine_or_one_of_our_errors():
    generator = random.Random(0)
    refused = 0
    for _ in range(1500):
        damaged = bytearray(MODEL)
        for _ in range(generator.randint(1, 3)):
            damaged[generator.randrange(len(damaged))] = generator.choice(
                [0, 1, 127, 255, generator.randrange(256)]
            )
        try:
            compiled(damaged)
        except roost.Error:
            refused += 1
    assert refused > 750


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "missing|not exist|No such file"),
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS"),
        (b"<!DOCTYPE html><html></html>", "another kind of file"),
        (MODEL[:50], "truncated"),
    ],
)
def test_a_file_that_is_no_model_is_named(content, message, tmp_path):
    path = tmp_path / "model.onnx"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(roost.FormatError, match=message) as raised:
        compiled(path)
    assert str(path) in str(raised.value)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("[bad] y = Add(x, w)", r"\[2, 3\] and \[4\]"),
        ("[bad] y = MatMul(x, w)", "inner sizes"),
        ("[bad] y = Add(x, nothing)", "nothing gives the value 'nothing'"),
        ("[bad] y = Add(x)", "input 1 is missing"),
        ("[bad] y = Transpose<perm = [0, 5]>(x)", "axis 5"),
        ("[bad] y = Flatten<axis = 1.5>(x)", "'axis' to be an integer"),
        ("[bad] y = Reshape(x, five)", "number of elements"),
        ("[bad] y = Gather(x, fifth)", "index 5"),
        ("[bad] y = Neg(z) z = Neg(y)", "depends on itself"),
        ("y = Neg(x) [bad] y = Abs(x)", "another node gives 'y'"),
    ],
)
def test_a_node_that_does_not_fit_is_named(nodes, message):
    model = parse(
        f"""m (float[2,3] x) => (float[?,?] y) <int64[1] five = {{5}}, int64 fifth = {{5}}> {{ {nodes} }}""",
        w=noise(4),
    )
    with pytest.raises(roost.FormatError, match=message) as raised:
        compiled(model)
    assert "node 'bad'" in str(raised.value) or "itself" in message


def test_unsupported_operators_are_listed_together():
    model = parse("""m (float[2] x) => (float[2] y) {
        a = local.First(x)
        dead = local.Unread(x)
        b = Second(a)
        c = Neg<novel = 1>(x)
        d = Abs<strange = 1>(x)
        e = Neg(c)
        y = Sum(b, d, e) }""")
    with pytest.raises(roost.UnsupportedError) as raised:
        compiled(model)
    assert all(name in str(raised.value) for name in ("local.First", "Second", "novel", "strange"))
    assert "Unread" not in str(raised.value)


def test_an_opset_from_the_future():
    with pytest.raises(roost.UnsupportedError, match="opset 99"):
        compiled(parse("m (float[2] x) => (float[2] y) { y = Neg(x) }", opset=99))


def test_nodes_in_any_order():
    assert compiled(parse("m (float[1] x) => (float[1] y) { y = Neg(e) e = Exp(x) }"))(
        floats(0)
    ).tolist() == [-1]


def test_a_function_that_calls_itself():
    model = parse("""m (float[1] x) => (float[1] y) {
        y = local.F(x) }
        <domain: "local", opset_import: ["local": 1]>
        F (a) => (b) {
        b = local.F(a) }""")
    with pytest.raises(roost.FormatError, match="nested more than"):
        compiled(model)


def test_a_long_chain_needs_no_stack():
    count = 20_000
    nodes = [onnx.helper.make_node("Sin" if i % 2 else "Neg", [f"v{i}"], [f"v{i + 1}"]) for i in range(count)]
    ends = [[onnx.helper.make_tensor_value_info(f"v{i}", onnx.TensorProto.DOUBLE, [2])] for i in (0, count)]
    expected = np.array([0.5, -1])
    engine = compiled(onnx.helper.make_model(onnx.helper.make_graph(nodes, "chain", *ends)))
    found = engine(expected)
    for _ in range(count // 2):
        expected = np.sin(-expected)
    np.testing.assert_allclose(found, expected, rtol=1e-9)
