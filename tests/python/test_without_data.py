import models
import pytest
import torch
from support import assert_matches
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode

import roost

X = torch.arange(6.0).reshape(2, 3)
WITHOUT_DATA = {"meta": lambda: torch.device("meta"), "fake": FakeTensorMode}


@pytest.mark.parametrize(("architecture", "kind"), [("bert", "meta"), ("llama", "meta"), ("llama", "fake")])
def test_a_language_model_without_data_takes_a_checkpoint(tmp_path, device, architecture, kind):
    real = models.build(architecture, num_hidden_layers=1)
    real.save_pretrained(tmp_path)
    with WITHOUT_DATA[kind]():
        hollow = type(real)(real.config)
    before = dict(hollow.named_buffers())
    ids = models.batch_for(real, 2, 9, padded=False)["input_ids"]
    engine = roost.compile(hollow, (ids,), device=device, weights=tmp_path)
    assert_matches(engine(ids).logits, real(ids).logits, rtol=1e-4, atol=1e-4)
    assert before and all(buffer is before[name] for name, buffer in hollow.named_buffers())


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 3)
        self.register_buffer("scale", torch.arange(1.0, 4.0), persistent=False)

    def forward(self, x):
        return self.linear(x) * self.scale + torch.tensor([1.0, 2.0, 3.0], device=x.device)


def with_initialiser(initialise):
    return type("Initialised", (Scaled,), {"reset_parameters": initialise})


Rebuilt = with_initialiser(lambda self: self.scale.copy_(torch.arange(1.0, 4.0)))


@pytest.mark.parametrize("kind", WITHOUT_DATA)
def test_the_weights_may_come_later(tmp_path, device, kind):
    real = Rebuilt()
    torch.save(real.state_dict(), tmp_path / "c")
    with WITHOUT_DATA[kind]():
        fake = roost.load_checkpoint(tmp_path / "c", fake=True)
        engine = roost.compile(Rebuilt(), (torch.empty(2, 3),), device=device, weights=fake)
    with pytest.raises(roost.WeightError, match=r"linear\.weight"):
        engine(X)
    engine.refit(roost.load_checkpoint(tmp_path / "c"))
    assert_matches(engine(X), real(X))


@pytest.mark.parametrize(
    "kind",
    [
        Scaled,
        with_initialiser(lambda self: self.scale[:2].fill_(1)),
        with_initialiser(lambda self: self.scale.normal_()),
        with_initialiser(lambda self: self.scale.copy_(self.linear.bias)),
    ],
    ids=["none", "partial", "random", "from weights"],
)
def test_a_buffer_that_cannot_be_rebuilt_is_named_and_may_be_supplied(kind):
    real = Scaled()
    with torch.device("meta"):
        hollow = kind()
    state = torch.get_rng_state()
    with pytest.raises(roost.WeightError, match="rebuilds them: scale"):
        roost.compile(hollow, (X,), weights=real.state_dict())
    assert torch.equal(state, torch.get_rng_state())
    engine = roost.compile(hollow, (X,), weights=real.state_dict() | {"scale": real.scale})
    assert_matches(engine(X), real(X))


def test_a_fake_model_on_an_absent_gpu_compiles_for_its_architecture(tmp_path):
    real = Rebuilt()
    torch.save(real.state_dict(), tmp_path / "c")
    with torch.device("meta"):
        hollow = Rebuilt()
    with FakeTensorMode():
        fake = {
            name: tensor.torch() for name, tensor in roost.load_checkpoint(tmp_path / "c", "cuda:4").items()
        }
    hollow.load_state_dict(fake, assign=True)
    engine = roost.compile(hollow, (roost.Input((2, 3)),), arch="sm_90")
    assert engine.device == roost.Device("cuda:4")
    engine.save(tmp_path / "engine", weights=False)
    assert_matches(roost.load(tmp_path / "engine", "cpu", weights=tmp_path / "c")(X), real(X))


def test_overwriting_a_checkpoint_changes_no_engine(tmp_path, device):
    real, path = nn.Linear(3, 2), tmp_path / "c"
    torch.save({"epoch": 3, "model": real.state_dict()}, path)
    lazy = roost.load_checkpoint(path)["model"]
    hollow = nn.Linear(3, 2, device="meta")
    engines = [roost.compile(hollow, (X,), device=device, weights=weights) for weights in (path, lazy)]
    torch.save({"epoch": 4, "model": nn.Linear(3, 2).state_dict()}, path)
    with pytest.raises(roost.FormatError, match="has changed"):
        engines[1].refit(lazy)
    for engine in engines:
        assert_matches(engine(X), real(X))


def test_a_whole_pickled_module_gives_its_state_dict(tmp_path):
    real = nn.Sequential(Scaled(), nn.BatchNorm1d(3)).eval()
    torch.save(real, tmp_path / "c")
    with torch.device("meta"):
        hollow = nn.Sequential(Rebuilt(), nn.BatchNorm1d(3))
    assert_matches(roost.compile(hollow, (X,), weights=tmp_path / "c")(X), real(X))
