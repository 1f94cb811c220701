import json

import pytest
import safetensors.torch
import torch
from support import on, relative_error
from torch import nn
from transformers.pytorch_utils import Conv1D

import roost

pytestmark = pytest.mark.opencl

X = torch.ones(1, 1)


class Sum(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False)
        self.first.weight.fill_(1)
        self.second.weight.fill_(1)

    def forward(self, x):
        return self.first(x) + self.second(x)


def adding(module, amount):
    stem = f"base_model.model.{module}"
    return {
        f"{stem}.lora_A.weight": torch.ones(1, 1),
        f"{stem}.lora_B.default.weight": torch.full((1, 1), amount),
    }


@pytest.mark.parametrize("precision", [None, "fp16"])
def test_adapters_swap_without_drift(device, precision):
    x = on(device, X)
    engine = roost.compile(Sum(), (x,), device=device, precision=precision)
    first, second = adding("first", 2.0), on(device, adding("second", 5.0))
    for _ in range(500):
        engine.set_adapter(first, scale=0.37)
        engine.set_adapter(second, scale=1e4 / 7)
    for adapter, expected in ((first, 4), (second, 7), (first, 4), (None, 2)):
        engine.set_adapter(adapter)
        assert engine(x).item() == expected


def test_a_refit_changes_the_base_under_an_adapter(device):
    x = on(device, X)
    engine = roost.compile(Sum(), (x,), device=device)
    engine.set_adapter(adding("first", 2.0))
    engine.refit({"first.weight": 10 * x, "second.weight": 20 * x})
    assert engine(x).item() == 32
    engine.set_adapter(None)
    assert engine(x).item() == 30


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.conv = nn.Embedding(20, 20), nn.Conv1d(20, 20, 3)
        self.turned, self.square, self.head = Conv1D(20, 20), nn.Linear(20, 20), nn.Linear(20, 7)

    def forward(self, ids):
        return self.head(self.square(self.turned(self.conv(self.embed(ids).mT).mT.contiguous())).tanh())


def save_adapter(folder, tensors, **config):
    safetensors.torch.save_file(tensors, folder / "adapter_model.safetensors")
    (folder / "adapter_config.json").write_text(
        json.dumps({"peft_type": "LORA", "r": 4, "lora_alpha": 8} | config)
    )
    return folder


@pytest.mark.parametrize(("precision", "limit"), [(None, 1e-5), ("fp16", 5e-3)])
def test_a_peft_folder_on_every_kind_of_layer(device, precision, limit, tmp_path):
    model, ids = Layers(), torch.randint(20, (2, 9))
    engine = roost.compile(model, (on(device, ids),), device=device, precision=precision)
    base = engine(on(device, ids))
    tensors = {"head.weight": torch.randn(7, 20), "head.bias": torch.randn(7)}
    model.head.load_state_dict({name.removeprefix("head."): tensor for name, tensor in tensors.items()})
    tensors |= {
        "head.modules_to_save.bias": tensors["head.bias"].clone(),
        "head.original_module.bias": torch.ones(7),
    }
    for name, alpha in (("embed", 8), ("conv", 8), ("turned", 8), ("square", 3)):
        down, up = torch.randn(4, 60 if name == "conv" else 20) / 8, torch.randn(20, 4) / 8
        change, weight = 0.5 * alpha / 4**0.5 * up @ down, model.get_submodule(name).weight
        weight += change.T if name in ("embed", "turned") else change.view_as(weight)
        if name == "conv":
            down, up = down.view(4, 20, 3), up.view(20, 4, 1)
        pattern = "lora_embedding_{}" if name == "embed" else "lora_{}.weight"
        tensors |= {f"{name}.{pattern.format('A')}": down, f"{name}.{pattern.format('B')}": up}
    tensors = {f"base_model.model.{name}": tensor for name, tensor in tensors.items()}
    engine.set_adapter(
        save_adapter(tmp_path, tensors, use_rslora=True, alpha_pattern={"squ.re": 3}), scale=0.5
    )
    assert relative_error(engine(on(device, ids)), model(ids)) < limit
    engine.set_adapter(None)
    assert torch.equal(engine(on(device, ids)), base)


@pytest.mark.parametrize(
    ("tensors", "config", "error", "message"),
    [
        (adding("frist", 1.0), {}, roost.WeightError, r"'frist.weight' \(nearest: 'first.weight'\)"),
        ({"first.lora_A.weight": X}, {}, roost.WeightError, "only one of the two factors for 'first.weight'"),
        (
            adding("first", 1.0) | {"base_model.model.first.lora_A.weight": torch.ones(1, 3)},
            {},
            roost.WeightError,
            "do not fit",
        ),
        (adding("first", 1.0), {"use_dora": True}, roost.UnsupportedError, "use_dora"),
        (adding("first", 1.0), {"peft_type": "IA3"}, roost.UnsupportedError, "IA3"),
        (adding("first", 1.0), {"lora_alpha": "8"}, roost.FormatError, "adapter_config.json"),
    ],
)
def test_an_adapter_that_does_not_fit_changes_nothing(tensors, config, error, message, tmp_path):
    engine = roost.compile(Sum(), (X,))
    engine.set_adapter(adding("second", 5.0))
    with pytest.raises(error, match=message):
        engine.set_adapter(save_adapter(tmp_path, tensors, **config))
    assert engine(X).item() == 7
    engine.set_adapter(None)
    assert engine(X).item() == 2


def test_one_use_of_a_tied_weight_cannot_be_adapted():
    model = Sum()
    model.second.weight = model.first.weight
    with pytest.raises(roost.UnsupportedError, match=r"'second.weight', which is tied"):
        roost.compile(model, (X,)).set_adapter(adding("second", 1.0))
