"""Whole ONNX models: they match ONNX Runtime, and compile to as few kernels as their PyTorch sources."""

import functools

import huggingface_hub
import numpy as np
import onnx
import pytest
import torch
import transformers
from models import Logits, batch_for, build
from onnx_exports import EXPORTERS, export
from onnxruntime import quantization
from onnxruntime.transformers import optimizer
from single_nodes import session_for
from support import relative_error

import roost

TOKEN_AXES = {0: "batch", 1: "seq"}
TOKENS = roost.Input(
    min_shape=(1, 1), opt_shape=(2, 16), max_shape=(5, 64), dtype=torch.int64, dims=("batch", "seq")
)
TARGETS = {"cpu": {"device": "cpu"}, "hopper": {"arch": "sm_90", "precision": "fp16"}}


@functools.cache
def source_module(architecture, attention):
    return Logits(build(architecture, attn_implementation=attention, num_hidden_layers=1)).eval()


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    @functools.cache
    def path_of(architecture, attention, exporter):
        module, path = source_module(architecture, attention), tmp_path_factory.mktemp("onnx") / "model.onnx"
        return export(module, batch_for(module.model, 2, 9, True), path, exporter, TOKEN_AXES)

    return path_of


def token_feeds(names, rows, length):
    generator = np.random.default_rng([rows, length])
    mask = np.arange(length) < generator.integers(1, length + 1, (rows, 1))
    feeds = {"input_ids": generator.integers(0, 200, (rows, length)), "attention_mask": mask.astype(np.int64)}
    feeds["token_type_ids"] = generator.integers(0, 2, (rows, length))
    return {name: feeds[name] for name in names}


def error_against(session, engine, feeds):
    found, expected = next(iter(engine.run(feeds).values())), session.run(None, feeds)[0]
    assert found.shape == expected.shape
    return relative_error(torch.from_numpy(found), torch.from_numpy(expected))


def assert_matches_at_any_size(path, device):
    engine, session = roost.compile(path, device=device), session_for(path)
    for rows, length in [(1, 1), (2, 16), (5, 37), (1, 64)]:
        assert error_against(session, engine, token_feeds(engine.inputs, rows, length)) < 1e-4


def assert_matches_but_for_rounding(path, device):
    """A value halfway between two codes may round either way, and that changes the rounding of all after it.
    So an input agrees to float32's accuracy if it meets no such value, and else to the quantisation's."""
    engine, session = roost.compile(path, device=device), session_for(path)
    sizes = [(rows, length) for rows in (1, 2, 3) for length in (1, 2, 3, 4)]
    errors = sorted(error_against(session, engine, token_feeds(engine.inputs, *size)) for size in sizes)
    assert errors[2] < 1e-5
    assert errors[-1] < 0.2


@functools.cache
def kernel_count(model, target):
    names = ["input_ids", "attention_mask"]
    return roost.compile(
        model, kwarg_inputs=dict.fromkeys(names, TOKENS), dryrun=True, **TARGETS[target]
    ).kernel_count


every_export = pytest.mark.parametrize(
    ("architecture", "attention", "exporter"),
    [(a, b, c) for a in ("bert", "gpt2") for b in ("sdpa", "eager") for c in EXPORTERS],
)


@every_export
def test_transformer(exported, architecture, attention, exporter, device):
    assert_matches_at_any_size(exported(architecture, attention, exporter), device)


@pytest.mark.opencl
@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_left_padding(exported, attention, device):
    path = exported("gpt2", attention, "dynamo")
    feeds = token_feeds(["input_ids", "attention_mask"], 5, 60)
    feeds["attention_mask"] = feeds["attention_mask"][:, ::-1].copy()
    assert error_against(session_for(path), roost.compile(path, device=device), feeds) < 1e-4


@every_export
def test_a_transformer_fuses_as_in_pytorch(exported, architecture, attention, exporter):
    module, path = source_module(architecture, attention), exported(architecture, attention, exporter)
    for target in TARGETS:
        found, expected = kernel_count(path, target), kernel_count(module, target)
        assert found <= expected


def operators_in(path):
    return {node.op_type for node in onnx.load(path).graph.node}


def optimized(source, target, model_type, heads, width):
    model = optimizer.optimize_model(str(source), model_type, heads, width, opt_level=0)
    model.save_model_to_file(str(target))
    return target


@pytest.mark.parametrize("architecture", ["bert", "gpt2"])
def test_after_onnx_runtimes_optimizer(exported, architecture, device, tmp_path):
    module, source = source_module(architecture, "eager"), exported(architecture, "eager", "torchscript")
    path = optimized(source, tmp_path / "model.onnx", architecture, 2, 128)
    assert "SkipLayerNormalization" in operators_in(path)
    assert_matches_at_any_size(path, device)
    # EmbedLayerNormalization counts each sample's tokens, which the source does not.
    counting = "EmbedLayerNormalization" in operators_in(path)
    found, expected = kernel_count(path, "hopper"), kernel_count(module, "hopper")
    assert found <= expected + counting


def test_after_dynamic_quantization(exported, device, tmp_path):
    path = tmp_path / "model.onnx"
    quantization.quantize_dynamic(exported("bert", "sdpa", "torchscript"), path)
    assert {"DynamicQuantizeLinear", "MatMulInteger"} <= operators_in(path)
    assert_matches_but_for_rounding(path, device)


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_resnet(exporter, device, tmp_path):
    sizes = {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [2, 1], "return_dict": False}
    model = transformers.ResNetModel(transformers.ResNetConfig(**sizes)).eval()
    for name, tensor in model.state_dict().items():
        if "normalization" in name and tensor.is_floating_point():
            tensor.uniform_(0.5, 1.5)
    examples = {"pixel_values": torch.randn(2, 3, 32, 32)}
    path = export(model, examples, tmp_path / "model.onnx", exporter, {0: "batch"})
    engine, session = roost.compile(path, device=device), session_for(path)
    for rows in (1, 3):
        assert error_against(session, engine, {"pixel_values": torch.randn(rows, 3, 32, 32).numpy()}) < 1e-4
    from_onnx, from_pytorch = (
        roost.compile(source, kwarg_inputs=examples, device=device, dryrun=True) for source in (path, model)
    )
    assert from_onnx.kernel_count <= from_pytorch.kernel_count


@pytest.mark.real_weights
@pytest.mark.parametrize("form", ["published", "optimized", "quantized"])
def test_minilm(form, device, tmp_path):
    name = "model_quantized" if form == "quantized" else "model"
    path = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx")
    if form == "optimized":
        path = optimized(path, tmp_path / "model.onnx", "bert", 12, 384)
        assert {"Attention", "EmbedLayerNormalization", "BiasGelu"} <= operators_in(path)
    (assert_matches_but_for_rounding if form == "quantized" else assert_matches_at_any_size)(path, device)
