import pytest
import torch
import torch.nn.functional as F
from support import compile_function

import roost


def test_int64_is_exact(device):
    x = torch.tensor([1, 2**53 + 1], device=device)
    engine = compile_function(lambda x: (x + 2**40, x[1 : 2**63 - 1]), x)
    total, tail = engine(x)
    assert total.tolist() == [1 + 2**40, 2**53 + 1 + 2**40]
    assert tail.tolist() == [2**53 + 1]


def test_float64_is_exact(device):
    x = torch.ones(1, dtype=torch.float64, device=device)
    result = compile_function(lambda x: (x + 2**-40) - x, x)(x)
    assert (result.dtype, result.item()) == (torch.float64, 2**-40)


def spelled_out_norm(x):
    centred = x - x.mean(-1, keepdim=True)
    return centred / torch.sqrt(centred.pow(2).mean(-1, keepdim=True) + 1e-5)


@pytest.mark.parametrize(
    "norm", [lambda x: F.layer_norm(x, (4,)), spelled_out_norm], ids=["whole", "spelled out"]
)
def test_fp16_norm_does_not_overflow(norm, device):
    x = torch.tensor([400.0, -400, 400, -400], device=device)
    assert compile_function(norm, x, precision="fp16")(x).tolist() == pytest.approx([1, -1, 1, -1], rel=1e-6)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_fully_masked_row_gives_zero(dtype, device):
    zeros = torch.zeros(1, 1, 2, 1, dtype=dtype, device=device)
    values = torch.tensor([2, 4], dtype=dtype, device=device).view(1, 1, 2, 1)
    mask = torch.tensor([[False, False], [True, True]], device=device)
    engine = compile_function(F.scaled_dot_product_attention, zeros, zeros, values, mask)
    assert engine(zeros, zeros, values, mask).flatten().tolist() == [0, 3]


def test_empty_product_overwrites_its_buffer(device):
    a, b = torch.empty(3, 0, device=device), torch.empty(0, 5, device=device)
    buffer = torch.full((3, 5), torch.nan, device=device)
    compile_function(torch.matmul, a, b).run({"args_0": a, "args_1": b}, {"output_0": buffer})
    assert buffer.tolist() == [[0] * 5] * 3


def test_empty_sum_is_zero(device):
    x = torch.empty(2, 0, device=device)
    assert compile_function(lambda x: x.sum(-1), x)(x).tolist() == [0, 0]


@pytest.fixture
def lookup(device):
    table = torch.nn.Embedding(10, 4)
    return roost.compile(table, (torch.tensor([0, 1]),), device=device), table


@pytest.mark.parametrize("token", [10, -1, 2**40])
def test_stray_token_on_the_host_is_an_error_at_once(lookup, token):
    engine, table = lookup
    with pytest.raises(roost.InputError, match="index"):
        engine(torch.tensor([3, token]))
    assert torch.equal(engine(torch.tensor([3, 9])).cpu(), table.weight[[3, 9]])


@pytest.mark.only_on("cuda")
@pytest.mark.parametrize("noticed_by", ["synchronize", "next call"])
def test_stray_token_on_the_device_is_reported_later(lookup, noticed_by, device):
    engine, table = lookup
    valid = torch.tensor([3, 9], device=device)
    result = engine(torch.tensor([3, 10], device=device)).cpu()
    assert torch.equal(result[0], table.weight[3])
    assert result[1].isnan().all()
    with pytest.raises(roost.InputError, match="earlier call"):
        engine.synchronize() if noticed_by == "synchronize" else engine(valid)
    assert torch.equal(engine(valid).cpu(), table.weight[[3, 9]])
    engine.synchronize()
