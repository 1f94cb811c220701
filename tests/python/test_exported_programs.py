import io

import pytest
import torch
from support import assert_matches
from torch.export import Dim, export

import roost


class Gated(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.project = torch.nn.Linear(4, 3)

    def forward(self, x, power, *, gate):
        return {"y": self.project(x) ** power * gate, "unit": None}


@pytest.fixture
def model():
    return Gated()


def exported_with(batch, model):
    shapes = {"x": {0: batch}, "power": None, "gate": {0: batch}}
    return export(model, (torch.randn(4, 4), 2), {"gate": torch.randn(4, 1)}, dynamic_shapes=shapes)


def assert_right_at(sizes, engine, model):
    for size in sizes:
        x, gate = torch.randn(size, 4), torch.randn(size, 1)
        assert_matches(engine(x, 2, gate=gate), model(x, 2, gate=gate))


@pytest.mark.parametrize("batch", [Dim("batch", max=300), Dim.DYNAMIC], ids=["bounded", "unbounded"])
def test_declared_sizes_stay_dynamic(batch, model, device):
    engine = roost.compile(exported_with(batch, model), device=device)
    assert (list(engine.inputs), list(engine.outputs)) == (["x", "gate"], ["y"])
    assert_right_at([1, 4, 300], engine, model)


def test_saved_and_decomposed_program(model):
    file = io.BytesIO()
    torch.export.save(exported_with(Dim("batch", max=9), model).run_decompositions(), file)
    assert_right_at([1, 9], roost.compile(torch.export.load(io.BytesIO(file.getvalue()))), model)


def test_inputs_narrow_the_declared_range(model):
    exported = exported_with(Dim("batch", max=9), model)

    def compile_up_to(most):
        x, gate = (roost.Input(min_shape=(1, width), max_shape=(most, width)) for width in (4, 1))
        return roost.compile(exported, (x, 2), {"gate": gate})

    assert_right_at([1, 3], compile_up_to(3), model)
    with pytest.raises(roost.InputError):
        assert_right_at([4], compile_up_to(3), model)
    with pytest.raises(roost.InputError, match=r"allows 0 to 9 for x.shape\[0\], but 1 to 10"):
        compile_up_to(10)
    fixed = roost.compile(exported, (torch.empty(7, 4), 2), {"gate": torch.empty(7, 1)})
    assert fixed.inputs["x"].shape == (7, 4)
    assert_right_at([7], fixed, model)


def test_a_traced_gpu_means_the_target_and_a_move_to_the_host_is_kept():
    class Offloads(torch.nn.Module):
        def forward(self, x):
            shifted = x + torch.arange(2, device=x.device)
            return shifted, shifted.cpu() + torch.tensor([10.0, 20.0])

    with torch._subclasses.FakeTensorMode():
        example = torch.empty(2, device="cuda:4")
    exported = export(Offloads(), (example,))
    assert roost.compile(exported, arch="sm_90").device == roost.Device("cuda:4")
    placed = roost.compile(exported, device="cuda:1", arch="sm_90")
    assert [str(info.device) for info in placed.outputs.values()] == ["cuda:1", "cpu"]
    assert [y.tolist() for y in roost.compile(exported, device="cpu")(torch.ones(2))] == [[1, 2], [11, 22]]


def test_training_mode_is_refused():
    model = torch.nn.Sequential(torch.nn.BatchNorm1d(3), torch.nn.Dropout(0.5))
    for part, name in zip(model, ["batch_norm", "dropout"], strict=True):
        with pytest.raises(roost.UnsupportedError, match=f"{name}.*training mode"):
            roost.compile(export(part, (torch.randn(4, 3),)))


@pytest.mark.filterwarnings("ignore:The tensor attributes")
def test_an_exported_lstm_keeps_the_shapes_of_its_states():
    model, x = torch.nn.LSTM(4, 5, num_layers=2).eval(), torch.randn(3, 2, 4)
    assert_matches(roost.compile(export(model, (x,)))(x), model(x))
