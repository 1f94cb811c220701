import zipfile
from typing import NamedTuple

import pytest
import torch
from models import batch_for, build, error_limit, trace_with_mask
from support import Function, assert_matches, on, relative_error

import roost

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
ROWS = roost.Input(min_shape=(1, 8), opt_shape=(4, 8), max_shape=(9, 8))


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList([torch.nn.Linear(8, 8) for _ in range(2)])
        self.norm = torch.nn.LayerNorm(8)
        self.dropout = torch.nn.Dropout(0.5)
        self.register_buffer("offset", torch.randn(8))

    def forward(self, x, scale):
        for layer in self.layers:
            x = self.dropout(torch.relu(layer(x))) + self.offset
        positions = torch.arange(x.size(0), device=x.device).unsqueeze(1)
        return (self.norm(x) * scale + positions * 0.5).view(x.size(0) * 2, -1) / x.size(0)


def converted(form, model, examples, folder):
    script = torch.jit.trace(model, examples) if "traced" in form else torch.jit.script(model)
    if "saved" not in form:
        return script
    torch.jit.save(script, folder / "model.pt")
    return folder / "model.pt" if "file" in form else torch.jit.load(folder / "model.pt")


@pytest.mark.parametrize("form", ["traced", "scripted", "traced saved", "scripted saved file"])
def test_keywords_ranges_and_names(form, device, tmp_path):
    model, scale = Block().eval(), torch.randn(8)
    script = converted(form, model, (torch.randn(4, 8), scale), tmp_path)
    engine = roost.compile(script, (ROWS,), {"scale": scale}, device=device)
    assert set(engine.weights) == set(model.state_dict())
    assert [segment.device for segment in engine.report.segments] == [engine.device]
    for rows in (1, 4, 9):
        x = torch.randn(rows, 8)
        assert_matches(engine(on(device, x), scale=on(device, scale)), model(x, scale))


@pytest.mark.only_on("cuda")
@pytest.mark.parametrize(("traced_on", "moved_to"), [("cpu", "cuda"), ("cuda", "cpu"), ("cuda", "cuda")])
def test_the_device_of_the_trace_means_the_target(traced_on, moved_to, device):
    model, examples = Block().eval(), (torch.randn(4, 8), torch.randn(8))
    expected = model(*examples)
    script = torch.jit.trace(model.to(traced_on), on(traced_on, examples)).to(moved_to)
    engine = roost.compile(script, on(moved_to, examples), device=device)
    assert [segment.device for segment in engine.report.segments] == [engine.device]
    assert_matches(engine(*on(device, examples)), expected)


def test_a_trace_from_an_absent_gpu(device):
    def shifted(x):
        return x + torch.ones(3, device="cuda:7") + torch.arange(3).to("cuda:6")

    engine = roost.compile(torch.jit.script(shifted), (torch.zeros(3),), device=device)
    assert engine(torch.zeros(3)).tolist() == [1, 2, 3]


def test_a_scripted_module_in_training_mode_is_compiled_as_in_eval_and_left_alone():
    script, examples = torch.jit.script(Block()), (torch.randn(4, 8), torch.randn(8))
    code, state = script.code, on("cpu", script.state_dict())
    engine = roost.compile(script, examples)
    assert script.dropout.training
    assert script.code == code
    assert_matches(script.state_dict(), state)
    assert_matches(engine(*examples), script.eval()(*examples))


def test_a_trace_in_training_mode_is_refused():
    examples = (torch.randn(4, 8), torch.randn(8))
    with pytest.raises(roost.UnsupportedError, match="dropout"):
        roost.compile(torch.jit.trace(Block(), examples, check_trace=False), examples)


def test_supplied_weights_and_frozen_modules():
    model, other, examples = Block().eval(), Block().eval(), (torch.randn(4, 8), torch.randn(8))
    script = torch.jit.script(model)
    assert_matches(roost.compile(script, examples, weights=other.state_dict())(*examples), other(*examples))
    assert_matches(roost.compile(torch.jit.freeze(script), examples)(*examples), model(*examples))


class Pair(NamedTuple):
    total: torch.Tensor
    parts: dict[str, torch.Tensor]


def containers(x: torch.Tensor, bias: torch.Tensor | None = None, repeats: int = 2):
    if bias is not None:
        x = x + bias
    assert x.dim() == 2 and x.dtype == torch.float32, f"found {x.shape}"
    powers = [x]
    while len(powers) <= repeats:
        powers.append(powers[-1] * x)
    with torch.no_grad():
        left, right = x.chunk(2, 1)
    flat = x.reshape([x.size(0) * x.size(1)])[1 : max(x.size(0), 1) + 1]
    return Pair(torch.stack(powers).sum(0) / float(x.size(0)), {"sum": left + right, "flat": flat})


def test_scripted_control_flow_and_containers(device):
    engine = roost.compile(torch.jit.script(containers), (ROWS,), device=device)
    for rows in (1, 5):
        x = torch.randn(rows, 8)
        found = engine(x)
        assert found._fields == Pair._fields
        assert_matches(tuple(found), tuple(containers(x)))


def test_traced_numbers_promote_as_in_python(tmp_path):
    model = Function(lambda x: (x * 0.5, x[:, : x.size(1) // 2 + 1], x / x.size(1) ** 0.5, x.size(0) - x))
    x = torch.arange(32).view(4, 8)
    path = converted("traced saved file", model, (x,), tmp_path)
    engine = roost.compile(
        path, (roost.Input(min_shape=(1, 4), max_shape=(4, 8), dtype="int64"),), device="cpu"
    )
    for part in (x, x[:1, :5]):
        assert_matches(engine(part), model(part))


def over_rows(x):
    total = x[0]
    for row in range(1, x.size(0)):
        total = total + x[row]
    return total


def by_size(x):
    return x + 1 if x.size(0) > 5 else x - 1


@pytest.mark.parametrize(
    "make",
    [
        lambda x: torch.jit.trace(lambda x: x.view(len(x), 2, 4), x),
        lambda x: torch.jit.trace(lambda x: x + torch.tensor([[1.0]] * len(x)), x),
        lambda x: torch.jit.trace(lambda x: sum(x.unbind(0)), x),
        lambda x: torch.jit.script(over_rows),
        lambda x: torch.jit.script(by_size),
    ],
)
def test_a_size_that_the_graph_depends_on_is_never_left_to_vary(make):
    x = torch.randn(4, 8)
    script = make(x)
    with pytest.raises((roost.InputError, roost.UnsupportedError), match=r"x\.shape\[0\]"):
        roost.compile(script, (ROWS,))
    engine = roost.compile(script, (x,))
    assert_matches(engine(x), script(x))
    with pytest.raises(roost.InputError, match="expected shape"):
        engine(torch.randn(6, 8))


class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return x * self.calls


class Accumulator(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.total = torch.zeros(3)

    def forward(self, x):
        return self.total.add_(x)


def by_value(x):
    return x if bool(x.sum() > 0) else -x


@torch.jit.ignore
def in_python(x):
    return x


def through_python(x):
    return in_python(x) + 1


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (Counter(), "attribute 'calls'"),
        (Accumulator(), "keeps between calls"),
        (by_value, "values in a tensor"),
        (through_python, "calls back into Python"),
    ],
)
def test_unsupported_constructs(model, cause):
    with pytest.raises(roost.UnsupportedError, match=cause):
        roost.compile(torch.jit.script(model), (torch.ones(3),))


def with_broken_code(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/constants.pkl", "?")


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_text("text"), "another kind of file"),
        (lambda path: torch.save({"w": torch.ones(1)}, path), "checkpoint from torch.save"),
        (with_broken_code, "cannot load"),
    ],
)
def test_a_file_that_is_not_torchscript(write, cause, tmp_path):
    write(tmp_path / "model.pt")
    with pytest.raises(roost.FormatError, match=cause):
        roost.compile(tmp_path / "model.pt", (torch.ones(1),))


@pytest.mark.parametrize("architecture", ["bert", "gpt2"])
def test_a_saved_language_model_at_other_shapes(architecture, device, tmp_path):
    model = build(architecture)
    torch.jit.save(trace_with_mask(model, batch_for(model, 2, 16, True)), tmp_path / "model.pt")
    tokens = roost.Input(min_shape=(1, 2), max_shape=(3, 40), dtype=torch.int64, dims=("batch", "seq"))
    engine = roost.compile(tmp_path / "model.pt", (tokens, tokens), device=device)
    assert {name.removeprefix("model.") for name in engine.weights} <= set(model.state_dict()) | {
        name for name, _ in model.named_buffers()
    }
    for rows, length in [(1, 40), (3, 7)]:
        batch = batch_for(model, rows, length, True)
        expected = model(**batch).logits
        found = engine(**on(device, batch))
        assert relative_error(found, expected) <= error_limit(model, batch, expected, "fp32", device)


@pytest.mark.parametrize("is_traced", [False, True])
@pytest.mark.filterwarnings("ignore:The tensor attributes")
def test_an_lstm_keeps_the_shapes_of_its_states(is_traced):
    model, x = torch.nn.LSTM(8, 4, num_layers=2).eval(), torch.randn(2, 3, 8)
    assert_matches(roost.compile(torch.jit.trace(model, x) if is_traced else model, (x,))(x), model(x))
