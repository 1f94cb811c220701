"""Expressions that must give what PyTorch gives, by family.

`x` and `y` are [rows, 6] tensors of the dtype under test; `rows` is the size that varies.
"""

import math

import torch
import torch.nn.functional as F

FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
INTEGERS = (torch.int64, torch.int32, torch.int8, torch.uint8)
NUMBERS = (torch.float32, torch.float16, torch.int64, torch.int8)
BOOLS = (torch.bool,)
MOVED = (torch.float32, torch.bfloat16, torch.int64, torch.bool)


def each(names, template):
    return [template.format(name) for name in names.split()]


NAMESPACE = {"torch": torch, "F": F, "math": math, "inf": math.inf}

FAMILIES = {
    "float functions": (
        (*FLOATS, torch.int32),
        [
            *each("exp expm1 exp2 log log1p log2 log10 sqrt rsqrt reciprocal erf sigmoid", "x.{}()"),
            *each("sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh deg2rad rad2deg", "x.{}()"),
            *each("isnan isinf isfinite isposinf isneginf nan_to_num", "(x.round() / y.trunc()).{}()"),
            "torch.atan2(x, y)",
            "x / y",
            "x / 3",
            "2 / x",
            *each("0.5 -0.5 2.0 3.0 -1.0 1.7", "x ** {}"),
            "1.5 ** x",
        ],
    ),
    "arithmetic": (
        FLOATS + INTEGERS,
        [
            *each("neg abs sign square floor ceil trunc round logical_not", "x.{}()"),
            *each("+ - * == != < <= > >=", "x {} y"),
            *each("+ - * // % == < >=", "x {} 3"),
            *each("add sub", "torch.{}(x, y, alpha=2)"),
            *each("maximum minimum fmax fmin max min logical_and logical_or logical_xor", "torch.{}(x, y)"),
            *each("remainder fmod floor_divide", "torch.{}(x, torch.where(y == 0, 2, y))"),
            *each("floor trunc", "torch.div(x, torch.where(y > 0, 2, 4).to(x.dtype), rounding_mode='{}')"),
            "5 - x",
            "x ** 2",
            "x.clamp(1, 3)",
            "x.clamp(min=y)",
            "x.clamp_max(2)",
            "torch.where(x > y, x, y)",
            "torch.where(x > y, 1, y)",
            "x.masked_fill(y[:1] > 1, 7)",
            "torch.addcmul(x, y, y, value=2)",
        ],
    ),
    "float arithmetic": (
        FLOATS,
        [
            "x.frac()",
            "x.round(decimals=1)",
            "torch.lerp(x, y, 0.25)",
            "torch.lerp(x, y, 0.75)",
            "torch.addcdiv(x, x, y)",
            "torch.logaddexp(x, y)",
            "x.abs() ** y",
            "x // -0.75",
            "x % -0.75",
            "torch.fmax(x.log(), y)",
            "torch.maximum(x.log(), y)",
            "x.masked_fill(y > 0, -inf)",
            "torch.full_like(x, 0.1) == 0.1",
            "torch.full_like(x, 0.1).double()",
        ],
    ),
    "bits": (
        INTEGERS + BOOLS,
        [*each("& | ^ + * < >=", "x {} y"), "~x", "x & True", "x + True", "torch.maximum(x, y)", "x.sign()"],
    ),
    "shifts": (INTEGERS, ["x << 5", "x >> 1", "x << (y & 3)", "x ** (y & 3)", "x * 100", "(x + 127) // 2"]),
    "promotion": (
        (torch.float16, torch.bfloat16, torch.int32, torch.uint8, torch.bool),
        [
            "x + 1.5",
            "x * 2",
            "x > 0.5",
            *each("float16 bfloat16 float64 int8 int64 bool", "x * (y * y).to(torch.{})"),
            *each("float64 int64", "x + torch.tensor(2, dtype=torch.{})"),
            "torch.tensor(2, dtype=torch.int8) + torch.tensor(1.5, dtype=torch.float64) * 2",
            "torch.where(x > y, 1.5, 2)",
            "torch.cat([x, y.float()])",
            "x.sum()",
            "x.cumsum(1)",
            "x.type_as(y.double())",
        ],
    ),
    "activations": (
        FLOATS,
        [
            *each("relu relu6 gelu silu mish elu selu celu softplus leaky_relu glu", "F.{}(x)"),
            *each("hardtanh hardsigmoid hardswish hardshrink softshrink logsigmoid", "F.{}(x)"),
            "F.gelu(x, approximate='tanh')",
            "F.elu(x, 0.5)",
            "F.celu(x, 2.0)",
            "F.softplus(x, 2, 3)",
            "F.threshold(x, 0.5, -2)",
            "F.prelu(x, y[0])",
            "F.dropout(x, 0.5, training=False)",
        ],
    ),
    "views": (
        MOVED,
        [
            "x.view(-1)",
            "x.t().reshape(2, -1, 3)",
            "x.T",
            "x[None].mT",
            "x.unflatten(1, (2, -1)).permute(2, 0, 1).flatten(1)",
            "x.view(-1, 2, 3).movedim(-1, 0)",
            "x.view(-1, 2, 3).movedim((0, 1), (2, 0))",
            "x[:, None].expand(-1, 3, -1)",
            "x[:, :1].expand_as(y)",
            "x[:, :1, None].squeeze((1, 2))",
            "x.t().contiguous().view_as(y)",
            "torch.broadcast_tensors(x[:, :1], y[:1])",
            "x.repeat(2, 1, 3)",
            "x.tile((2,))",
            "x.repeat_interleave(2, 0)",
            "x.repeat_interleave(3)",
            "x.clone().detach()",
        ],
    ),
    "slices": (
        MOVED,
        [
            *each(":,1:4 :,-4:-1 :,::4 :,4:2 :,-100:100 -1 0,2 :1 -1:", "x[{}]"),
            "x.narrow(1, -4, 2)",
            "x.split(4, 1)",
            "x.split([1, 0, 5], 1)",
            "x.chunk(4, -1)",
            "x.unbind(1)",
            "torch.cat([x, y, x])",
            "torch.cat([x, x.new_zeros(0), y[:, :2]], -1)",
            "torch.stack([x, y], -1)",
            "x.flip(0, 1)",
            "x.roll(2, 1)",
            "x.roll((1, -8), (0, 1))",
            "x.roll(4)",
            "F.pad(x, (1, 2, 3, 0), value=1)",
            "F.pad(x, (-2, 1))",
            "x.tril()",
            "x.triu(2)",
            "x.diff()",
            "x.diff(2, 1, y[:, :1], y)",
            "x.slice_scatter(y[:, :3], 1, 2, 5)",
            "x.slice_scatter(y[:, :2], 1, 1, None, 3)",
            "x.select_scatter(y[0], 0, -1)",
        ],
    ),
    "borders": (
        (torch.float32,),
        [
            f"F.pad(x[None], {amounts}, mode='{mode}')"
            for mode in ("reflect", "replicate", "circular")
            for amounts in ((2, 3), (-1, 2))
        ],
    ),
    "gathers": (
        MOVED,
        [
            "x[:, [5, 0, -2]]",
            "x[torch.tensor([[0], [-1]]), torch.tensor([1, -1, 2])]",
            "x.view(-1, 2, 1, 3)[:, [1, 0], :, [-1, 1]]",
            "x.view(-1, 2, 3, 1)[:, [1, 0], [[2], [1]]]",
            "x.gather(1, (y > 0).long() * 5)",
            "x.gather(0, torch.zeros(2, 3, dtype=torch.int64))",
            "x.index_select(1, torch.tensor([4, 4, 1], dtype=torch.int32))",
            "x.take(torch.tensor([-1, 2]))",
            "F.embedding((y > 0).long() * 3, x.t())",
            "F.one_hot((y > 0).long() * 2, 4)",
            "x.unfold(1, 3, 2)",
            "x[0, :4].view(2, 2).diagonal()",
            "x.view(-1, 2, 3).diagonal(-1, 2, 1)",
        ],
    ),
    "factories": (
        NUMBERS,
        [
            *each("zeros_like ones_like", "torch.{}(x)"),
            "torch.full_like(x, 3, dtype=torch.bool)",
            "x.new_full((x.shape[0], 2), 2.5)",
            "x.new_ones(())",
            "torch.zeros(x.shape[0] * 2 + 1)",
            "torch.full((2,), x.shape[0])",
            "torch.arange(x.shape[0], dtype=x.dtype)",
            "torch.arange(x.shape[0], -1, -1)",
            "torch.arange(0.0, x.shape[0])",
            "torch.arange(0.5, 2, 0.4)",
            "torch.linspace(-1, 1, 5)",
            "torch.eye(3, 4, dtype=x.dtype)",
            "x + torch.tensor([1, 2, 3, 4, 5, 6])",
        ],
    ),
    "reductions": (
        NUMBERS + BOOLS,
        [
            *each("sum amax amin any all max min count_nonzero", "x.{}()"),
            *each("sum amax any all max min cumsum", "x.{}(0)"),
            *each("sum amin all max", "x.{}(-1, keepdim=True)"),
            "x[:, :2].prod(1)",
            "x[:, :2].cumprod(1)",
            "x.view(-1, 2, 3).sum((2, 0))",
            "x.sum(1, dtype=torch.float64)",
            "x[0, 0].sum(0)",
            "x.aminmax(dim=1)",
        ],
    ),
    "positions": (
        NUMBERS,
        [
            *each("argmax argmin", "x.{}()"),
            *each("argmax argmin", "x.{}(1)"),
            "x.argmax(keepdim=True)",
            "x.round().argmax(0, keepdim=True)",
            "x.masked_fill(y > 0, 0).div(x).argmin(1)",
            "torch.where(y > 0, math.nan, x).argmax(1)",
        ],
    ),
    "statistics": (
        FLOATS,
        [
            *each("mean var std logsumexp softmax log_softmax", "x.{}(1)"),
            *each("mean logsumexp softmax log_softmax", "x.{}(0)"),
            "x.mean()",
            "x.var(0, unbiased=False, keepdim=True)",
            "torch.var_mean(x, 1, correction=2)",
            "torch.std_mean(x)",
            *each("0 1 2 3 inf -inf", "torch.linalg.vector_norm(x, {}, 1)"),
            "x.norm(dim=1)",
            "x.softmax(1, dtype=torch.float64)",
            "torch.full_like(x, -inf).logsumexp(1)",
            "torch.full_like(x, -inf).softmax(1)",
        ],
    ),
    "norms": (
        FLOATS,
        [
            "F.layer_norm(x, (6,), y[0], x[0])",
            "F.layer_norm(x.view(-1, 2, 3), (2, 3), y[0].view(2, 3), eps=0.1)",
            "F.rms_norm(x, (6,), y[0], 1e-3)",
            "F.rms_norm(x * 2**-10, (6,))",
            "F.group_norm(torch.stack([x, y], 2), 2, y[0], x[0])",
            "F.batch_norm(x, y[0], x[0].abs(), y[-1], x[-1], eps=0.5)",
            "F.batch_norm(torch.stack([x, y], 2), None, None, training=True, eps=0.5)",
            "F.instance_norm(x.view(-1, 2, 3), weight=y[0, :2], eps=0.5)",
        ],
    ),
    "products": (
        (*FLOATS, torch.int64),
        [
            "x @ y.t()",
            "x.t().mm(y)",
            "x @ y[0]",
            "x[0] @ y.t()",
            "x[0].dot(y[0])",
            "torch.outer(x[0], y[:, 0])",
            "x.view(-1, 2, 3).bmm(y.view(-1, 3, 2))",
            "x.view(-1, 1, 2, 3) @ y[0].view(2, 3, 1)",
            "F.linear(x, y, y[:, 0])",
            "F.linear(x, y[0])",
            "torch.addmm(y[0], x.t(), y)",
            "torch.addmm(y[:1, :1], x.t(), y, beta=2, alpha=4)",
            "torch.addmv(y[:, 0], x, y[0])",
            "torch.baddbmm(y[:1, :2], x.view(-1, 2, 3), y.view(-1, 3, 2), beta=0)",
            *each("ij,kj->ik ij,ij->i ij,ik ij,ij ij,kl->ilkj ...j,...j->...", "torch.einsum('{}', x, y)"),
            "torch.einsum('ij->j', x)",
            "torch.tensordot(x.view(-1, 2, 3), y, ([0], [0]))",
            "torch.einsum('bii->bi', x[:, :4].view(-1, 2, 2))",
            "torch.einsum('b...d,bd->...b', x.view(-1, 1, 2, 3), y[:, :3])",
            "torch.einsum('ij,ik,k->j', x, y, y[0])",
        ],
    ),
    "sizes": (
        (torch.float32, torch.int64),
        [
            *each("+ * / < ==", "x {} x.shape[0]"),
            "x * x.shape[0] ** -0.5",
            "x / torch.sym_sqrt(x.shape[0])",
            "x * (x.shape[0] / 4)",
            "x + x.numel() // 4 + x.shape[0] % 3",
            "x + math.ceil(x.shape[0] / 4)",
            "x + torch.sym_max(x.shape[0], 3)",
            "x * y[0, 0].item()",
            "x[x.shape[0] - 1]",
        ],
    ),
    "decomposed by PyTorch": (
        (torch.float32,),
        [
            "torch.hstack([x, y])",
            "x.swapaxes(0, 1)",
            "torch.xlogy(x, y.abs())",
            "F.cosine_similarity(x, y)",
            "F.mse_loss(x, y)",
            "F.normalize(x)",
            "F.pixel_shuffle(x.view(-1, 1, 6, 1).expand(-1, 4, -1, -1), 2)",
            "torch.meshgrid(x[0], y[0], indexing='xy')",
            "x.nansum(1)",
        ],
    ),
}
