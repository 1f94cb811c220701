from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support import assert_matches, compile_function, vector

import roost

VIEWS = {
    "transposed": lambda base: base[:4].view(2, 2).t(),
    "stepped": lambda base: base.view(4, 4)[::2, ::2],
    "offset": lambda base: base[5:9].view(2, 2),
    "broadcast": lambda base: base[:2].expand(2, 2),
    "negated": lambda base: torch.complex(base, base).conj().imag[:4].view(2, 2),
    "parameter": lambda base: torch.nn.Parameter(base[:4].view(2, 2)),
}


@pytest.mark.parametrize("view", VIEWS)
def test_any_view_is_read_rightly(view, device):
    engine = compile_function(lambda x: x.sum(1), torch.empty(2, 2), device=device)
    x = VIEWS[view](torch.arange(1.0, 17, device=device))
    with torch.enable_grad():
        result = engine(x)
    assert result.tolist() == x.sum(1).tolist()
    assert (type(result), result.requires_grad, result.device.type) == (torch.Tensor, False, x.device.type)


def test_strided_input_outlives_the_call(device):
    x = torch.arange(2.0**17, device=device)[::2]
    engine, expected = compile_function(lambda x: x.flip(0), x), x.flip(0)
    wrong = torch.zeros((), dtype=torch.int64, device=device)
    for _ in range(1000):
        result = engine(x)
        torch.empty_like(expected).fill_(-1)
        wrong += (result != expected).sum()
    assert wrong.item() == 0


def test_outputs_belong_to_the_caller(device):
    inputs = [torch.tensor([float(i)], device=device) for i in range(10)]
    engine = compile_function(lambda x: x + 1, inputs[0])
    results = [engine(x) for x in inputs]
    assert [result.item() for result in results] == list(range(1, 11))


def test_an_input_that_is_returned_is_copied(device):
    x = torch.ones(3, device=device)
    first, second = compile_function(lambda x: (x, x), x)(x)
    x.zero_()
    assert first.tolist() == second.tolist() == [1, 1, 1]


def test_threads_share_an_engine(device):
    engine = compile_function(lambda x: 2 * x, torch.empty(64), device=device)

    def send(number):
        x = torch.full((64,), float(number), device=device)
        return torch.stack([engine(x) for _ in range(1000)]).unique().tolist()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(send, range(8))) == [[2 * number] for number in range(8)]


def test_one_tensor_as_two_examples(device):
    example = torch.ones(1, device=device)
    assert compile_function(lambda a, b: 2 * a + b, example, example)(example, 5 * example).item() == 7


def test_numpy_gives_numpy(device):
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    engine = compile_function(lambda x: (x + 1, x.sum() > 0), x, device=device)
    frozen = np.broadcast_to(x[0], (3, 4))
    for array in (x, x[::-1, ::-1], np.asfortranarray(x), frozen):
        result, positive = engine(array)
        assert isinstance(result, np.ndarray)
        np.testing.assert_array_equal(result, array + 1, strict=True)
        np.testing.assert_array_equal(positive, np.array(True), strict=True)


class Foreign:
    """A tensor of some other library, which speaks only DLPack."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack__(self, **options):
        return self.tensor.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()


def test_other_dlpack_producers(device):
    x = torch.arange(3.0, device=device)
    engine = compile_function(torch.add, x, x)
    np.testing.assert_array_equal(engine(Foreign(x), Foreign(x)), [0, 2, 4])
    assert_matches(engine(Foreign(x), x), 2 * x)
    assert_matches(engine(np.ones(3, np.float32), x), x + 1)


def test_run_by_name_into_supplied_buffers(device):
    engine = compile_function(lambda x: {"twice": 2 * x, "total": x.sum()}, vector(1, 8), device=device)
    x, backing = torch.arange(3.0, device=device), torch.zeros(6, device=device)
    buffer = backing[::2]
    results = engine.run({"args_0": x}, {"twice": buffer})
    assert results["twice"] is buffer
    assert (backing.tolist(), results["total"].item()) == ([0, 0, 2, 0, 4, 0], 3)
    assert engine.run({"args_0": x}, {"twice": np.empty(3, np.float32)})["twice"].tolist() == [0, 2, 4]


def test_an_output_buffer_may_be_an_input(device):
    x = torch.arange(4096.0, device=device)
    expected = x.flip(0)
    compile_function(lambda x: x.flip(0), x).run({"args_0": x}, {"output_0": x})
    assert torch.equal(x, expected)


@pytest.mark.only_on("cuda")
def test_call_is_ordered_on_the_current_stream(device):
    x = torch.zeros(1024, device=device)
    engine, side = compile_function(lambda x: x + 1, x), torch.cuda.Stream(device)
    for _ in range(20):
        x.zero_()
        torch.cuda.synchronize(device)
        with torch.cuda.stream(side):
            torch.cuda._sleep(5_000_000)
            x.fill_(5)
            copy = engine(x).clone()
        side.synchronize()
        assert copy.unique().tolist() == [6]


@pytest.mark.only_on("cuda")
def test_call_inside_a_graph_capture(device):
    model = torch.nn.Sequential(torch.nn.Linear(32, 64), torch.nn.GELU(), torch.nn.Linear(64, 8)).to(device)
    x = torch.randn(4, 32, device=device)
    engine, graph = roost.compile(model, (x,)), torch.cuda.CUDAGraph()
    engine(x)
    with torch.cuda.graph(graph):
        result = engine(x)
    for _ in range(3):
        x.normal_()
        graph.replay()
        assert_matches(result, model(x))
        assert_matches(engine(x), model(x))


@pytest.mark.only_on("cuda")
def test_inputs_may_be_on_the_other_side(device):
    on_gpu = compile_function(lambda x: x + 1, torch.empty(2), device=device)
    on_cpu = compile_function(lambda x: x + 1, torch.empty(2), device="cpu")
    result = on_gpu(torch.ones(2))
    assert (result.device.type, result.tolist()) == ("cuda", [2, 2])
    with torch.cuda.stream(torch.cuda.Stream(device)):
        x = torch.zeros(2, device=device)
        torch.cuda._sleep(5_000_000)
        result = on_cpu(x.fill_(3))
    assert (result.device.type, result.tolist()) == ("cpu", [4, 4])


@pytest.mark.only_on("cuda")
def test_explicit_move_to_the_host_is_kept(device):
    class Offloads(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.offset = torch.nn.Parameter(torch.tensor([10.0, 20.0]))

        def forward(self, x):
            return (2 * x).cpu() + self.offset

    x = torch.tensor([1.0, 2.0], device=device)
    engine = roost.compile(Offloads(), (x,))
    result = engine(x)
    assert (engine.device.kind, result.device.type, result.tolist()) == ("cuda", "cpu", [12, 24])
