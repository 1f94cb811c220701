import os

import pytest
import torch

import roost

os.environ.setdefault("POCL_DEVICES", "pthread pthread pthread pthread pthread")
# Otherwise PoCL compiles each kernel twice: once for its binary and once for its first launch.
os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")


def pytest_addoption(parser):
    parser.addoption("--device", help='run only the tests for this device, such as "cuda"')
    parser.addoption("--all-operators", action="store_true", help="run all of op_db, not a slice of it")


def pytest_configure(config):
    config.addinivalue_line("markers", "real_weights: downloads a pretrained model")
    config.addinivalue_line("markers", "only_on(kind): runs on devices of one kind")
    config.addinivalue_line("markers", "opencl: also runs on opencl:4, with its tensors on the host")


def present_devices():
    names = [str(device) for device in roost.devices()]
    usable = {
        "cpu": True,
        "cuda": "cuda:0" in names and torch.cuda.is_available(),
        "opencl:4": "opencl:4" in names,
    }
    return [name for name in usable if usable[name]]


def pytest_generate_tests(metafunc):
    if "device" not in metafunc.fixturenames:
        return
    chosen = metafunc.config.getoption("--device")
    devices = [chosen] if chosen else present_devices()
    if not metafunc.definition.get_closest_marker("opencl"):
        devices = [device for device in devices if roost.Device(device).kind != "opencl"]
    if marker := metafunc.definition.get_closest_marker("only_on"):
        devices = [device for device in devices if roost.Device(device).kind == marker.args[0]]
    metafunc.parametrize("device", devices)


def pytest_collection_modifyitems(config, items):
    if config.getoption("--device"):
        config.hook.pytest_deselected(items=[item for item in items if "device" not in item.fixturenames])
        items[:] = [item for item in items if "device" in item.fixturenames]


@pytest.fixture(autouse=True, scope="session")
def private_kernel_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def repeatable_inference():
    torch.manual_seed(0)
    # Where opt_einsum is installed, PyTorch would contract in another order and so round elsewhere.
    with torch.no_grad(), torch.backends.opt_einsum.flags(enabled=False):
        yield
