"""Operators and modes that are newer than the node tests of the onnx package that the tests pin."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper
from onnx_text import assert_like_reference, floats, integers, noise, parse

import roost
from roost import onnx_backend


def run(device, operator, *inputs, results=(np.float32,), **attributes):
    """One node of opset 29. An input of None is left out."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    given = {name: x for name, x in zip(names, inputs, strict=True) if name}
    number = helper.np_dtype_to_tensor_dtype
    graph = helper.make_graph(
        [helper.make_node(operator, names, [f"y{i}" for i in range(len(results))], **attributes)],
        "node",
        [helper.make_tensor_value_info(name, number(x.dtype), x.shape) for name, x in given.items()],
        [
            helper.make_tensor_value_info(f"y{i}", number(np.dtype(kind)), None)
            for i, kind in enumerate(results)
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 29)])
    outputs = onnx_backend.prepare(model, device).run(list(given.values()))
    return outputs[0] if len(results) == 1 else outputs


def assert_close(found, expected):
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


def test_functions_near_zero_keep_their_digits(device):
    x = floats(1e-8, -1e-20, 0.5)
    np.testing.assert_allclose(run(device, "Log1p", x), np.log1p(x), rtol=1e-6)
    np.testing.assert_allclose(run(device, "Expm1", x), np.expm1(x), rtol=1e-6)
    np.testing.assert_allclose(run(device, "LogSoftmax", floats(0, -20)), [-np.exp(-20), -20], rtol=1e-5)


def test_gated_activations(device):
    a, b = noise(2, 3, 5)
    assert_close(run(device, "SwiGLU", a, b, alpha=2.0), a / (1 + np.exp(-2 * a)) * b)
    gelu = a / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (a + 0.044715 * a**3)))
    assert_close(run(device, "GeGLU", a, b, approximate="tanh"), gelu * b)
    with pytest.raises(roost.FormatError, match="B to have the shape"):
        run(device, "SwiGLU", a, b[:1])


def test_a_float_remainder_takes_the_divisors_sign(device):
    a, b = floats(4, -4, 5, -5, 1), floats(-2, 2, -3, 3, -np.inf)
    assert run(device, "Mod", a, b).tobytes() == np.mod(a, b).tobytes()


@pytest.mark.parametrize("shape", [(4,), (2, 4, 3)])
def test_gemm_of_any_rank(shape, device):
    a, b, c = noise(*shape), noise(5, 4), noise(5)
    expected = (a.swapaxes(-1, -2) if a.ndim > 1 else a) @ b.T * 2 + c
    assert_close(run(device, "Gemm", a, b, c, transA=1, transB=1, alpha=2.0), expected)


@pytest.mark.parametrize("rows", [1, 9])
def test_grouped_matmul(rows, device):
    x, weights, bias = noise(rows, 6), noise(4, 6, 5), noise(4, 5)
    chosen = np.random.default_rng(0).integers(0, 3, (rows, 2))
    weights[3] = np.nan
    expected = np.einsum("mk,mskn->msn", x, weights[chosen]) + bias[chosen]
    assert_close(run(device, "GroupedMatMul", x, weights, chosen, bias), expected)
    with pytest.raises(roost.InputError, match="out of range"):
        run(device, "GroupedMatMul", x, weights, chosen + 4)


@pytest.mark.parametrize(
    ("coding", "word"),
    [
        ({"bits": 3}, np.uint8),
        ({"radix": 3, "group_size": 5}, np.uint8),
        ({"radix": 5, "group_size": 27}, np.uint32),
    ],
)
def test_pack_and_unpack(coding, word, device):
    radix, group = coding.get("radix", 8), coding.get("group_size", 1)
    codes = np.random.default_rng(0).integers(0, radix, (61, 2), np.uint8)
    width = (radix**group - 1).bit_length()
    stored = helper.np_dtype_to_tensor_dtype(np.dtype(word))
    packed = run(device, "Pack", codes, results=[word], axis=0, output_type=stored, **coding)
    for words, row in zip(packed.T, codes.T.tolist(), strict=True):
        number = sum(code * radix ** (i % group) << (i // group * width) for i, code in enumerate(row))
        assert int.from_bytes(words.tobytes(), "little") == number
    unpacked = run(device, "Unpack", packed, np.array(61), results=[np.uint8], axis=0, **coding)
    np.testing.assert_array_equal(unpacked, codes)


def test_block_formats(device):
    scales = np.array([[0.5], [-3]], np.float16)
    codes = np.random.default_rng(0).integers(0, 16, (2, 32), np.uint8)
    nibbles = codes[:, :16] | codes[:, 16:] << 4

    def decode(name, *fields):
        return run(device, "DequantizePacked", np.hstack(fields).ravel(), format=name, shape=[2, 32])

    assert_close(decode("gguf:q4_0", scales.view(np.uint8), nibbles), scales * (codes - 8.0))
    values = codes.view(ml_dtypes.float4_e2m1fn).astype(np.float32)
    assert_close(decode("gguf:mxfp4", np.array([[127], [130]], np.uint8), nibbles), values * [[1], [8]])
    with pytest.raises(roost.UnsupportedError, match="gguf:iq4_nl"):
        decode("gguf:iq4_nl", scales.view(np.uint8), nibbles)
    with pytest.raises(roost.FormatError, match=r"x to have the shape \[36\]"):
        decode("gguf:q4_0", nibbles)


def test_dilated_causal_convolution(device):
    x, weight, past = noise(2, 3, 5), noise(3, 1, 3), noise(2, 3, 4)
    y, state = run(device, "CausalConvWithState", x, weight, None, past, results=[np.float32] * 2, dilation=2)
    whole = np.concatenate([past, x], 2)
    assert_close(y, sum(whole[..., 2 * tap : 2 * tap + 5] * weight[..., tap] for tap in range(3)))
    assert_close(state, whole[..., 5:])


@pytest.mark.parametrize("length", [0, 3])
def test_linear_attention_with_shared_keys_and_every_state(length, device):
    (q, k), v = noise(2, 1, length, 6), noise(1, length, 8)
    heads = {"q_num_heads": 2, "kv_num_heads": 2, "v_num_heads": 4}
    y, last, states = run(
        device, "LinearAttention", q, k, v, results=[np.float32] * 3, update_rule="linear", scale=1.0, **heads
    )
    q, k = (x.reshape(1, length, 2, 3).repeat(2, 2) for x in (q, k))
    updates = k[..., None] * v.reshape(1, length, 4, 1, 2)
    assert_close(states, updates.cumsum(1))
    assert_close(last, updates.sum(1))
    assert_close(y, np.einsum("bthk,bthkv->bthv", q, states).reshape(1, length, 8))


def test_attention_windows_follow_the_filled_part_of_a_cache(device):
    q, (k, v), lengths = noise(2, 1, 2, 4), noise(2, 2, 1, 7, 4), integers(5, 7)
    behind = (lengths[:, None, None, None] - 2 + np.arange(2)[:, None]) - np.arange(7)
    weights = np.exp(q @ k.swapaxes(2, 3) / 2) * ((behind >= 0) & (behind <= 2))
    found = run(device, "Attention", q, k, v, None, None, None, lengths, is_causal=1, left_window_size=2)
    assert_close(found, weights / weights.sum(3, keepdims=True) @ v)


def test_aligned_corners_and_unpooling_use_the_results_own_size(device):
    model = parse(
        """g (float[1, 1, 5, 7] x) => (float[] resized, float[] unpooled) {
            resized = Resize <mode = "linear", coordinate_transformation_mode = "align_corners"> (x, , scales)
            pooled, places = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
            shape = Shape(x)
            unpooled = MaxUnpool <kernel_shape = [2, 2], strides = [2, 2]> (pooled, places, shape)
        }""",
        scales=floats(1, 1, 0.5, 0.5),
    )
    assert_like_reference(model, [{"x": noise(1, 1, 5, 7)}], device)


def test_a_running_sum_of_exponentials_keeps_its_start(device):
    x = floats(-np.inf, -1000, -1001, 1000, 3, np.inf, 0)
    assert_close(run(device, "LogCumSumExp", x), np.logaddexp.accumulate(x))


def test_hamming_windows_coefficients(device):
    assert_close(run(device, "HammingWindow", np.array(9), periodic=0), np.hamming(9))


def test_a_scattered_mean_does_not_overflow(device):
    data, updates, places = integers(2**63 - 1, -1, 5), integers(2**63 - 2, -2, -4), integers(0, 1, 1)
    found = run(device, "ScatterElements", data, places, updates, results=[np.int64], reduction="mean")
    assert found.tolist() == [2**63 - 2, -3, 5]
    found = run(
        device,
        "ScatterND",
        floats(3e38, 1),
        np.zeros((1, 0), np.int32),
        floats(3e38, 2)[None],
        reduction="mean",
    )
    assert_close(found, floats(3e38, 1.5))
