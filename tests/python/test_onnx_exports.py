"""Models as people export them give ONNX Runtime's answers, from one engine for every size."""

import exported_models
import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from onnx_text import assert_like_reference, floats, integers, noise, parse

import roost
import roost.onnxruntime


def waits_for_host(engine):
    return any(segment.backend == "host" for segment in engine.report.segments)


@pytest.mark.parametrize(
    ("name", "dynamo", "waits"),
    [
        ("decoder", False, False),
        ("decoder", True, False),
        ("rescaler", False, False),
        ("rescaler", True, False),
        ("detector", False, True),
        ("detector", True, True),
        ("tagger", False, True),
        ("sampler", False, True),
    ],
)
def test_export(name, dynamo, waits, device):
    case = getattr(exported_models, name)()
    engine = assert_like_reference(case.export(dynamo), case.feeds(), device)
    assert engine.report.variant_count == 0
    assert waits_for_host(engine) == waits


def size_model(steps, **initializers):
    """Its output's length is what `steps` make of its input's, from the float `n` to the float `m`."""
    return parse(
        f"""g (bool[N] x) => (bool[] y) {{
            size = Shape(x)
            n = Cast <to = 1> (size)
            {steps}
            length = Cast <to = 7> (m)
            y = ConstantOfShape <value = bool[1] {{1}}> (length)
        }}""",
        **initializers,
    )


def assert_lengths(model, lengths, device):
    engine = roost.compile(model, device=device)
    reference = onnxruntime.InferenceSession(model.SerializeToString())
    for length in lengths:
        feed = {"x": np.zeros(length, bool)}
        assert engine.run(feed)["y"].shape == reference.run(None, feed)[0].shape, length
    return engine


@pytest.mark.parametrize(
    ("steps", "constant", "waits"),
    [
        ("m = Mul(n, c)", 0.7, False),
        ("m = Mul(c, n)", 1 / 300, False),
        ("q = Div(n, c) r = Ceil(q) m = Mul(r, c)", 14, False),
        ("q = Sub(c, n) r = Div(q, c) s = Floor(r) m = Abs(s)", 3, False),
        ("q = Mul(n, c) r = Add(q, c) m = Floor(r)", 0.25, False),
        # Some multiples of these floats fall short of the whole number, or pass it.
        ("m = Mul(n, c)", 0.53, True),
        ("q = Mul(n, c) m = Ceil(q)", 0.6, True),
        ("q = Div(n, c) m = Mul(q, c)", 7, True),
    ],
)
def test_float_arithmetic_on_sizes(steps, constant, waits, device):
    engine = assert_lengths(size_model(steps, c=floats(constant)), range(1, 620), device)
    assert (waits_for_host(engine), engine.report.variant_count) == (waits, 0)


def test_sizes_that_a_float_rounds_share_one_more_engine(device):
    model = size_model("m = Mul(n, c)", c=floats(0.7))
    assert assert_lengths(model, [10, 7_000_007, 2**24 + 1, 2**24 + 4], device).report.variant_count == 1


def test_scales_that_follow_from_sizes(device):
    model = parse(
        """g (float[1, 2, H, W] x, float[A, B] like) => (float[] y) {
            wanted = Shape(like)
            shape = Shape(x)
            held = Slice(shape, two, four)
            a = Cast <to = 1> (wanted)
            b = Cast <to = 1> (held)
            ratios = Div(a, b)
            scales = Concat <axis = 0> (ones, ratios)
            y = Resize <mode = "linear"> (x, , scales)
        }""",
        two=integers(2),
        four=integers(4),
        ones=floats(1, 1),
    )
    feeds = [
        {"x": noise(1, 2, *held), "like": noise(*wanted)}
        for held, wanted in [((4, 5), (8, 3)), ((3, 7), (3, 9))]
    ]
    assert assert_like_reference(model, feeds, device).report.variant_count == 0


def test_a_scale_on_a_size_that_follows_from_data(device):
    model = parse(
        """g (float[N] x, bool[N] kept) => (float[] y) {
            some = Compress(x, kept)
            y = Resize(some, , scales)
        }""",
        scales=floats(1 / 3),
    )
    feeds = [{"x": noise(length), "kept": noise(length) > 0} for length in (20, 41)]
    assert assert_like_reference(model, feeds, device).report.variant_count == 0


@pytest.mark.real_weights
def test_published_speech_synthesis(device):
    path = hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    provider = "CPUExecutionProvider" if device == "cpu" else "CUDAExecutionProvider"
    session = roost.onnxruntime.InferenceSession(path, providers=[provider])
    reference = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    for length in (3, 20):
        # The first and last scales are those of its noise.
        feed = {
            "input": np.arange(10, 10 + length)[None],
            "input_lengths": integers(length),
            "scales": floats(0, 1, 0),
        }
        np.testing.assert_allclose(
            session.run(None, feed)[0], reference.run(None, feed)[0], atol=1e-4, strict=True
        )
    assert session.engine.report.variant_count == 0
