import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from models import assert_accurate, batch_for, build
from support import compile_function

import roost

pytestmark = [pytest.mark.opencl, pytest.mark.only_on("opencl")]


def test_all_five_devices_are_listed():
    assert {roost.Device(f"opencl:{index}") for index in range(5)} <= set(roost.devices())


@pytest.mark.parametrize("architecture", ["bert", "gpt2"])
def test_language_model(architecture, device):
    model = build(architecture)
    tokens = roost.Input(min_shape=(1, 1), max_shape=(3, 40), dtype=torch.int64, dims=("batch", "seq"))
    engine = roost.compile(model, kwarg_inputs={"input_ids": tokens, "attention_mask": tokens}, device=device)
    assert [segment.device for segment in engine.report.segments] == [roost.Device(device)]
    for rows, length in [(1, 1), (3, 40), (2, 17)]:
        logits = assert_accurate(engine, model, batch_for(model, rows, length, True), "fp32", device)
        assert logits.device.type == "cpu"


def test_numpy_gives_numpy(device):
    x = np.arange(6, dtype=np.float32).reshape(2, 3).T
    result = compile_function(lambda x: x * 2, torch.empty(3, 2), device=device)(x)
    assert (type(result), result.tolist()) == (np.ndarray, (x * 2).tolist())


def test_binaries_are_cached(device, tmp_path):
    x = torch.randn(5)
    entries = []
    for _ in range(2):
        assert torch.equal(compile_function(torch.neg, x, device=device, cache=tmp_path)(x), -x)
        entries.append({entry.name: entry.stat().st_ino for entry in tmp_path.iterdir()})
    assert entries[0] == entries[1] != {}


def test_without_a_driver_there_are_no_devices(tmp_path):
    script = "import roost; print([device for device in roost.devices() if device.kind == 'opencl'])"
    environment = os.environ | {"OCL_ICD_VENDORS": str(tmp_path), "OCL_ICD_FILENAMES": ""}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "[]\n"
