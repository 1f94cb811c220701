"""The operators that ONNX Runtime's optimiser and quantiser write, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest
from single_nodes import (
    assert_as_onnx_runtime,
    assert_equal_arrays,
    integers,
    node_model,
    normal,
    reseed,
    run_roost,
    session_for,
)

import roost


def codes(*shape, dtype=np.uint8):
    return integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, *shape, dtype=dtype)


def scales(*shape):
    return np.abs(normal(*shape)) / 50 + np.float32(0.01)


def coded(*shape):
    return [codes(*shape), scales(), codes()]


def int32(values):
    return np.array(values, np.int32)


def case(operator, *operands, **settings):
    return f"com.microsoft.{operator}", operands, settings


reseed()
X = normal(2, 5, 16)
PADDING = int32([[1, 1, 1, 0, 0], [1, 0, 1, 1, 1]])
RESULT = [np.float32(0.04), np.uint8(110)]
SCORES = coded(3, 8)
TABLES = [normal(12, 8), normal(12, 8)]
PROJECTION = [X, normal(16, 48) / 4, normal(48)]
QKV = [normal(2, 5, 16), normal(2, 5, 16), normal(2, 5, 16)]
EMBEDDING = [
    integers(0, 9, 2, 5, dtype=np.int32),
    PADDING,
    normal(9, 8),
    normal(7, 8),
    normal(2, 8),
    normal(8),
    normal(8),
]


def grouped(batch, new, past, lengths, *more, packed=False, **attributes):
    operands = (
        [normal(batch, new, 128), None, None]
        if packed
        else [normal(batch, new, width) for width in (64, 32, 32)]
    )
    operands += [normal(batch, 2, past, 16) if past else None for _ in range(2)]
    operands += [int32(lengths) - 1, int32(max(lengths)), *more]
    return case("GroupQueryAttention", *operands, outputs=3, num_heads=4, kv_num_heads=2, **attributes)


def few_bits(bits, zeros=None, bias=None):
    operands = [normal(2, 3, 40), codes(6, 3, 2 * bits), scales(6, 3), zeros, None, bias]
    return case("MatMulNBits", *operands, fed=[0], K=40, N=6, bits=bits, block_size=16)


CASES = {
    "gelu": case("Gelu", X),
    "fast gelu": case("FastGelu", X, normal(16)),
    "bias gelu": case("BiasGelu", X, normal(16)),
    "quick gelu": case("QuickGelu", X, alpha=1.5),
    "fused product": case("FusedMatMul", normal(2, 4, 3), normal(2, 5, 4), alpha=0.5, transA=1, transB=1),
    "rotated product": case(
        "FusedMatMul", normal(3, 2, 4), normal(5, 2, 4), transBatchA=1, transBatchB=1, transB=1
    ),
    "fused gemm": case(
        "FusedGemm", normal(3, 4), normal(4, 5), normal(5), activation="LeakyRelu", activation_alpha=0.2
    ),
    "fused convolution": case(
        "FusedConv",
        normal(1, 2, 5, 5),
        normal(3, 2, 3, 3),
        normal(3),
        normal(1, 3, 3, 3),
        activation="Clip",
        activation_params=[-1.0, 2.0],
    ),
    "simplified norm": ("SimplifiedLayerNormalization", [X, normal(16)], {"epsilon": 0.1}),
    "skip norm": case(
        "SkipLayerNormalization",
        X,
        normal(5, 16),
        normal(16),
        normal(16),
        normal(16),
        outputs=["y", "", "", "sum"],
    ),
    "simplified skip norm": case(
        "SkipSimplifiedLayerNormalization", X, QKV[0], normal(16), normal(16), epsilon=0.1
    ),
    "embedding": case("EmbedLayerNormalization", *EMBEDDING, PADDING, outputs=3),
    "embedding at positions": case(
        "EmbedLayerNormalization", *EMBEDDING, None, int32([[6, 4, 2, 1, 0]]), outputs=2
    ),
    "attention": case("Attention", *PROJECTION, num_heads=2),
    "attention with flags": case(
        "Attention", *PROJECTION, PADDING, num_heads=2, mask_filter_value=-3.0, scale=0.2
    ),
    "attention with ends": case(
        "Attention", *PROJECTION, int32([3, 5]), None, normal(1, 2, 5, 5), num_heads=2
    ),
    "attention with starts": case(
        "Attention", *PROJECTION, int32([3, 5, 1, 2]), num_heads=2, qkv_hidden_sizes=[12, 12, 24]
    ),
    "attention with a past": case(
        "Attention",
        *PROJECTION,
        integers(1, 2, 2, 5, 8, dtype=np.int32),
        normal(2, 2, 2, 3, 8),
        outputs=2,
        num_heads=2,
        unidirectional=1,
    ),
    "heads": case("MultiHeadAttention", *QKV, normal(48), PADDING, normal(2, 1, 5, 5), num_heads=2),
    "heads with a past": case(
        "MultiHeadAttention",
        *QKV,
        None,
        None,
        None,
        normal(2, 2, 3, 8),
        normal(2, 2, 3, 8),
        outputs=3,
        num_heads=2,
        unidirectional=1,
    ),
    "heads across": case(
        "MultiHeadAttention",
        X,
        normal(2, 2, 7, 8),
        normal(2, 2, 7, 8),
        normal(48),
        int32([4, 7]),
        num_heads=2,
    ),
    "causal heads for one query": case(
        "MultiHeadAttention", X[:, :1], normal(2, 7, 16), normal(2, 7, 16), num_heads=2, unidirectional=1
    ),
    "rotary": case("RotaryEmbedding", normal(2, 5, 32), integers(0, 12, 2, 5), *TABLES),
    "rotary from an offset": case("RotaryEmbedding", normal(2, 3, 5, 16), [4], *TABLES, interleaved=1),
    "rotary in part": case(
        "RotaryEmbedding", normal(2, 5, 48), [0], *TABLES, num_heads=2, rotary_embedding_dim=16
    ),
    "groups on a prompt": grouped(2, 5, 0, [5, 5], *TABLES, do_rotary=1),
    "groups on a token": grouped(2, 1, 6, [7, 4], *TABLES, do_rotary=1, rotary_interleaved=1, packed=True),
    "groups in a long cache": grouped(1, 3, 10, [7], scale=0.1, softcap=2.0),
    "groups in a window": grouped(1, 4, 5, [9], local_window_size=3),
    "groups with sinks": grouped(1, 2, 3, [5], *TABLES, [[7, 2]], normal(1, 4, 2, 5), normal(4), do_rotary=1),
    "smooth groups": grouped(1, 3, 0, [3], smooth_softmax=1),
    "groups both ways": grouped(1, 3, 2, [5], causal=0),
    "four bits": few_bits(4),
    "four bits with zeros": few_bits(4, codes(6, 2), normal(6)),
    "four bits with real zeros": few_bits(4, normal(6, 3)),
    "two bits": few_bits(2, codes(6, 1)),
    "eight bits": few_bits(8, codes(6, 3)),
    "packed rows": case(
        "GatherBlockQuantized",
        codes(7, 24),
        [[6, -1], [0, 2]],
        scales(7, 3),
        codes(7, 2),
        fed=[1],
        block_size=16,
    ),
    "byte rows": case(
        "GatherBlockQuantized", codes(7, 32), [3, 1], scales(7, 2), fed=[1], block_size=16, bits=8
    ),
    "int4 columns": case(
        "GatherBlockQuantized",
        integers(-8, 8, 4, 32).astype(ml_dtypes.int4),
        [17, 1],
        scales(4, 2),
        fed=[1],
        block_size=16,
        gather_axis=1,
    ),
    "quantise": case("QuantizeLinear", X, scales(), codes()),
    "dequantise": case("DequantizeLinear", codes(2, 3), scales(3), codes(3), axis=1),
    "dynamic product": case(
        "DynamicQuantizeMatMul", X, codes(16, 6), scales(6), codes(6), normal(6), fed=[0]
    ),
    "product to floats": case(
        "MatMulIntegerToFloat", codes(2, 3, 8), codes(8, 6), scales(), scales(6), codes(), codes(6), normal(6)
    ),
    "quantised attention": case(
        "QAttention",
        codes(2, 5, 16),
        codes(16, 48),
        normal(48),
        scales(),
        np.float32(0.002),
        PADDING,
        codes(),
        codes(),
        num_heads=2,
    ),
    "quantised gemm": case(
        "QGemm",
        *coded(3, 8),
        *coded(5, 8),
        integers(-99, 99, 5, dtype=np.int32),
        np.float32(0.5),
        codes(),
        transB=1,
    ),
    "quantised gemm to floats": case("QGemm", *coded(3, 8), *coded(8, 5), alpha=0.5),
    "quantised sum": case("QLinearAdd", *coded(3, 8), *coded(8), *RESULT),
    "quantised multiple": case("QLinearMul", *coded(3, 8), *coded(3, 1), *RESULT),
    "quantised sigmoid": case("QLinearSigmoid", *coded(30), *RESULT),
    "quantised leak": case("QLinearLeakyRelu", *coded(30), *RESULT, alpha=0.3),
    "quantised choice": case("QLinearWhere", normal(30) > 0, *coded(30), *coded(30), *RESULT),
    "quantised concat": case("QLinearConcat", *RESULT, *coded(2, 3), *coded(2, 4), axis=1),
    "quantised pool": case(
        "QLinearAveragePool", *coded(2, 3, 5, 4), *RESULT, kernel_shape=[3, 2], pads=[1, 0, 1, 1]
    ),
    "quantised pool with channels last": case(
        "QLinearAveragePool",
        *coded(2, 5, 4, 3),
        *RESULT,
        kernel_shape=[2, 2],
        strides=[2, 1],
        channels_last=1,
    ),
    "quantised average": case("QLinearGlobalAveragePool", *coded(2, 3, 5, 4), *RESULT, channels_last=1),
}


@pytest.mark.parametrize("name", CASES)
def test_as_onnx_runtime(name, device):
    operator, operands, settings = CASES[name]
    assert_as_onnx_runtime(device, operator, operands, **settings)


def test_quantised_softmax(device):
    model, feeds = node_model(
        "com.microsoft.QLinearSoftmax", [*SCORES, np.float32(1 / 256), np.uint8(0)], fed=[0]
    )
    model.graph.node[0].attribute.add(name="opset", i=13, type=2)
    assert_equal_arrays(run_roost(model, feeds, device), session_for(model).run(None, feeds))


def test_a_mode_that_is_missing_is_named():
    operator, operands, settings = case("Attention", *PROJECTION, num_heads=2, do_rotary=1)
    with pytest.raises(roost.UnsupportedError, match="do_rotary"):
        run_roost(*node_model(operator, operands, **settings), "cpu")
