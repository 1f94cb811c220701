import torch
from torch.utils import _pytree as pytree

import roost


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def compile_function(function, *inputs, **options):
    return roost.compile(Function(function), inputs, **options)


def holder_of(device):
    """The host holds the tensors for a device that PyTorch lacks: OpenCL, or a GPU of the stand-in driver."""
    named = roost.Device(device)
    return str(device) if named.kind == "cuda" and (named.index or 0) < torch.cuda.device_count() else "cpu"


def on(device, tensors):
    """Copies of the tensors in any structure."""
    device = holder_of(device)
    return pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.to(device, copy=True), tensors)


def vector(low, high, dtype=torch.float32, name=None):
    return roost.Input(min_shape=(low,), max_shape=(high,), dtype=dtype, dims=(name,))


def assert_matches(found, expected, **options):
    """Equal in structure, dtype and shape, and in value to within the rounding of the dtype."""
    assert pytree.tree_structure(found) == pytree.tree_structure(expected)
    torch.testing.assert_close(found, expected, equal_nan=True, check_device=False, **options)


def relative_error(found, expected):
    found, expected = found.cpu().double(), expected.cpu().double()
    return ((found - expected).norm() / expected.norm()).item()
