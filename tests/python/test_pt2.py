import collections
import json
import pickle
import random
import subprocess
import sys
from unittest import mock

import models
import pytest
import torch
from checkpoint_files import Call, rezip
from support import Function, assert_matches
from torch import nn
from torch.export import Dim

import roost

X = torch.arange(24.0).reshape(6, 4) - 9
Pair = collections.namedtuple("Pair", "sum most")
torch.utils._pytree._register_namedtuple(Pair, serialized_type_name=f"{__name__}.Pair")


def saved(folder, model, *args, decomposed=False, **options):
    exported = torch.export.export(model, args, **options)
    torch.export.save(exported.run_decompositions() if decomposed else exported, folder / "model.pt2")
    return (folder / "model.pt2").rename(folder / "model")


def compile_alone(path, *args, **options):
    """As on a machine without PyTorch."""
    with mock.patch.dict(sys.modules, {"torch": None}):
        return roost.compile(path, *args, **options)


def with_program(path, change):
    return rezip(
        path, lambda name, data: (name, change(data) if name.endswith("models/model.json") else data)
    )


class Varied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.idle = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(1, 1)
        self.second.weight = self.first.weight
        self.register_buffer("scale", torch.arange(4.0), persistent=False)
        self.shift = torch.ones(4)

    def forward(self, x, extra, times, *, gate):
        with torch.no_grad():
            most = x.masked_fill(x > 5, float("-inf")).max(1).values
        with torch.autocast("cpu", enabled=False):
            y = self.second(self.first(x).relu_()) * self.scale + self.shift + extra["terms"][0]
        if x.shape[0] % 2 == 0 and 2 * gate.shape[0] < x.shape[0] + 10:
            y = y + 1
        return {"pair": Pair(y, most), "rest": (x.shape[0] * times, None, gate.half(), y.split(2, 1)[1])}


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    model = Varied()
    shapes = {"x": {0: Dim.AUTO}, "extra": {"terms": [None]}, "times": None, "gate": {0: Dim.AUTO}}
    options = {"kwargs": {"gate": torch.ones(3)}, "dynamic_shapes": shapes}
    return model, saved(tmp_path_factory.mktemp("pt2"), model, X, {"terms": [X[0].clone()]}, 2, **options)


@pytest.mark.parametrize("through_pytorch", [False, True])
def test_signature_structure_weights_and_guards(varied, device, through_pytorch):
    model, path = varied
    if through_pytorch:
        with mock.patch("torch.export.load", side_effect=AssertionError):
            engine = roost.compile(path, device=device, fallback_ops=["aten.masked_fill"])
    else:
        engine = compile_alone(path, device=device)
    assert len(engine.report.fallbacks) == through_pytorch
    assert list(engine.inputs) == ["x", "extra_terms_0", "gate"]
    assert list(engine.outputs) == ["pair_sum", "pair_most", "rest_0", "rest_2", "rest_3"]
    assert set(engine.weights) == {"first.weight", "first.bias", "second.bias"}
    extra, gate = {"terms": [X[1]]}, torch.ones(4)
    for each, x in ((engine, X[:2]), (pickle.loads(pickle.dumps(engine)), X)):
        assert_matches(each(x, extra, 2, gate=gate), model(x, extra, 2, gate=gate))
    for x, times, length in ((X[:3], 2, 4), (X, 2, 8), (X, 3, 4)):
        with pytest.raises(roost.InputError):
            engine(x, extra, times, gate=torch.ones(length))
    other = Varied()
    engine.refit(other.state_dict())
    assert_matches(engine(X, extra, 2, gate=gate), other(X, extra, 2, gate=gate))


@pytest.fixture
def linear(tmp_path):
    model = nn.Linear(4, 2)
    return model, saved(tmp_path, model, X, dynamic_shapes=({0: Dim("batch", max=9)},))


def test_ranges_are_the_file_s_unless_inputs_narrow_them(linear):
    model, path = linear
    engine = compile_alone(path)
    assert_matches(engine(X[:1]), model(X[:1]))
    with pytest.raises(roost.InputError, match="1 to 9"):
        engine(torch.ones(10, 4))
    narrowed = compile_alone(path, [roost.Input(min_shape=(2, 4), max_shape=(3, 4), dims=("rows", None))])
    assert narrowed.inputs["input"].shape == ("rows", 4)
    for shape in ((10, 4), (6, 5), (6,)):
        with pytest.raises(roost.InputError, match="exported"):
            compile_alone(path, [roost.Input(shape)])


def test_pytorch_is_not_imported(linear):
    code = "import sys, numpy, roost; y = roost.compile(sys.argv[1])(numpy.ones((1, 4), 'f'))"
    code += "; print(y.sum(), 'torch' in sys.modules)"
    total, imported = subprocess.check_output([sys.executable, "-c", code, linear[1]], text=True).split()
    assert (float(total), imported) == (
        pytest.approx(linear[0](torch.ones(4)).sum().item(), abs=1e-5),
        "False",
    )


@pytest.mark.parametrize("architecture", ["bert", "gpt2", "llama"])
def test_language_models(tmp_path, device, architecture):
    model = models.build(architecture, num_hidden_layers=1, use_cache=False)
    sizes = {0: Dim.AUTO, 1: Dim.AUTO}
    batch = models.batch_for(model, 2, 9, padded=True)
    path = saved(tmp_path, model, kwargs=batch, dynamic_shapes=dict.fromkeys(batch, sizes))
    batch = models.batch_for(model, 3, 5, padded=True)
    assert_matches(compile_alone(path, device=device)(**batch), model(**batch), rtol=1e-4, atol=1e-4)


def writes_through_a_view(x):
    y = x + 1
    y[0].mul_(2)
    return y


def writes_to_its_input(x):
    x.add_(1)
    return x * 2


def branches(x):
    return torch.cond(x.sum() > 0, torch.sin, lambda x: x + 1, (x,))


@pytest.mark.filterwarnings("ignore::roost.FallbackWarning")
@pytest.mark.parametrize(
    ("function", "needed"),
    [
        (writes_through_a_view, "aten.mul_"),
        (writes_to_its_input, "aten.add_"),
        (lambda x: torch.special.bessel_j0(x.to(torch.float64)), "aten.special_bessel_j0"),
        (lambda x: writes_through_a_view(branches(x)), "aten.mul_"),
    ],
)
def test_what_needs_pytorch_is_named_or_given_to_it(tmp_path, function, needed):
    path = saved(tmp_path, Function(function), X.clone())
    with pytest.raises(roost.UnsupportedError, match=needed):
        compile_alone(path)
    ours, theirs = X.clone(), X.clone()
    assert_matches((roost.compile(path, device="cpu")(ours), ours), (function(theirs), theirs))


@pytest.mark.parametrize("function", [writes_to_its_input, branches])
def test_a_decomposed_program_needs_no_pytorch(tmp_path, function):
    engine = compile_alone(saved(tmp_path, Function(function), X.clone(), decomposed=True), device="cpu")
    ours, theirs = X.clone(), X.clone()
    assert_matches((engine(ours), ours), (function(theirs), theirs))


def test_training_mode_is_refused(tmp_path):
    with pytest.raises(roost.UnsupportedError, match="training mode"):
        roost.compile(saved(tmp_path, nn.Dropout(), X))


def test_a_file_without_weights_takes_them_later(tmp_path):
    model = nn.Linear(4, 2)
    engine = compile_alone(saved(tmp_path, nn.Linear(4, 2, device="meta"), X.to("meta")))
    with pytest.raises(roost.WeightError, match="weight"):
        engine(X)
    engine.refit(model)
    assert_matches(engine(X), model(X))


def test_nothing_in_the_file_runs(linear, tmp_path):
    model, path = linear
    make = f"__import__('os').mkdir({str(tmp_path / 'ran')!r})"
    rezip(path, lambda name, data: (name, pickle.dumps(Call(eval, make)) if name.endswith(".pt") else data))
    assert_matches(roost.compile(path, fallback_ops=["aten.linear"])(X), model(X))
    with_program(path, lambda data: json.dumps(json.loads(data) | {"guards_code": [make]}))
    with pytest.raises(roost.UnsupportedError, match="guard"):
        roost.compile(path)
    assert not (tmp_path / "ran").exists()


def test_faults_are_named(linear):
    path = linear[1]
    whole = path.read_bytes()
    newer = {"schema_version": {"major": 99, "minor": 0}}
    for damage, message in [
        (lambda: path.write_bytes(whole[:-30]), "truncated"),
        (lambda: with_program(path, lambda data: data[:-30]), "corrupt"),
        (lambda: with_program(path, lambda data: json.dumps(json.loads(data) | newer)), "newer"),
    ]:
        path.write_bytes(whole)
        damage()
        with pytest.raises(roost.FormatError, match=message):
            roost.compile(path)


def test_a_damaged_program_gives_only_roost_s_errors(varied, tmp_path):
    rng, path, refused = random.Random(0), tmp_path / "damaged", 0

    def places(value):
        keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
        return [place for key in keys if key != "metadata" for place in [(value, key), *places(value[key])]]

    def damage(data):
        program = json.loads(data)
        holder, key = rng.choice(places(program))
        holder[key] = rng.choice([None, -1, 0, 3, 2**40, "", "x", [], {}, {"as_int": 1}])
        return json.dumps(program)

    for _ in range(150):
        path.write_bytes(varied[1].read_bytes())
        try:
            compile_alone(with_program(path, damage), device="cpu", dryrun=True)
        except roost.Error:
            refused += 1
    assert refused > 30
