"""Sizes that vary or depend on data, control flow, sequences and functions, against ONNX Runtime."""

import concurrent.futures

import numpy as np
import pytest
import torch
from onnx_text import assert_like_reference, floats, integers, noise, parse
from support import on

import roost

pytestmark = pytest.mark.opencl


def host_operators(engine):
    return {op for segment in engine.report.segments if segment.backend == "host" for op in segment.ops}


def test_shape_arithmetic_costs_no_kernel(device):
    model = parse("""heads (float[b,s,8] x) => (float[b,2,s,4] y) <int64[1] zero = {0}, int64[1] two = {2},
            int64[1] all = {-1}> {
        shape = Shape(x)
        front = Slice(shape, zero, two)
        width = Gather(shape, all)
        half = Div(width, two)
        split = Concat<axis = 0>(front, all, half)
        r = Reshape(x, split)
        y = Transpose<perm = [0, 2, 1, 3]>(r) }""")
    engine = assert_like_reference(model, [{"x": noise(b, s, 8)} for b, s in [(1, 1), (3, 5)]], device)
    assert engine.outputs["y"].shape == ("b", 2, "s", 4)
    assert engine.report.kernel_count == 1


def test_what_the_model_demands_of_its_sizes_is_learnt():
    model = parse(
        """m (float[a,4] x, float[?,4] z, float[c,?] cache, float[t] mask) => (float[?,4] y, float[?]
            all) <int64[1] zero = {0}, int64[1] one = {1}> {
        length = Shape<end = 1>(x)
        rows = Slice(table, zero, length)
        p = Add(x, rows)
        y = Add(p, z)
        joined = Concat<axis = 0>(cache, x)
        sums = ReduceSum<keepdims = 0>(joined, one)
        all = Mul(sums, mask) }""",
        table=noise(16, 4),
    )
    engine = assert_like_reference(
        model, [{"x": noise(3, 4), "z": noise(3, 4), "cache": noise(2, 4), "mask": noise(5)}]
    )
    assert [info.shape for info in engine.inputs.values()] == [("a", 4), ("a", 4), ("c", 4), ("a + c",)]
    assert engine.outputs["y"].shape == ("a", 4)


def test_calls_that_break_those_assumptions_still_work(device):
    model = parse(
        """m (float[n,3] a, float[n,3] b, float[n] c) => (float[?,3] y, float[?] z) {
        s = Add(a, b)
        y = Mul(s, w)
        z = Neg(c) }""",
        w=floats(1, 2, 3),
    )
    sizes = [(4, 4, 4), (4, 1, 4), (1, 5, 2), (0, 0, 0), (6, 6, 7), (8, 8, 9), (4, 4, 4)]
    engine = assert_like_reference(
        model, [{"a": noise(a, 3), "b": noise(b, 3), "c": noise(c)} for a, b, c in sizes], device
    )
    with pytest.raises(roost.InputError, match=r"Add.*\[2, 3\] and \[3, 3\]"):
        engine(noise(2, 3), noise(3, 3), noise(2))
    with pytest.raises(roost.InputError, match=r"'a'.*size 3 on axis 1, found 4"):
        engine(noise(2, 4), noise(2, 4), noise(2))


def test_a_range_that_the_caller_gives_is_kept_to():
    model = parse("m (float[n] x) => (float[n] y) { y = Neg(x) }")
    engine = roost.compile(model, [roost.Input(min_shape=(1,), max_shape=(8,))], device="cpu")
    assert engine(floats(1, 2)).tolist() == [-1, -2]
    with pytest.raises(roost.InputError, match="from 1 to 8"):
        engine(noise(9))
    assert roost.compile(model, noise(3), device="cpu").outputs["y"].shape == (3,)
    with pytest.raises(roost.InputError, match="expected dtype float32, found float64"):
        roost.compile(model, np.zeros(3), device="cpu")


def test_sizes_from_an_input_need_one_compile(device):
    model = parse("""m (float[12] x, int64[2] shape, int64[1] start, int64[1] end) => (float[?,?]
            y, float[?] part)
            {
        r = Reshape(x, shape)
        y = Softmax(r)
        part = Slice(x, start, end) }""")
    cases = [((3, 4), 2, 5), ((-1, 2), -3, 2**63 - 1), ((0, 1), 7, 3)]
    feeds = [
        {"x": noise(12), "shape": integers(*s), "start": integers(a), "end": integers(b)} for s, a, b in cases
    ]
    engine = assert_like_reference(model, feeds, device)
    assert host_operators(engine) == {"Reshape", "Slice"}
    with pytest.raises(roost.InputError):
        engine.run(feeds[0] | {"shape": integers(5, 5)})


def test_a_length_that_the_model_computes(device):
    model = parse(
        """m (float[n] durations) => (float[1,?,2] y) <int64 zero = {0}, int64 one = {1}, int64[1] front
            = {0}, int64[1] lead = {1}, int64[1] tail = {2}> {
        whole = Ceil(durations)
        sum = ReduceSum<keepdims = 0>(whole)
        count = Cast<to = 7>(sum)
        steps = Range(zero, count, one)
        length = Unsqueeze(count, front)
        column = Concat<axis = 0>(lead, length, lead)
        shape = Concat<axis = 0>(lead, length, tail)
        real = Cast<to = 1>(steps)
        r = Reshape(real, column)
        wide = Expand(r, shape)
        y = Mul(wide, w) }""",
        w=floats(1, -1),
    )
    engine = assert_like_reference(
        model, [{"durations": floats(*d)} for d in [(1.5, 2), (1,), (9, 9, 9)]], device
    )
    found = engine(on(device, torch.tensor([2.0])))
    assert found.tolist() == [[[0, 0], [1, -1]]]


def test_an_input_that_decides_a_rank(device):
    model = parse(
        """m (float[a,b,c] x, int64[?] axes) => (float[] y) {
        s = Mul(x, w)
        y = ReduceSum<keepdims = 0>(s, axes) }""",
        w=floats(2),
    )
    model.graph.output[0].type.tensor_type.ClearField("shape")
    cases = [((2, 3, 4), [0]), ((2, 3, 4), [1, 2]), ((5, 6, 7), [0]), ((2, 2, 1), [-1])]
    engine = assert_like_reference(model, [{"x": noise(*s), "axes": integers(*a)} for s, a in cases], device)
    assert engine.outputs["y"].shape is None
    assert [segment.device for segment in engine.report.segments] == [engine.device]
    with pytest.raises(roost.InputError, match="axis 3 is out of range"):
        engine(noise(2, 3, 4), integers(3))


def test_an_input_with_no_rank():
    model = parse("m (float[] x) => (float[] y) { y = Transpose(x) }")
    for value in (model.graph.input[0], model.graph.output[0]):
        value.type.tensor_type.ClearField("shape")
    assert_like_reference(
        model, [{"x": noise(*shape)} for shape in [(2, 3), (4,), (2, 3, 4), (5, 6), (5, 5)]]
    )


BRANCHES = """m (bool flag, float[n,4] x) => (float[?,4] y) {
        e = Exp(x)
        r = If(flag) <
        then_branch = a () => (float[?,4] t) {
        t = MatMul(e, w) },
        else_branch = b () => (float[?,4] f) <float[1,4] own = {1, 2, 3, 4}> {
        p = MatMul(x, w)
        f = Concat<axis = 0>(p, own) }>
        y = Neg(r) }"""


def test_branches_of_different_sizes(device):
    feeds = [{"flag": np.array(flag), "x": noise(n, 4)} for flag in (True, False) for n in (1, 3)]
    engine = assert_like_reference(parse(BRANCHES, w=noise(4, 4)), feeds, device)
    assert host_operators(engine) == {"If"}
    assert set(engine.weights) == {"own", "w"}


def test_threads_share_an_engine_with_branches():
    engine = roost.compile(parse(BRANCHES, w=np.eye(4, dtype=np.float32)), device="cpu")

    def rows(n):
        return {len(engine(np.array(n % 2 == 0), noise(n, 4))) for _ in range(50)}

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(rows, [1, 2, 3, 4])) == [{2}, {2}, {4}, {4}]


def test_a_branch_that_picks_a_rank():
    model = parse("""m (float[n,k] x) => (float[] y) <int64[1] one = {1}> {
        k = Shape<start = 1>(x)
        single = Equal(k, one)
        y = If(single) <
        then_branch = a () => (float[n] t) {
        t = Squeeze(x, one) },
        else_branch = b () => (float[n,k] f) {
        f = Identity(x) }> }""")
    model.graph.output[0].type.tensor_type.ClearField("shape")
    assert_like_reference(model, [{"x": noise(3, k)} for k in (1, 2, 5, 1)])


def test_a_loop_that_grows_until_its_data_says_stop(device):
    model = parse(
        """m (int64 most, float[1] x) => (float[?] all, float[?,1] sums) <bool go = {1}, float limit =
            {40}> {
        all, sums = Loop(most, go, x) <body = b (int64 i, bool c, float[?] sofar) => (bool again,
            float[?] next, float[1] sum) {
        sum = ReduceSum(sofar)
        scaled = Mul(sum, w)
        next = Concat<axis = 0>(sofar, scaled)
        total = ReduceSum<keepdims = 0>(next)
        again = Less(total, limit) }> }""",
        w=floats(1.5),
    )
    assert_like_reference(model, [{"most": np.array(most), "x": floats(1)} for most in (100, 2, 1)], device)
    every, sums = roost.compile(model, device=device)(np.array(0), floats(7))
    assert (every.tolist(), sums.shape) == ([7], (0, 1))


def test_a_loop_that_builds_a_sequence(device):
    model = parse(
        """m (float[n,2] x, int64[n] counts) => (float[?,2] y, seq(float[?,2]) parts) <bool go = {1},
            int64[1] one = {1}> {
        rows = SplitToSequence(x)
        count = SequenceLength(rows)
        empty = SequenceEmpty()
        parts = Loop(count, go, empty) <body = b (int64 i, bool c, seq(float[?,2]) sofar) => (bool
            again, seq(float[?,2]) next) {
        row = SequenceAt(rows, i)
        times = Gather(counts, i)
        column = Reshape(times, one)
        shape = Concat<axis = 0>(column, one)
        wide = Expand(row, shape)
        next = SequenceInsert(sofar, wide)
        again = Identity(c) }>
        joined = ConcatFromSequence<axis = 0>(parts)
        y = MatMul(joined, w) }""",
        w=noise(2, 2),
    )
    feeds = [{"x": noise(len(counts), 2), "counts": integers(*counts)} for counts in [(2, 1, 3), (4,)]]
    assert_like_reference(model, feeds, device)


@pytest.mark.parametrize("length", ["3", "n"])
def test_scan_in_both_directions(length, device):
    model = parse(
        f"""m (float[2] start, float[2,{length}] x) => (float[2] last, float[2,{length}] all) {{
        last, all = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions
            = [1], scan_output_axes = [-1], scan_output_directions = [1], body = b (float[2] state,
            float[2] row) => (float[2] next, float[2] out) {{
        p = Mul(state, w)
        next = Add(p, row)
        out = Tanh(next) }}> }}""",
        w=floats(0.5, 2),
    )
    engine = assert_like_reference(model, [{"start": noise(2), "x": noise(2, 3)}], device)
    assert host_operators(engine) == ({"Scan"} if length == "n" else set())


def test_sequences_in_and_out(device):
    model = parse("""m (seq(float[?]) given, int64 at) => (seq(float[?]) rest, float[?] picked) {
        rest = SequenceErase(given, at)
        one = SequenceAt(given, at)
        picked = Neg(one) }""")
    given = [noise(2), noise(0), noise(5)]
    engine = assert_like_reference(model, [{"given": given, "at": np.array(at)} for at in (0, -1)], device)
    rest, _ = engine([on(device, torch.from_numpy(one)) for one in given], np.array(1))
    assert [type(one) for one in rest] == [torch.Tensor] * 2
    with pytest.raises(roost.InputError, match="position 3 is out of range for a sequence of 3"):
        engine(given, np.array(3))
    with pytest.raises(roost.InputError, match="'given' must be a list"):
        engine(noise(2), np.array(0))


def test_an_optional_input_may_be_left_out(device):
    model = parse("""m (float[2] x, optional(float[2]) bias) => (float[2] y) {
        has = OptionalHasElement(bias)
        y = If(has) <
        then_branch = a () => (float[2] t) {
        b = OptionalGetElement(bias)
        t = Add(x, b) },
        else_branch = b () => (float[2] f) {
        f = Identity(x) }> }""")
    engine = roost.compile(model, device=device)
    x = floats(1, 2)
    assert [engine(x).tolist(), engine(x, None).tolist(), engine(x, x).tolist()] == [[1, 2], [1, 2], [2, 4]]
    assert engine.run({"x": x})["y"].tolist() == [1, 2]


def test_local_functions():
    model = parse("""m (float[n] x) => (float[n] y, float[n] z) {
        y = local.Twice<slope = 0.5>(x)
        z = local.Leak(x) }
        <domain: "local", opset_import: ["": 21, "local": 1]>
        Twice <slope> (a) => (b) {
        h = local.Leak<alpha: float = @slope>(a)
        b = local.Leak<alpha: float = @slope>(h) }
        <domain: "local", opset_import: ["": 21]>
        Leak <alpha: float = 0.25> (a, top) => (b) {
        l = LeakyRelu<alpha: float = @alpha>(a)
        b = Clip(l, , top) }""")
    found = roost.compile(model, device="cpu")(floats(-8, 8))
    assert [one.tolist() for one in found] == [[-2, 8], [-2, 8]]


@pytest.mark.parametrize(
    "node",
    [
        'Pad<mode = "reflect">(x, pads)',
        'Pad<mode = "wrap">(x, pads)',
        'Pad<mode = "edge">(x, pads)',
        "Pad(x, crop)",
        "Slice(x, last, before, axis, back)",
        "Slice(x, before, last, axis, two)",
        "Tile(x, counts)",
        "Flatten<axis = 0>(x)",
        "Trilu<upper = 0>(x, k)",
        "Gather<axis = 1>(x, k)",
        "CenterCropPad(x, counts)",
        "EyeLike<k = 1>(x)",
    ],
)
def test_movement_at_sizes_that_vary(node):
    model = parse(f"""m (float[a,b] x) => (float[] y) <int64[4] pads = {{1, 2, 0, 1}}, int64[4]
            crop = {{-1, 2, 1,
            -1}}, int64[1] last = {{-1}}, int64[1] before = {{-9223372036854775807}}, int64[1] axis =
            {{1}}, int64[1] back = {{-2}}, int64[1] two = {{2}}, int64[2] counts = {{2, 5}}, int64 k =
            {{-1}}> {{ y = {node} }}""")
    model.graph.output[0].type.tensor_type.ClearField("shape")
    engine = assert_like_reference(model, [{"x": noise(*shape)} for shape in [(2, 3), (5, 8)]])
    assert engine.outputs["y"].shape is not None


def test_hundreds_of_values_alive_at_once():
    steps = " ".join(f"v{i + 1} = Softmax(v{i})" for i in range(300))
    terms = ", ".join(f"v{i}" for i in reversed(range(301)))
    model = parse(f"m (float[n,5] v0) => (float[n,5] y) {{ {steps} y = Sum({terms}) }}")
    assert_like_reference(model, [{"v0": noise(n, 5)} for n in (1, 70)])


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_padding_by_amounts_from_an_input(mode, device):
    model = parse(
        f'm (float[3,4] x, int64[4] pads) => (float[?,?] y) {{ y = Pad<mode = "{mode}">(x, pads) }}'
    )
    feeds = [
        {"x": noise(3, 4), "pads": integers(*pads)} for pads in [(1, 2, 0, 1), (0, 0, 0, 0), (1, -1, 2, 1)]
    ]
    assert_like_reference(model, feeds, device)


def test_variants_follow_refits_seeds_and_saves(tmp_path):
    model = parse(
        """m (float[2,3] x, int64[1] axes) => (float[?] y, float[2,3] z) {
        s = Mul(x, w)
        y = ReduceSum<keepdims = 0>(s, axes)
        z = RandomUniformLike(x) }""",
        w=floats(2),
    )
    engine, x = roost.compile(model, device="cpu"), np.ones((2, 3), np.float32)
    engine.seed(1)
    summed, drawn = engine(x, integers(1))
    assert summed.tolist() == [6, 6]
    assert engine(x, integers(1))[1].tolist() != drawn.tolist()
    engine.refit({"w": floats(3)})
    engine.save(tmp_path / "m.roost")
    for one in (engine, roost.load(tmp_path / "m.roost")):
        one.seed(1)
        assert [found.tolist() for found in one(x, integers(1))] == [[9, 9], drawn.tolist()]
