"""Whole ONNX models: they match ONNX Runtime, and compile to as few kernels as their PyTorch sources."""

import functools

import numpy as np
import pytest
import torch
from models import Logits, batch_for, build
from onnx_exports import EXPORTERS, export
from single_nodes import session_for
from support import relative_error

import roost

TOKEN_AXES = {0: "batch", 1: "seq"}
TOKENS = roost.Input(
    min_shape=(1, 1), opt_shape=(2, 16), max_shape=(5, 64), dtype=torch.int64, dims=("batch", "seq")
)
TARGETS = {"cpu": {"device": "cpu"}, "hopper": {"arch": "sm_90", "precision": "fp16"}}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    @functools.cache
    def module_and_path(architecture, attention, exporter):
        module = Logits(build(architecture, attn_implementation=attention)).eval()
        path = tmp_path_factory.mktemp("onnx") / "model.onnx"
        return module, export(module, batch_for(module.model, 2, 9, True), path, exporter, TOKEN_AXES)

    return module_and_path


def token_feeds(names, rows, length):
    generator = np.random.default_rng(0)
    mask = np.arange(length) < generator.integers(1, length + 1, (rows, 1))
    feeds = {"input_ids": generator.integers(0, 200, (rows, length)), "attention_mask": mask.astype(np.int64)}
    feeds["token_type_ids"] = generator.integers(0, 2, (rows, length))
    return {name: feeds[name] for name in names}


def error_against(session, engine, feeds):
    found, expected = next(iter(engine.run(feeds).values())), session.run(None, feeds)[0]
    assert found.shape == expected.shape
    return relative_error(torch.from_numpy(found), torch.from_numpy(expected))


def assert_matches_at_any_size(path, device, limit=1e-4):
    engine, session = roost.compile(path, device=device), session_for(path)
    for rows, length in [(1, 1), (2, 16), (5, 37), (1, 64)]:
        assert error_against(session, engine, token_feeds(engine.inputs, rows, length)) < limit


def kernel_count(model, target, names=("input_ids", "attention_mask")):
    return roost.compile(
        model, kwarg_inputs=dict.fromkeys(names, TOKENS), dryrun=True, **TARGETS[target]
    ).kernel_count


every_export = pytest.mark.parametrize(
    ("architecture", "attention", "exporter"),
    [(a, b, c) for a in ("bert", "gpt2") for b in ("sdpa", "eager") for c in EXPORTERS],
)


@every_export
def test_transformer(exported, architecture, attention, exporter, device):
    assert_matches_at_any_size(exported(architecture, attention, exporter)[1], device)


@every_export
def test_a_transformer_fuses_as_in_pytorch(exported, architecture, attention, exporter):
    module, path = exported(architecture, attention, exporter)
    for target in TARGETS:
        assert kernel_count(path, target) <= kernel_count(module, target)
