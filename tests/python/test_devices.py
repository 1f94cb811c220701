import pickle

import pytest
import torch

import roost
from roost import Device


@pytest.mark.parametrize(
    "same", [Device("GPU:1"), Device(torch.device("cuda", 1)), Device(gpu_id=1), Device(Device("Cuda:1"))]
)
def test_forms_of_one_device(same):
    assert (same.kind, same.index, same.gpu_id, same.dla_core, str(same)) == ("cuda", 1, 1, None, "cuda:1")
    assert {same} == {Device("cuda:1")}
    assert same != Device("cuda:0")
    assert same.to(torch.device) == torch.device("cuda:1")


@pytest.mark.parametrize("name", ["cpu", "cuda", "opencl:4", "dla:0", "npu", "npu:0", "meta"])
def test_naming_needs_no_hardware(name):
    assert str(pickle.loads(pickle.dumps(Device(name.upper())))) == name


def test_gpu_zero_manages_a_dla_core():
    with pytest.warns(UserWarning, match="gpu_id=2"):
        core = Device(gpu_id=2, dla_core=1, allow_gpu_fallback=True)
    assert (str(core), core.gpu_id, core.dla_core, core.allow_gpu_fallback) == ("dla:1", 0, 1, True)
    assert pickle.loads(pickle.dumps(core)) == core != Device("dla:1")
    assert core.to(torch.device) == torch.device("cuda:0")


@pytest.mark.parametrize(
    "arguments", [{}, {"spec": "cuda:x"}, {"spec": 0}, {"gpu_id": -1}, {"spec": "cpu", "gpu_id": 0}], ids=str
)
def test_bad_device(arguments):
    with pytest.raises(roost.DeviceError):
        Device(**arguments)


def test_the_cpu_comes_first():
    assert roost.devices()[0] == Device("cpu")
