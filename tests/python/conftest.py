import pytest
import torch

import roost


def pytest_addoption(parser):
    parser.addoption("--device", help='run only the tests for this device, such as "cuda"')


def pytest_configure(config):
    config.addinivalue_line("markers", "real_weights: downloads a pretrained model")
    config.addinivalue_line("markers", "only_on(kind): runs on devices of one kind")


def pytest_generate_tests(metafunc):
    if "device" not in metafunc.fixturenames:
        return
    present = list(dict.fromkeys(device.kind for device in roost.devices()))
    chosen = metafunc.config.getoption("--device")
    devices = [chosen] if chosen else [kind for kind in present if kind == "cpu" or torch.cuda.is_available()]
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
