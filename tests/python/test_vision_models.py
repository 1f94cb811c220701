import copy

import pytest
import torch
import torch.nn.functional as F
import transformers
from support import holder_of, on, relative_error
from torch import nn
from torchvision.models import convnext, efficientnet, mobilenetv3, resnet

import roost


class UNet(nn.Module):
    def __init__(self):
        super().__init__()

        def block(inputs, outputs, **options):
            return nn.Sequential(
                nn.Conv2d(inputs, outputs, 3, padding=1, **options), nn.GroupNorm(4, outputs), nn.SiLU()
            )

        self.top, self.middle, self.bottom = block(3, 32), block(32, 32), block(32, 48, stride=2)
        self.widen = nn.ConvTranspose2d(48, 16, 2, stride=2)
        self.merge, self.head = block(48, 32, padding_mode="reflect"), nn.Conv2d(64, 2, 1)

    def forward(self, x):
        top = self.top(x)
        middle = self.middle(F.avg_pool2d(top, 2))
        merged = self.merge(torch.cat([self.widen(self.bottom(middle)), middle], 1))
        return self.head(torch.cat([F.interpolate(merged, scale_factor=2, mode="bilinear"), top], 1))


class Vit(transformers.ViTModel):
    def __init__(self):
        sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 2, "num_hidden_layers": 1}
        super().__init__(transformers.ViTConfig(image_size=64, patch_size=8, **sizes))

    def forward(self, x):
        return super().forward(x).last_hidden_state


def small_resnet():
    model = resnet.ResNet(resnet.Bottleneck, [2, 1, 1, 1], width_per_group=32)
    model.layer3, model.layer4, model.fc = nn.Identity(), nn.Identity(), nn.Linear(512, 10)
    return model


def small_mobilenet():
    rows = [(16, 3, 16, 16, True, "RE", 2), (16, 3, 72, 24, False, "RE", 2), (24, 5, 88, 24, True, "HS", 1)]
    return mobilenetv3.MobileNetV3([mobilenetv3.InvertedResidualConfig(*row, 1, 1.0) for row in rows], 32, 10)


def small_efficientnet():
    stages = [
        efficientnet.FusedMBConvConfig(1, 3, 1, 32, 32, 1),
        efficientnet.MBConvConfig(4, 5, 2, 32, 24, 2),
    ]
    return efficientnet.EfficientNet(stages, 0.0, num_classes=10)


def small_convnext():
    stages = [convnext.CNBlockConfig(24, 48, 2), convnext.CNBlockConfig(48, None, 1)]
    return convnext.ConvNeXt(stages, layer_scale=0.5, num_classes=10)


MODELS = {
    "resnet": small_resnet,
    "mobilenet": small_mobilenet,
    "efficientnet": small_efficientnet,
    "convnext": small_convnext,
    "vit": Vit,
    "unet": UNet,
}


def build(name):
    """Vectors are randomised, since zeros and ones would hide a mistake in folding them."""
    model = MODELS[name]().eval()
    for tensor in model.state_dict().values():
        if tensor.dim() == 1:
            tensor.add_(0.2 * torch.rand_like(tensor))
    return model


@pytest.mark.parametrize("name", MODELS)
def test_float32(name, device):
    model, x = build(name), torch.randn(2, 3, 64, 64)
    engine = roost.compile(model, (x,), device=device, require_full_compilation=True)
    assert relative_error(engine(*on(device, [x])), model(x)) <= 1e-4


@pytest.mark.parametrize("name", ["resnet", "mobilenet", "unet"])
def test_float16(name, device):
    model, x = build(name), torch.randn(3, 3, 64, 64)
    half = copy.deepcopy(model).to(holder_of(device), torch.float16)
    limit = 2 * relative_error(half(on(device, x).half()), model(x))
    engine = roost.compile(model, (x,), device=device, precision="fp16", require_full_compilation=True)
    assert relative_error(engine(*on(device, [x])), model(x)) <= limit


@pytest.mark.parametrize("name", ["resnet", "mobilenet"])
def test_any_batch_height_and_width(name, device):
    model = build(name)
    image = roost.Input(min_shape=(1, 3, 32, 32), opt_shape=(2, 3, 64, 48), max_shape=(4, 3, 128, 128))
    engine = roost.compile(model, (image,), device=device, require_full_compilation=True)
    for shape in [(1, 3, 32, 32), (2, 3, 64, 48), (3, 3, 45, 101)]:
        x = torch.randn(shape)
        assert relative_error(engine(*on(device, [x])), model(x)) <= 1e-4


def test_each_convolution_is_one_kernel_with_its_norm_activation_and_residual():
    model = build("resnet")
    convolutions = sum(isinstance(module, nn.Conv2d) for module in model.modules())
    engine = roost.compile(model, (torch.randn(2, 3, 64, 64),), device="cpu")
    # The input's transpose, the max pool, two rounds of the mean, and the classifier.
    assert engine.report.kernel_count == convolutions + 5


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_kernels_compile_for_a_gpu_that_is_elsewhere(arch):
    model = nn.Sequential(
        nn.Conv2d(3, 16, 3, 2), nn.Conv2d(16, 16, 3, groups=16), nn.Conv2d(16, 8, 3, padding=1)
    )
    x = torch.randn(1, 3, 32, 32)
    assert roost.compile(model, (x,), device="cuda", arch=arch, precision="fp16").report.kernel_count >= 3
