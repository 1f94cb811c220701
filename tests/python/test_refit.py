import copy
import ctypes
import os
import random
import threading

import models
import numpy as np
import onnx
import pytest
import safetensors.torch
import torch
import transformers
from onnx import helper, numpy_helper
from onnx_text import parse
from support import assert_matches, holder_of, on, relative_error
from torch import nn

import roost

pytestmark = pytest.mark.opencl

X = torch.tensor([[2.0]])


def scalar_linear(weight, bias):
    model = nn.Linear(1, 1)
    model.weight.fill_(weight)
    model.bias.fill_(bias)
    return model


def compile_for(device, model, *inputs, **options):
    return roost.compile(model, on(device, inputs), device=device, **options)


def value_of(engine, x=X):
    return engine(on(engine.device, x)).item()


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Parameter(torch.ones(1)), nn.Parameter(torch.ones(1))

    def forward(self, x):
        return self.first * x, self.second * x


def test_weights_come_from_any_device_and_stay_where_they_are(device):
    engine = compile_for(device, scalar_linear(1, 0), X)
    weights = {"weight": torch.full((1, 1), 4.0), "bias": on(device, torch.ones(1))}
    places = {name: (tensor.device, tensor.data_ptr()) for name, tensor in weights.items()}
    assert engine.refit(weights) == (["bias", "weight"], [])
    assert places == {name: (tensor.device, tensor.data_ptr()) for name, tensor in weights.items()}
    for tensor in weights.values():
        tensor.fill_(float("nan"))
    assert value_of(engine) == 9


@pytest.mark.parametrize("epsilon", [1e-12, 7.0])
def test_a_batch_norm_that_is_folded_into_a_convolution(device, epsilon):
    model = nn.Sequential(nn.Conv2d(1, 1, 1, bias=False), nn.BatchNorm2d(1, eps=epsilon)).eval()
    model[0].weight.fill_(1)
    x = torch.full((1, 1, 1, 1), 3.0)
    engine = compile_for(device, model, x)
    values = {"1.weight": 6.0, "1.running_var": 4.0, "1.running_mean": 1.0, "1.bias": 5.0}
    engine.refit({name: torch.tensor([value]) for name, value in values.items()}, strict=False)
    assert value_of(engine, x) == pytest.approx(12 / (4 + epsilon) ** 0.5 + 5)
    result = engine.refit({"1.running_var": torch.tensor([9.0])}, strict=False)
    assert value_of(engine, x) == pytest.approx(12 / (9 + epsilon) ** 0.5 + 5)
    assert result.updated == ["1.running_var"] and "1.weight" in result.unchanged


def test_weights_that_were_equal_are_told_apart(device):
    engine = compile_for(device, Pair(), X)
    engine.refit({"first": torch.tensor([2.0]), "second": torch.tensor([3.0])})
    assert [output.item() for output in engine(on(device, X))] == [4, 6]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"bias": torch.ones(1)}, "missing: 'weight'"),
        (
            {"bias": torch.ones(1), "weight": torch.ones(2, 1)},
            r"'weight': expected float32\[1, 1\].*\[2, 1\]",
        ),
        ({"bias": torch.ones(1), "wieght": torch.ones(1, 1)}, r"unknown: 'wieght' \(nearest: 'weight'\)"),
        ({"bias": torch.ones(1), "weight": torch.ones(1, 1).long()}, "'weight'.*found int64"),
        ({"bias": torch.ones(1), "weight": [[1.0]]}, "'weight': it must be a tensor"),
        ({"bias": torch.ones(1), "weight": torch.ones(1, 1, device="meta")}, "meta or fake.*'weight'"),
        (
            {"bias": torch.ones(1), "weight": torch.tensor([[1e300]], dtype=torch.double)},
            "'weight' overflows",
        ),
        ([1, 2], "but it is a list"),
    ],
)
def test_a_refit_that_fails_says_why_and_changes_nothing(device, weights, message):
    engine = compile_for(device, scalar_linear(3, 0), X)
    with pytest.raises(roost.WeightError, match=message):
        engine.refit(weights)
    assert value_of(engine) == 6


def test_an_engine_without_weights_names_them_until_refits_bring_them(device):
    engine = roost.compile(nn.Linear(1, 1, device="meta"), (X,), device=device)
    with pytest.raises(roost.WeightError, match="'bias', 'weight'"):
        value_of(engine)
    engine.refit({"weight": torch.full((1, 1), 7.0)}, strict=False)
    with pytest.raises(roost.WeightError, match=r": 'bias'$"):
        value_of(engine)
    engine.refit(scalar_linear(4, 1))
    assert value_of(engine) == 9


def test_a_captured_graph_uses_the_new_weights(device):
    model = nn.Sequential(nn.Linear(64, 64), nn.LayerNorm(64), nn.Linear(64, 64))
    x = torch.randn(8, 64)
    engine = compile_for(device, model, x)
    for _ in range(3):
        engine(on(device, x))
    engine.refit(randomised(model))
    assert relative_error(engine(on(device, x)), model(x)) < 1e-4


@pytest.mark.only_on("cuda")
def test_queued_calls_end_on_the_old_weights_and_a_callers_graph_sees_the_new(device):
    if holder_of(device) == "cpu":
        pytest.skip("PyTorch has no streams on this device")
    engine, x = compile_for(device, scalar_linear(1, 0), X), on(device, X)
    new = on(device, scalar_linear(5, 0).state_dict())
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        replayed = engine(x)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        queued = engine(x)
    engine.refit(new)
    graph.replay()
    torch.cuda.synchronize()
    assert (queued.item(), replayed.item()) == (2, 10)


def randomised(model):
    for tensor in model.state_dict().values():
        if tensor.is_floating_point():
            tensor.copy_(torch.rand_like(tensor) * 0.3 + 0.1)
    for parameter in model.parameters():
        parameter.mul_(torch.randn_like(parameter))
    return model


@pytest.mark.parametrize("source", ["device", "host"])
@pytest.mark.parametrize(("precision", "value"), [("fp16", 65520.0), ("bf16", 3.4e38)])
def test_overflow_is_an_error_but_an_infinity_is_not(device, source, precision, value):
    model = nn.Linear(48, 40)
    x = torch.ones(2, 48)
    engine = compile_for(device, model, x, precision=precision)
    before = engine(on(device, x))
    weights = on(device if source == "device" else "cpu", randomised(model).state_dict())
    weights["weight"][39, 47] = -value
    with pytest.raises(roost.WeightError, match=r"'weight' overflows b?float16"):
        engine.refit(weights)
    assert torch.equal(engine(on(device, x)), before)
    with pytest.raises(roost.WeightError, match=r"'weight' overflows"):
        compile_for(device, model, x, precision=precision, weights=weights)
    weights["weight"][39, 47] = -torch.inf
    engine.refit(weights)
    assert engine(on(device, x))[0, 39] == -torch.inf


def test_a_cast_of_the_models_own_may_overflow(device):
    model = Pair()
    model.forward = lambda x: model.first.half() + x.half()
    engine = compile_for(device, model, X)
    engine.refit({"first": torch.tensor([-1e9])})
    assert value_of(engine) == -torch.inf


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head, self.idle = nn.Embedding(37, 24), nn.Linear(24, 37), nn.BatchNorm1d(3)
        self.head.weight = self.embed.weight
        self.register_buffer("offsets", torch.arange(24.0), persistent=False)

    def forward(self, ids):
        return self.head(self.embed(ids) + self.offsets)


IDS = torch.tensor([[0, 5, 36]])


@pytest.fixture(scope="module")
def tied_engine():
    return roost.compile(Tied(), (IDS,))


@pytest.mark.parametrize(
    ("rename", "options"),
    [
        (lambda name: name, {}),
        (lambda name: f"module._orig_mod.{name}", {}),
        (lambda name: f"net.{name}", {}),
        (lambda name: name.replace("head.", "head._orig_mod."), {}),
        (lambda name: name.replace(".weight", ".gamma").replace(".bias", ".beta"), {}),
        (lambda name: None if name == "embed.weight" else name, {}),
        (lambda name: "critic.anything" if "idle" in name else f"actor.{name}", {"prefix": "actor."}),
    ],
)
def test_names_as_users_have_them(tied_engine, rename, options):
    model = randomised(Tied())
    weights = {rename(name): tensor.clone() for name, tensor in model.state_dict().items() if rename(name)}
    assert tied_engine.refit(weights, **options).updated == ["embed.weight", "head.bias"]
    assert_matches(tied_engine(IDS), model(IDS))
    if not options:
        assert_matches(roost.compile(Tied(), (IDS,), weights=weights)(IDS), model(IDS))


def test_a_tied_weight_is_held_once(device):
    model = Tied()
    model.embed, model.head = nn.Embedding(1001, 24), nn.Linear(24, 1001, bias=False)
    model.head.weight = model.embed.weight
    ids = torch.tensor([[0, 17, 1000]])
    engine = compile_for(device, model, ids)
    assert engine.report.weight_bytes < 1.05 * model.embed.weight.nbytes
    assert relative_error(engine(on(device, ids)), model(ids)) < 1e-4
    with pytest.raises(roost.InputError, match="1001 is out of range for an axis of size 1001"):
        engine(ids + 1)


def test_names_that_are_refused(tied_engine):
    weights = Tied().state_dict()
    with pytest.raises(roost.WeightError, match=r"'head.weight': it is tied to 'embed.weight'.*differ"):
        tied_engine.refit(weights | {"head.weight": weights["head.weight"] + 1})
    tied_engine.refit(weights | {"offsets": torch.arange(24.0).half()})
    with pytest.raises(roost.WeightError, match=r"'offsets'.*cannot change"):
        tied_engine.refit(weights | {"offsets": torch.zeros(24)})
    with pytest.raises(roost.WeightError, match=r'prefix="bert\."'):
        tied_engine.refit({f"bert.{name}": tensor for name, tensor in weights.items()} | {"cls.bias": X})
    with pytest.raises(roost.WeightError, match=r"unknown: 'layr.bias'"):
        roost.compile(scalar_linear(1, 1), (X,)).refit({"layr.bias": torch.ones(1)}, strict=False)


def test_a_prefix_of_the_engines_is_added_unless_that_is_ambiguous():
    inner = nn.Sequential(scalar_linear(1, 0), nn.Sequential(scalar_linear(1, 0)))
    engine = roost.compile(nn.Sequential(inner), (X,))
    engine.refit({"1.0.bias": torch.ones(1)}, strict=False)
    assert value_of(engine) == 3
    engine.refit({"bias": torch.full((1,), 2.0)}, strict=False, prefix="0.0")
    assert value_of(engine) == 5
    with pytest.raises(roost.WeightError, match=r"may mean '1.0.bias' or '0.bias'"):
        roost.compile(inner, (X,)).refit({"module.1.0.bias": torch.ones(1)}, strict=False)


def test_checkpoint_files(device, tmp_path):
    engine = compile_for(device, scalar_linear(1, 0), X)
    safetensors.torch.save_file(scalar_linear(2, 1).half().state_dict(), tmp_path / "a.safetensors")
    engine.refit(tmp_path / "a.safetensors")
    (tmp_path / "a.safetensors").write_bytes(b"")
    assert value_of(engine) == 5

    training = {"epoch": 3, "model": scalar_linear(3, 1).state_dict(), "other": {"moment": X}}
    torch.save(training, tmp_path / "b.pt")
    engine.refit(str(tmp_path / "b.pt"))
    assert value_of(engine) == 7
    assert value_of(compile_for(device, scalar_linear(0, 0), X, weights=tmp_path / "b.pt")) == 7

    training["ema"] = scalar_linear(4, 1).state_dict()
    torch.save(training, tmp_path / "b.pt")
    with pytest.raises(roost.WeightError, match=r"key: '(model', 'ema|ema', 'model)'"):
        engine.refit(tmp_path / "b.pt")
    engine.refit(tmp_path / "b.pt", key="ema")
    assert value_of(engine) == 9
    engine.refit(training, key="model")
    assert value_of(engine) == 7


def onnx_file(path, weight, axes=(1,), operator="Relu", result="sum"):
    nodes = [helper.make_node("MatMul", ["x", "w"], [result]), helper.make_node(operator, [result], ["a"])]
    graph = helper.make_graph(
        [*nodes, helper.make_node("ReduceSum", ["a", "axes"], ["y"])],
        "model",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", 1])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
        [
            numpy_helper.from_array(np.full((1, 40), weight, np.float32), "w"),
            numpy_helper.from_array(np.array(axes), "axes"),
        ],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), path)
    return path


def test_onnx_files(device, tmp_path):
    path = tmp_path / "model.onnx"
    engine = roost.compile(onnx_file(path, 1), device=device)
    assert engine.refit(onnx_file(path, 3).rename(tmp_path / "MODEL")).updated == ["w"]
    assert engine.refit(onnx_file(path, 2, result="renamed")).updated == ["w"]
    assert value_of(engine) == 160
    with pytest.raises(roost.WeightError, match=r"'axes'.*cannot change"):
        engine.refit(onnx_file(path, 3, axes=(0,)))
    with pytest.raises(roost.WeightError, match="another graph"):
        copy.deepcopy(engine).refit(onnx_file(path, 3, operator="Tanh"))
    assert value_of(engine) == 160
    safetensors.torch.save_file({"module.w": torch.full((1, 40), 4.0)}, tmp_path / "w.safetensors")
    assert (
        value_of(roost.compile(onnx_file(path, 1), device=device, weights=tmp_path / "w.safetensors")) == 320
    )


def test_stages_share_a_weight_and_variants_follow_a_refit(device):
    def compiled(text):
        return roost.compile(parse(f"model {text}", w=np.ones((64, 64), np.float32)), device=device)

    staged = compiled("""(float[1, 64] x, bool c) => (float[1, 64] y) {
        h = MatMul(x, w)
        y = If(c) <then_branch = a () => (float[1, 64] t) { t = MatMul(h, w) },
                   else_branch = b () => (float[1, 64] e) { e = Neg(h) }>
    }""")
    varying = compiled(
        "(float[1, 64] x, int64[1] axes) => (float[] y) { h = MatMul(x, w) y = ReduceSum(h, axes) }"
    )
    x = np.ones((1, 64), np.float32)
    assert staged.report.weight_bytes == 64 * 64 * 4
    for value in (1, 2):
        assert staged(x, np.array(True))[0, 0] == (64 * value) ** 2
        assert varying(x, np.array([1])).item() == 64 * 64 * value
        for engine in (staged, varying):
            engine.refit({"w": np.full((64, 64), 2.0)})


def test_a_computed_weight_that_overflows_is_an_error(device):
    text = "model (float[1, 8] x) => (float[1, 8] y) { v = Mul(w, s) y = MatMul(x, v) }"
    model = parse(text, w=np.full((8, 8), 100, np.float32), s=np.ones(8, np.float32))
    engine = roost.compile(model, device=device, precision="fp16")
    with pytest.raises(roost.WeightError, match=r"computed from .*'s'.* overflows float16"):
        engine.refit({"s": np.full(8, 1e4)}, strict=False)
    assert engine(np.ones((1, 8), np.float32))[0, 0] == 800


def test_weights_inside_a_fallback_segment(device):
    model = Tied()
    engine = compile_for(device, model, IDS, fallback_ops=["aten.embedding"])
    engine.refit(randomised(model))
    assert relative_error(engine(on(device, IDS)), model(IDS)) < 1e-4


@pytest.mark.parametrize(
    ("architecture", "precision"), [("bert", "fp16"), ("gpt2", "fp32"), ("llama", "bf16")]
)
def test_language_models(device, architecture, precision):
    first, second = (models.build(architecture, num_hidden_layers=1) for _ in range(2))
    batch = models.batch_for(first, 2, 9, padded=False)
    engine = roost.compile(first, kwarg_inputs=on(device, batch), device=device, precision=precision)
    engine.refit(on(device, second.state_dict()))
    models.assert_accurate(engine, second, batch, precision, device)


class Medley(nn.Module):
    """Its weights are joined, packed with a remainder, tied, sliced, reversed, folded and unread."""

    def __init__(self):
        super().__init__()
        self.embed, self.positions = nn.Embedding(37, 24), nn.Parameter(torch.zeros(9, 24))
        self.query, self.key, self.value = nn.Linear(24, 24), nn.Linear(24, 24, bias=False), nn.Linear(24, 24)
        self.gate = nn.Parameter(torch.zeros(3, 24, 11))
        self.conv, self.norm = nn.Conv1d(24, 24, 3, padding=1), nn.BatchNorm1d(24)
        self.low, self.high = nn.Parameter(torch.zeros(24, 5)), nn.Parameter(torch.zeros(5, 24))
        self.register_buffer("order", torch.arange(24))

    def forward(self, ids):
        x = self.embed(ids) + self.positions[: ids.shape[1]]
        x = nn.functional.scaled_dot_product_attention(
            *(f(x)[:, None] for f in (self.query, self.key, self.value))
        )
        x = self.norm(self.conv(x[:, 0].mT)).mT @ (self.low @ self.high)[self.order]
        return x @ self.embed.weight.T, x @ torch.cat([self.gate[2].flip(0), self.gate[0, :, 1::3]], 1)


def disguised(tensor, device, chance):
    """The tensor in another float type, with other strides, at an odd address or in another library."""
    if tensor.is_floating_point():
        tensor = tensor.to(
            chance.choice([torch.float32, torch.float32, torch.float16, torch.bfloat16, torch.double])
        )
    tensor = on(chance.choice([device, "cpu"]), tensor)
    way = chance.randrange(4)
    if way == 0:
        tensor = torch.stack([tensor, tensor], -1)[..., 1]
    if way == 1 and tensor.dim() > 1:
        tensor = tensor.mT.contiguous().mT
    if way == 2 and tensor.is_cpu and tensor.dtype != torch.bfloat16:
        odd = np.frombuffer(b"\0" + tensor.numpy().tobytes(), tensor.numpy().dtype, offset=1)
        return tensor, odd.reshape(tensor.shape)
    return tensor, tensor


@pytest.mark.parametrize("precision", [None, "fp16"])
def test_any_sequence_of_refits_equals_a_fresh_compile(device, precision, tmp_path):
    chance, model, ids = random.Random(6), randomised(Medley()).eval(), on(device, IDS)
    exported = torch.export.export(copy.deepcopy(model), (IDS,))
    engine = roost.compile(exported, device=device, precision=precision)
    current = model.state_dict()
    for _ in range(6):
        for _ in range(chance.randint(1, 4)):
            fresh = randomised(Medley()).state_dict() | {"order": torch.randperm(24)}
            names = list(fresh) if chance.random() < 0.3 else chance.sample(list(fresh), chance.randint(1, 4))
            pairs = {name: disguised(fresh[name], device, chance) for name in names}
            engine.refit({name: given for name, (_, given) in pairs.items()}, strict=len(names) == len(fresh))
            for name, (tensor, _) in pairs.items():
                current[name].copy_(tensor)
        expected = roost.compile(exported, device=device, precision=precision, weights=current)(ids)
        assert_matches(engine(ids), expected, rtol=0, atol=0)
        engine.save(tmp_path / "engine.roost")
        loaded = roost.load(tmp_path / "engine.roost")
        assert_matches(loaded(ids), expected, rtol=0, atol=0)
        engine = chance.choice([engine, loaded])
        for found, eager in zip(expected, model(IDS), strict=True):
            assert relative_error(found, eager) < (1e-2 if precision else 1e-4)


def resident_bytes():
    # Otherwise pages that earlier tests freed would count as growth when they are used again.
    ctypes.CDLL(None).malloc_trim(0)
    with open("/proc/self/statm") as sizes:
        return int(sizes.read().split()[1]) * os.sysconf("SC_PAGESIZE")


def test_eight_threads_see_whole_sets_of_weights_through_a_thousand_refits(device):
    model = nn.Sequential(*(nn.Linear(64, 64) for _ in range(3)))
    x = on(device, torch.randn(2, 64))
    engine = compile_for(device, model, x)
    sets, outputs = [], []
    for place in (device, "cpu", device):
        sets.append(on(place, randomised(model).state_dict()))
        engine.refit(sets[-1])
        outputs.append(engine(x).cpu().numpy().tobytes())
    done, seen = threading.Event(), [set() for _ in range(8)]

    def serve(found):
        while not done.is_set() or not found:
            found.add(engine(x).cpu().numpy().tobytes())

    threads = [threading.Thread(target=serve, args=(found,)) for found in seen]
    for thread in threads:
        thread.start()
    try:
        for turn in range(1000):
            engine.refit(sets[turn % 3])
            if turn == 300:
                settled = resident_bytes()
        growth = resident_bytes() - settled
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert all(seen) and set().union(*seen) == set(outputs)
    # A set of weights that leaked with each refit would come to 35 MB.
    assert growth < 8 << 20


@pytest.mark.real_weights
def test_berts_encoder_takes_a_second_checkpoint(device):
    if roost.Device(device).kind == "opencl":
        pytest.skip("it takes minutes on PoCL")
    encoder = transformers.BertModel.from_pretrained("google-bert/bert-base-uncased").encoder
    second = transformers.BertModel.from_pretrained("google-bert/bert-base-cased")
    x = second.embeddings(torch.randint(1000, 20000, (1, 16)))
    engine, expected = compile_for(device, encoder, x), second.encoder(x).last_hidden_state
    assert relative_error(engine(on(device, x)).last_hidden_state, expected) > 0.1
    file = transformers.utils.cached_file("google-bert/bert-base-cased", "model.safetensors")
    assert engine.refit(file, prefix="bert.encoder.").unchanged == []
    assert relative_error(engine(on(device, x)).last_hidden_state, expected) < 1e-4
