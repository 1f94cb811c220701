"""Convolution, pooling, resizing and sampling against PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from support import assert_matches, compile_function, on
from torch.utils import _pytree as pytree

import roost


def each(template, *choices):
    return [template.format(choice) for choice in choices]


# `x` is [batch, 8, height, width], `line` and `volume` are the same with one and three axes of space, and
# `w(*shape)` makes a weight.
FAMILIES = {
    "convolutions": [
        "F.conv2d(x, w(20, 8, 3, 3), w(20), padding=1)",
        "F.conv2d(x, w(5, 8, 1, 1))",
        "F.conv2d(x, w(16, 8, 1, 1), stride=2)",
        "F.conv2d(x, w(7, 8, 2, 2), w(7), stride=2)",
        "F.conv2d(x, w(7, 8, 2, 3), stride=(3, 1), padding=(4, 0), dilation=(1, 2))",
        "F.conv2d(x, w(7, 8, 4, 2), padding='same', dilation=(1, 3))",
        "F.conv2d(x[:, :3], w(24, 3, 7, 7), stride=2, padding=3).relu()",
        "F.conv2d(x[0], w(4, 8, 3, 3), padding='valid')",
        "F.conv1d(line, w(6, 8, 5), w(6), stride=2, padding=2)",
        "F.conv3d(volume, w(6, 4, 2, 3, 3), padding=1, stride=(1, 2, 1))",
        "F.conv2d(x, x[:1, :, :2, :2].expand(3, -1, -1, -1))",
    ],
    "groups": [
        "F.conv2d(x, w(6, 4, 3, 3), w(6), padding=1, groups=2)",
        "F.conv2d(x, w(128, 4, 3, 3), w(128), padding=1, groups=2)",
        "F.conv2d(x, w(8, 1, 3, 3), w(8), padding=1, groups=8).relu() + x",
        "F.conv2d(x, w(8, 1, 7, 7), padding=3, stride=2, groups=8)",
        "F.conv2d(x, w(16, 1, 3, 3), w(16), dilation=2, groups=8)",
        "F.conv2d(x[:, :5], w(5, 1, 2, 3), groups=5)",
        "F.conv1d(line, w(8, 1, 4), padding=3, groups=8)",
        "F.conv3d(volume, w(4, 1, 3, 3, 3), padding=1, groups=4)",
    ],
    "transposed convolutions": [
        "F.conv_transpose2d(x, w(8, 5, 2, 2), w(5), stride=2)",
        "F.conv_transpose2d(x, w(8, 5, 3, 3), stride=2, padding=1, output_padding=1)",
        "F.conv_transpose2d(x, w(8, 3, 3, 2), w(6), stride=(1, 3), padding=(1, 2), groups=2, dilation=2)",
        "F.conv_transpose2d(x, w(8, 1, 4, 4), stride=2, padding=1, groups=8)",
        "F.conv_transpose1d(line, w(8, 4, 1), w(4), stride=3, output_padding=2)",
        "F.conv_transpose3d(volume, w(4, 2, 2, 3, 1), stride=2)",
    ],
    "columns": [
        "F.unfold(x, (2, 3), padding=1, stride=(2, 1), dilation=(1, 2))",
        "F.fold(F.unfold(x, 3, padding=1, stride=2), x.shape[2:], 3, padding=1, stride=2)",
        "F.pixel_shuffle(x, 2)",
        "F.pixel_unshuffle(x[:, :, :4, :6], 2)",
    ],
    "pools": [
        "F.max_pool2d(x, 3, 2, 1)",
        "F.max_pool2d(x[:, :, :7, :8], 2, ceil_mode=True)",
        "F.max_pool2d(x, 5, 1, 2)",
        "F.max_pool2d(x.round(), (2, 3), 2, 1, dilation=2, return_indices=True)",
        "F.max_pool1d(line[:2, :, :8], 3, 2)",
        "F.max_pool3d(volume, 2, padding=1)",
        "F.avg_pool2d(x, 2)",
        *each("F.avg_pool2d(x[:, :, :7, :8], 3, 2, 1, ceil_mode=True, count_include_pad={})", True, False),
        "F.avg_pool2d(x, 3, 1, 1, divisor_override=4)",
        "F.avg_pool2d(x[:, :, :7, :7], 7)",
        "F.avg_pool1d(line, 19, 3, 9)",
        "F.avg_pool3d(volume, 2, 1)",
        "F.lp_pool2d(x.abs(), 3, 2)",
    ],
    "adaptive pools": [
        *each("F.adaptive_avg_pool2d(x, {})", 1, 3, (2, 20)),
        "F.adaptive_max_pool2d(x, (3, 4), return_indices=True)",
        "F.adaptive_avg_pool1d(line, 4)",
        "F.adaptive_max_pool3d(volume, 2)",
    ],
    "resizing": [
        *each("F.interpolate(x, scale_factor=2, mode='{}')", "nearest", "bilinear", "bicubic"),
        *each("F.interpolate(x, (4, 17), mode='{}')", "nearest", "nearest-exact", "bilinear", "area"),
        *each("F.interpolate(x, (4, 17), mode='{}', align_corners=True)", "bilinear", "bicubic"),
        *each("F.interpolate(x, (3, 17), mode='{}', antialias=True)", "bilinear", "bicubic"),
        "F.interpolate(x, scale_factor=(0.5, 1.5), mode='bilinear', antialias=True)",
        "F.interpolate(x[:, :, :3, :3], x.shape[2:], mode='bilinear')",
        "F.interpolate(line, scale_factor=0.75, mode='linear')",
        "F.interpolate(volume, (3, 4, 5), mode='trilinear')",
    ],
    "sampling": [
        *[
            f"F.grid_sample(x, x[:, :2].permute(0, 2, 3, 1), '{mode}', '{padding}', {aligned})"
            for mode, padding, aligned in [
                ("bilinear", "zeros", False),
                ("bilinear", "reflection", True),
                ("nearest", "border", False),
                ("bicubic", "reflection", False),
            ]
        ],
        "F.grid_sample(volume, volume[:, :3].permute(0, 2, 3, 4, 1), align_corners=True)",
        *each("F.affine_grid(x[:2, 0, :2, :3], (2, 1, 4, 5), {})", True, False),
    ],
}


class Family(torch.nn.Module):
    def __init__(self, family):
        super().__init__()
        self.texts = FAMILIES[family]
        self.weights = torch.nn.ParameterDict()
        self(torch.randn(2, 8, 9, 9))

    def weight(self, *shape):
        name = "x".join(map(str, shape))
        if name not in self.weights:
            self.weights[name] = torch.nn.Parameter(torch.randn(shape) / 4)
        return self.weights[name]

    def forward(self, x):
        names = {"F": F, "x": x, "line": x[:, :, 0], "volume": x.unflatten(1, (4, 2)), "w": self.weight}
        return {text: pytree.tree_leaves(eval(text, names)) for text in self.texts}


def assert_family_matches(engine, model, x, device, tolerance=1e-4):
    found = engine(*on(device, [x]))
    failures = []
    for text, expected in model(x).items():
        try:
            assert_matches(found[text], expected, rtol=tolerance, atol=tolerance)
        except AssertionError as error:
            failures.append(f"{text} on {list(x.shape)}: {error}")
    assert not failures, "\n\n".join(failures)


@pytest.mark.parametrize("family", FAMILIES)
def test_static_shapes(family, device):
    model, x = Family(family), torch.randn(2, 8, 9, 12)
    assert_family_matches(
        roost.compile(model, (x,), device=device, require_full_compilation=True), model, x, device
    )


@pytest.mark.opencl
@pytest.mark.only_on("opencl")
@pytest.mark.parametrize("family", ["groups", "pools", "resizing"])
def test_generated_loops(family, device):
    test_static_shapes(family, device)


@pytest.mark.parametrize("family", FAMILIES)
def test_dynamic_batch_height_and_width(family, device):
    model = Family(family)
    image = roost.Input(min_shape=(2, 8, 8, 8), opt_shape=(3, 8, 11, 13), max_shape=(5, 8, 40, 40))
    engine = roost.compile(model, (image,), device=device, require_full_compilation=True)
    for shape in [(2, 8, 8, 8), (3, 8, 11, 13), (4, 8, 30, 21)]:
        assert_family_matches(engine, model, torch.randn(shape), device)


def test_pooling_keeps_nan_and_its_place(device):
    x = torch.tensor([[[[1.0, torch.nan, -torch.inf, -torch.inf], [torch.nan, 2.0, -torch.inf, -torch.inf]]]])

    def pool(x):
        return F.max_pool2d(x, 2, padding=(0, 1), return_indices=True)

    assert_matches(compile_function(pool, x, device=device)(*on(device, [x])), pool(x))


def test_integers_are_exact(device):
    x, weights = torch.randint(-(2**28), 2**28, (1, 3, 5, 5)), torch.randint(-(2**28), 2**28, (2, 3, 3, 3))

    def convolve(x, weights):
        return F.conv2d(x, weights, padding=1)

    found = compile_function(convolve, x, weights, device=device)(*on(device, [x, weights]))
    assert torch.equal(found.cpu(), convolve(x, weights))
