"""Recurrent, selection, signal and tree operators in the modes that ONNX's node tests miss."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_text import assert_like_reference, floats, integers, noise, parse

import roost


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("LSTM", 'direction="bidirectional", clip=0.7'),
        (
            "LSTM",
            'input_forget=1, activations=["HardSigmoid", "Elu", "Softsign"], '
            "activation_alpha=[0.3, 2.0], activation_beta=[0.4]",
        ),
        ("GRU", 'direction="reverse", linear_before_reset=1'),
        ("GRU", 'direction="bidirectional", clip=0.9'),
        ("RNN", 'direction="bidirectional", activations=["Relu", "Tanh"]'),
    ],
)
def test_recurrent_layers_with_sequences_of_their_own_lengths(operator, attributes, device):
    ways, rows = 1 + ("bidirectional" in attributes), 3 * {"RNN": 1, "GRU": 3, "LSTM": 4}[operator]
    outputs, more = ("y, last, cell", ", h, p") if operator == "LSTM" else ("y, last", "")
    weights = {"w": (rows, 4), "r": (rows, 3), "b": (2 * rows,), "p": (9,)}
    model = parse(
        f"""g (float[t, n, 4] x, int32[n] lengths, float[{ways}, n, 3] h) => ({outputs}) {{
            {outputs} = {operator}<hidden_size=3, {attributes}>(x, w, r, b, lengths, h{more})
        }}""",
        **{name: noise(ways, *shape) / 2 for name, shape in weights.items()},
    )
    feeds = [
        {
            "x": noise(max(lengths), len(lengths), 4),
            "lengths": np.array(lengths, np.int32),
            "h": noise(ways, len(lengths), 3),
        }
        for lengths in ([1], [19, 8, 0, 3])
    ]
    assert_like_reference(model, feeds, device, require_full_compilation=True)


def test_a_recurrent_layer_names_weights_that_do_not_fit():
    model = parse(
        "g (float[2, 1, 4] x) => (y) { y = GRU<hidden_size=3>(x, w, r) }", w=noise(1, 12, 4), r=noise(1, 9, 3)
    )
    with pytest.raises(roost.FormatError, match=r"GRU.*W.*12"):
        roost.compile(model)


def test_selections_of_any_size(device):
    model = parse(
        """g (float[n, 3] x, bool[n] keep) => (values, firsts, inverse, counts, rows, places, kept) {
            whole = Round(x)
            values, firsts, inverse, counts = Unique<sorted=0>(whole)
            rows = Unique<axis=0>(whole)
            places = NonZero(whole)
            kept = Compress<axis=0>(x, keep)
        }"""
    )
    feeds = [{"x": noise(n, 3), "keep": noise(n) > 0} for n in (1, 300)]
    assert_like_reference(
        model, [*feeds, {"x": np.zeros((2, 3), np.float32), "keep": np.zeros(2, bool)}], device
    )


def test_suppression_among_many_boxes(device):
    model = parse(
        """g (float[b, n, 4] boxes, float[b, c, n] scores) => (y) {
            y = NonMaxSuppression(boxes, scores, most, overlap, least)
        }""",
        most=integers(40),
        overlap=floats(0.2),
        least=floats(0.5),
    )
    feeds = [{"boxes": noise(2, n, 4), "scores": noise(2, 3, n) + shift} for n, shift in ((500, 0), (4, -9))]
    assert_like_reference(model, feeds, device)


@pytest.mark.parametrize("order", [5, 40])
def test_determinants(order, device):
    x = noise(3, order, order) / 3
    x[0, 1] = x[0, 2] = 0
    found = roost.compile(parse(f"g (float[b, {order}, {order}] x) => (y) {{ y = Det(x) }}"), device=device)(
        x
    )
    np.testing.assert_allclose(found, np.linalg.det(x.astype(np.float64)), rtol=1e-3)


@pytest.mark.parametrize("length", [400, 4099, 65 * 67 * 3])
def test_long_transforms(length, device):
    model = parse(
        "g (double[2, n, 2] x) => (y, back) { y = DFT(x, length) back = DFT<inverse=1>(y) }",
        length=np.int64(length),
    )
    x = noise(2, length - 1, 2).astype(np.float64)
    y, back = roost.compile(model, device=device)(x)
    np.testing.assert_allclose(y @ [1, 1j], np.fft.fft(x @ [1, 1j], length), atol=1e-9)
    np.testing.assert_allclose(back[:, :-1], x, atol=1e-9)


def learning_model(operator, **attributes):
    node = helper.make_node(operator, ["x"], ["y"], domain="ai.onnx.ml", **attributes)
    x, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name, shape in (("x", ["n", 3]), ("y", None))
    )
    imports = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 3)]
    return helper.make_model(helper.make_graph([node], "g", [x], [y]), opset_imports=imports, ir_version=10)


TREES = {
    "n_targets": 2,
    "nodes_treeids": [0] * 5 + [1] * 3,
    "nodes_nodeids": [0, 1, 2, 3, 4, 0, 1, 2],
    "nodes_modes": ["BRANCH_LEQ", "BRANCH_GT", "LEAF", "LEAF", "LEAF", "BRANCH_NEQ", "LEAF", "LEAF"],
    "nodes_featureids": [0, 2, 0, 0, 0, 1, 0, 0],
    "nodes_values": [0.5, -0.5, 0, 0, 0, 1, 0, 0],
    "nodes_truenodeids": [1, 3, 0, 0, 0, 1, 0, 0],
    "nodes_falsenodeids": [2, 4, 0, 0, 0, 2, 0, 0],
    "nodes_missing_value_tracks_true": [1, 0, 0, 0, 0, 0, 0, 0],
    "target_treeids": [0, 0, 0, 1, 1],
    "target_nodeids": [2, 3, 4, 1, 2],
    "target_ids": [0, 0, 1, 0, 1],
    "target_weights": [0.1, 0.3, 0.4, -0.5, 0.6],
}


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("Scaler", {"offset": [1.0, 2.0, 3.0], "scale": [2.0, 1.0, -1.0]}),
        *(("Normalizer", {"norm": norm}) for norm in ("MAX", "L1", "L2")),
        ("Imputer", {"imputed_value_floats": [7.0, 8.0, 9.0], "replaced_value_float": np.nan}),
        ("LinearRegressor", {"targets": 2, "coefficients": np.arange(6.0), "intercepts": [1.0, 2.0]}),
        ("TreeEnsembleRegressor", TREES | {"post_transform": "SOFTMAX"}),
        ("TreeEnsembleRegressor", TREES | {"n_targets": 1, "target_ids": [0] * 5, "base_values": [2.0]}),
        *(
            ("TreeEnsembleRegressor", TREES | {"aggregate_function": name})
            for name in ("AVERAGE", "MIN", "MAX")
        ),
    ],
)
def test_classical_models(operator, attributes, device):
    x = noise(60, 3).round()
    if operator in ("Imputer", "TreeEnsembleRegressor"):
        x.ravel()[::7] = np.nan
    assert_like_reference(learning_model(operator, **attributes), [{"x": x}], device)


def test_a_tree_with_a_circle_is_refused():
    with pytest.raises(roost.FormatError, match="circle"):
        roost.compile(
            learning_model("TreeEnsembleRegressor", **TREES | {"nodes_truenodeids": [1, 0, 0, 0, 0, 1, 0, 0]})
        )
