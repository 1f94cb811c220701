import argparse
import collections
import json
import os
import random
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import safetensors.torch
import torch
from checkpoint_files import Call, rezip, save, tagged, torch_npu, view_arguments, with_pickle
from support import compile_function, holder_of
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils import _pytree as pytree

import roost
from roost import load_checkpoint

both_formats = pytest.mark.parametrize("legacy", [False, True], ids=["zip", "legacy"])

CLASSIC = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64".split()  # noqa: SIM905
NEWER = "uint16 uint32 uint64 float8_e4m3fn float8_e5m2 float8_e8m0fnu float4_e2m1fn_x2".split()  # noqa: SIM905
PYTORCH_ONLY = ["complex128", "complex32", "float8_e4m3fnuz", "float8_e5m2fnuz"]


def bits(tensor):
    plain = tensor.detach().cpu().resolve_conj().resolve_neg()
    width = plain.element_size()
    raw = torch.empty(0, dtype=torch.uint8).set_(
        plain.untyped_storage(),
        plain.storage_offset() * width,
        (*plain.shape, width),
        (*(stride * width for stride in plain.stride()), 1),
    )
    return raw.tolist()


def assert_same(found, expected):
    assert (found.dtype, found.shape) == (str(expected.dtype).removeprefix("torch."), expected.shape)
    assert (found.strides, found.storage_offset) == (expected.stride(), expected.storage_offset())
    assert found.requires_grad == expected.requires_grad
    assert found.torch().dtype == expected.dtype
    assert bits(found.torch()) == bits(expected)


def random_tensor(rng, names):
    dtype = getattr(torch, rng.choice(names))
    shape = [rng.choice([0, 1, 2, 3, 4, 5, 6, 7]) for _ in range(rng.randrange(4))]
    if dtype == torch.float4_e2m1fn_x2:
        shape.append(3)
    count = int(np.prod(shape)) * dtype.itemsize
    raw = torch.randint(2 if dtype == torch.bool else 256, (count,), dtype=torch.uint8)
    return torch.empty(0, dtype=dtype).set_(raw.untyped_storage(), 0, shape)


def random_view(rng, tensor):
    view = tensor.permute(rng.sample(range(tensor.ndim), tensor.ndim))
    view = view[tuple(slice(rng.randrange(2), None, rng.randint(1, 2)) for _ in range(view.ndim))]
    return view.expand(2, *view.shape) if rng.random() < 0.2 else view


def random_structure(rng, pool, depth=3):
    if depth == 0 or rng.random() < 0.2:
        plain = [None, True, -(2**70), 2**40, -3, 0.25, "é" * rng.randrange(200), b"\x00\xff", 1j, {1, 2}]
        tensor = rng.choice(pool)
        return rng.choice([tensor, random_view(rng, tensor), random_view(rng, tensor), rng.choice(plain)])
    parts = [random_structure(rng, pool, depth - 1) for _ in range(rng.randrange(5))]
    keyed = [(rng.choice([index, f"k{index}", (index, "t")]), part) for index, part in enumerate(parts)]
    return rng.choice([parts, tuple(parts), dict(keyed), collections.OrderedDict(keyed)])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(60))
def test_agrees_with_torch_load(tmp_path, seed):
    rng, legacy = random.Random(seed), seed % 3 == 0
    # PyTorch cannot read its newer dtypes back from the legacy format.
    names = [*CLASSIC, "complex128"] if legacy else CLASSIC + NEWER + PYTORCH_ONLY
    pool = [random_tensor(rng, names) for _ in range(4)] + [torch.nn.Parameter(torch.randn(3, 2))]
    path = save(
        [random_structure(rng, pool), *pool], tmp_path / "c", legacy, pickle_protocol=rng.randint(1, 5)
    )
    if seed % 3 == 1:
        rezip(path, compression=rng.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]))
    expected, expected_tree = pytree.tree_flatten(torch.load(path, weights_only=False))
    found, found_tree = pytree.tree_flatten(load_checkpoint(path))
    assert found_tree == expected_tree
    pairs = list(zip(found, expected, strict=True))
    tensors = [(ours, theirs) for ours, theirs in pairs if isinstance(theirs, torch.Tensor)]
    for ours, theirs in pairs:
        if isinstance(theirs, torch.Tensor):
            assert_same(ours, theirs)
        else:
            assert (type(ours), ours) == (type(theirs), theirs)
    for a, a_theirs in tensors:
        for b, b_theirs in tensors:
            if a_theirs.numel() and b_theirs.numel():
                shared = a_theirs.untyped_storage().data_ptr() == b_theirs.untyped_storage().data_ptr()
                assert a.shares_storage(b) == shared


@pytest.mark.parametrize("seed", range(20))
def test_agrees_with_safetensors(tmp_path, seed):
    rng = random.Random(seed)
    tensors = {f"é.{index}": random_tensor(rng, CLASSIC + NEWER) for index in range(rng.randrange(8))}
    safetensors.torch.save_file(tensors, tmp_path / "c", metadata={"note": "x" * seed})
    found, expected = load_checkpoint(tmp_path / "c"), safetensors.torch.load_file(tmp_path / "c")
    assert found.keys() == expected.keys()
    for name, tensor in expected.items():
        assert (found[name].torch().dtype, found[name].shape) == (tensor.dtype, tensor.shape)
        assert bits(found[name].torch()) == bits(tensor)


@pytest.fixture
def mixed(tmp_path, legacy):
    base, tied, gpu, npu = (torch.arange(12.0).reshape(3, 4) + 100 * index for index in range(4))
    tensors = {"view": base[1:, 1::2].T, "a": tied, "b": tied.view(3, 4), "gpu": gpu.half(), "npu": npu}
    tensors["trained"] = torch.ones(2, requires_grad=True)
    with torch_npu() as (rebuild, _), tagged((tensors["gpu"], "cuda:4")):
        save(tensors | {"npu": Call(rebuild, *view_arguments(npu), 29)}, tmp_path / "c", legacy)
    return tmp_path / "c", tensors


@both_formats
def test_fake_load_has_the_layouts_the_sharing_and_the_devices(mixed):
    path, tensors = mixed
    fake = load_checkpoint(path, fake=True)
    assert {name: str(t.device) for name, t in fake.items() if t.device.kind != "cpu"} == {
        "gpu": "cuda:4",
        "npu": "npu",
    }
    assert {str(t.device) for t in load_checkpoint(path, "cpu", fake=True).values()} == {"cpu"}
    for name, tensor in tensors.items():
        meta = fake[name].torch()
        assert fake[name].is_fake and meta.is_meta
        assert (meta.shape, meta.stride(), meta.storage_offset()) == (
            tensor.shape,
            tensor.stride(),
            tensor.storage_offset(),
        )
        assert (meta.dtype, meta.requires_grad) == (tensor.dtype, tensor.requires_grad)
    assert fake["a"].shares_storage(fake["b"]) and not fake["a"].shares_storage(fake["view"])
    assert fake["a"].torch().untyped_storage()._cdata == fake["b"].torch().untyped_storage()._cdata
    with pytest.raises(roost.WeightError, match="fake"):
        fake["a"].numpy()


@both_formats
def test_real_load_has_the_values(mixed):
    path, tensors = mixed
    real = load_checkpoint(path)
    for name, tensor in tensors.items():
        assert_same(real[name], tensor)
        assert np.from_dlpack(real[name]).tolist() == np.asarray(real[name]).tolist() == tensor.tolist()
    assert [str(real[name].saved_device) for name in ("gpu", "npu")] == ["cuda:4", "npu"]
    assert real["npu"].device == roost.Device("cpu")
    real["a"].torch().zero_()
    assert not real["b"].numpy().any()


@both_formats
def test_a_load_inside_fake_tensor_mode_is_fake(mixed):
    with FakeTensorMode() as mode:
        fake = load_checkpoint(mixed[0])
        assert (fake["view"].torch() @ fake["view"].torch()).shape == (2, 2)
    gpu = fake["gpu"].torch()
    assert isinstance(gpu, FakeTensor) and gpu.fake_mode is mode and gpu.device == torch.device("cuda:4")
    assert fake["trained"].torch().requires_grad and fake["npu"].torch().is_meta


@pytest.mark.parametrize("legacy", [False])
@pytest.mark.parametrize(
    ("map_location", "gpu", "npu"),
    [
        (torch.device("cuda:1"), "cuda:1", "cuda:1"),
        ({"cuda:4": "cuda:0"}, "cuda:0", "npu"),
        ({"cuda": "cpu", "npu": "npu:3"}, "cpu", "npu:3"),
        (lambda saved: "cpu" if saved.kind == "npu" else None, "cuda:4", "cpu"),
        (lambda storage, location: storage, "cpu", "cpu"),
        (lambda storage, location: storage.cuda(2) if location == "npu" else None, "cuda:4", "cuda:2"),
    ],
)
def test_map_location(mixed, map_location, gpu, npu):
    fake = load_checkpoint(mixed[0], map_location, fake=True)
    assert (str(fake["gpu"].device), str(fake["npu"].device)) == (gpu, npu)


@pytest.mark.opencl
@pytest.mark.parametrize("legacy", [False])
def test_tensors_go_to_a_device_that_is_here_and_serve_as_inputs(mixed, device):
    path, tensors = mixed
    loaded = load_checkpoint(path, device)
    assert loaded["view"].device.kind == roost.Device(device).kind
    for tensor in (loaded["view"].torch(), torch.from_dlpack(loaded["view"])):
        assert tensor.device.type == torch.device(holder_of(device)).type
        assert tensor.tolist() == tensors["view"].tolist()
    engine = compile_function(lambda x: x + 1, loaded["view"], device=device)
    assert engine(loaded["view"]).tolist() == (tensors["view"] + 1).tolist()
    with pytest.raises(roost.InputError, match="fake"):
        engine(load_checkpoint(path, fake=True)["view"])
    with pytest.raises(roost.DeviceError, match="cuda:77"):
        load_checkpoint(path, "cuda:77")


@both_formats
def test_each_device_s_convention(tmp_path, legacy):
    values = torch.arange(6.0).reshape(2, 3)
    tags = ["npu:1", "npu:2", "mps:0", "xpu:1", "acme:3"]
    old, described, mps, xpu, unknown = copies = [values.clone() for _ in tags]
    keys = dict.fromkeys(["base_sizes_/2/3/", "origin_format_/NCHW", "npu_format_/FRACTAL_NZ"], True)
    utils = torch._utils
    with torch_npu() as (rebuild, formats), tagged(*zip(copies, tags, strict=True)):
        cases = [
            (old, "npu:1", "ND"),
            (Call(utils._rebuild_tensor_v2, *view_arguments(described), keys), "npu:2", "FRACTAL_NZ"),
            (Call(rebuild, *view_arguments(values), True), "npu", "ND"),
            (Call(rebuild, *view_arguments(values), 3), "npu", "NC1HWC0"),
            (Call(rebuild, *view_arguments(values), formats.FRACTAL_NZ), "npu", "FRACTAL_NZ"),
            (mps, "mps:0", None),
            (xpu, "xpu:1", None),
            (unknown, "privateuseone:3", None),
            (
                Call(utils._rebuild_device_tensor_from_cpu_tensor, values, values.dtype, "xla:0", False),
                "xla:0",
                None,
            ),
            (
                Call(
                    utils._rebuild_device_tensor_from_numpy,
                    np.asfortranarray(values.numpy()),
                    torch.bfloat16,
                    "xla:1",
                    False,
                ),
                "xla:1",
                None,
            ),
        ]
        save([value for value, _, _ in cases], tmp_path / "c", legacy)
        save(Call(rebuild, view_arguments(values)[0], 0, (2, 3), (1, 0), False, {}, True), tmp_path / "view")
    for tensor, (_, saved_on, npu_format) in zip(load_checkpoint(tmp_path / "c"), cases, strict=True):
        assert (str(tensor.saved_device), str(tensor.device), tensor.npu_format) == (
            saved_on,
            "cpu",
            npu_format,
        )
        assert tensor.torch().tolist() == values.tolist()
    with pytest.raises(roost.FormatError, match="before April 2023"):
        load_checkpoint(tmp_path / "view")


@pytest.mark.parametrize("dtype", ["float32", "int16", "uint32", "complex128"])
def test_big_endian(tmp_path, dtype):
    values = np.arange(1, 7).astype(dtype) * (1 + 2j if dtype == "complex128" else 1)

    def swap(name, data):
        return name, b"big" if name.endswith(
            "byteorder"
        ) else values.byteswap().tobytes() if "/data/" in name else data

    path = rezip(save(torch.from_numpy(values), tmp_path / "c"), swap)
    assert load_checkpoint(path).numpy().tolist() == values.tolist()


def test_lazy_signs_meta_tensors_and_subclasses(tmp_path):
    numbers = torch.tensor([1 + 2j, 3 - 4j])
    tensors = [numbers.conj(), numbers, torch._neg_view(torch.tensor([256, -7])), torch.ones(2).bfloat16()]
    tensors[-1].note = "has attributes"
    *found, meta = load_checkpoint(save([*tensors, torch.empty(2, 3, device="meta").T], tmp_path / "c"))
    assert [t.torch().tolist() for t in found] == [t.tolist() for t in tensors]
    assert [torch.from_dlpack(t).tolist() for t in found] == [t.tolist() for t in tensors]
    assert found[-1].numpy().dtype.name == "bfloat16"
    assert (meta.is_fake, str(meta.device), meta.strides) == (True, "meta", (1, 3))


@both_formats
@pytest.mark.parametrize("protocol", [2, 5])
def test_a_training_checkpoint_opens_and_nothing_in_it_runs(tmp_path, legacy, protocol):
    model = torch.nn.Linear(2, 2)
    config = argparse.Namespace(rate=0.5, device=torch.device("cuda:3"), shape=torch.Size([2]))
    config.itself = config
    saved = {
        "model": model.state_dict(),
        "module": model,
        "optimizer": torch.optim.Adam(model.parameters()).state_dict(),
        "best": np.float32(0.75),
        "history": np.arange(6).reshape(2, 3).T,
        "config": config,
        "sparse": torch.eye(2).to_sparse(),
        "call": Call(os.mkdir, str(tmp_path / "ran")),
    }
    found = load_checkpoint(save(saved, tmp_path / "c", legacy, pickle_protocol=protocol))
    assert not (tmp_path / "ran").exists()
    assert (found["call"].type_name, found["call"].args) == ("posix.mkdir", saved["call"].args)
    assert found["model"]._metadata == saved["model"]._metadata
    assert found["optimizer"] == saved["optimizer"]
    assert (type(found["best"]), found["best"]) == (np.float32, 0.75)
    assert found["history"].tolist() == saved["history"].tolist()
    assert found["config"].itself is found["config"]
    assert (found["config"].rate, str(found["config"].device), found["config"].shape) == (0.5, "cuda:3", (2,))
    assert isinstance(found["sparse"], roost.Placeholder)
    assert_same(found["module"]._parameters["weight"], model.weight)


@pytest.mark.parametrize(("stem", "ending"), [("model", ".safetensors"), ("pytorch_model", ".bin")])
def test_shards(tmp_path, stem, ending):
    write = safetensors.torch.save_file if stem == "model" else torch.save
    shards = {f"w{i}": f"{stem}-0000{i}-of-00002{ending}" for i in (1, 2)}
    for value, (name, shard) in enumerate(shards.items()):
        write({name: torch.full((2,), value)}, tmp_path / shard)
    index = tmp_path / f"{stem}{ending}.index.json"

    def values(path):
        return {name: tensor.numpy().tolist() for name, tensor in load_checkpoint(path).items()}

    assert values(tmp_path) == {"w1": [0, 0], "w2": [1, 1]}
    index.write_text(json.dumps({"weight_map": shards}), encoding="utf-8-sig")
    assert values(tmp_path) == values(index) == {"w1": [0, 0], "w2": [1, 1]}
    for wrong, message in [
        ("../outside", "outside its folder"),
        (shards["w1"], "lacks the tensor 'w2'"),
        ("gone", "gone"),
    ]:
        index.write_text(json.dumps({"weight_map": shards | {"w2": wrong}}))
        with pytest.raises(roost.FormatError, match=message):
            load_checkpoint(tmp_path)
    index.unlink()
    (tmp_path / shards["w2"]).unlink()
    with pytest.raises(roost.FormatError, match="should have 2 shards"):
        load_checkpoint(tmp_path)


def test_more_than_four_gibibytes(tmp_path):
    """The large tensor is a hole in the file, and is read only if ROOST_READ_LARGE is set."""
    sizes = {"before": 64, "large": 2**32 + 64, "after": 64}
    with torch.serialization.skip_data():
        path = save(
            {name: torch.empty(size, dtype=torch.uint8) for name, size in sizes.items()}, tmp_path / "c"
        )
    with FakeTensorMode():
        offsets = {name: t.untyped_storage()._checkpoint_offset for name, t in torch.load(path).items()}
    with path.open("r+b") as file:
        for mark, (name, size) in enumerate(sizes.items(), 1):
            for position in (0, size - 1):
                file.seek(offsets[name] + position)
                file.write(bytes([mark]))
    found = load_checkpoint(path)
    for mark, (name, size) in enumerate(sizes.items(), 1):
        assert found[name].shape == (size,)
        if name != "large" or "ROOST_READ_LARGE" in os.environ:
            values = found[name].numpy()
            assert (values[0], values[-1], np.count_nonzero(values)) == (mark, mark, 2)


WRITERS = {
    "zip": save,
    "legacy": lambda value, path: save(value, path, legacy=True),
    "safetensors": safetensors.torch.save_file,
}
each_writer = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


@each_writer
def test_a_tensor_whose_file_has_changed_is_refused(tmp_path, write):
    write({"read": torch.zeros(4), "lazy": torch.zeros(4)}, tmp_path / "c")
    found = load_checkpoint(tmp_path / "c")
    values = found["read"].numpy()
    write({"read": torch.ones(4), "lazy": torch.ones(4)}, tmp_path / "c")
    assert not values.any()
    with pytest.raises(roost.FormatError, match="has changed"):
        found["lazy"].numpy()


@each_writer
def test_truncation_is_named_and_no_damage_escapes_as_another_error(tmp_path, write):
    path, rng = tmp_path / "c", random.Random(0)
    write({"w": torch.ones(2, 3), "n": torch.arange(3)}, path)
    whole = path.read_bytes()

    def read_all(data):
        path.write_bytes(data)
        os.utime(path, (0, 0))
        leaves = pytree.tree_leaves(load_checkpoint(path))
        return [leaf.numpy() for leaf in leaves if isinstance(leaf, roost.Tensor)]

    for length in range(0, len(whole), 3):
        with pytest.raises(roost.FormatError, match="truncated"):
            read_all(whole[:length])
    refused = 0
    for position in range(0, len(whole), 2):
        try:
            read_all(whole[:position] + bytes([rng.randrange(256)]) + whole[position + 1 :])
        except roost.FormatError:
            refused += 1
    assert refused > len(whole) // 8


def test_a_changed_bit_in_a_tensor_is_found_only_when_it_is_read(tmp_path):
    path = save([torch.ones(3), torch.ones(1_300_000)], tmp_path / "c")
    assert load_checkpoint(path)[1].numpy().all()
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    small, large = load_checkpoint(path)
    assert small.numpy().all()
    with pytest.raises(roost.FormatError, match=r"corrupt.*checksum"):
        large.numpy()


@pytest.mark.parametrize(
    ("pickle", "message"),
    [
        (b"\x80\x06N.", "newer"),
        (b"\x80\x04\x8e" + (2**60).to_bytes(8, "little"), "corrupt"),
        (b"\x80\x02)" + b"\x85" * 100_000 + b".", "nested more than"),
        (b"\x80\x02})" + b"2\x86" * 100 + b"Ns.", "cannot be a key"),
    ],
    ids=["protocol", "length", "depth", "key"],
)
def test_a_pickle_past_the_limits_is_refused(tmp_path, pickle, message):
    with pytest.raises(roost.FormatError, match=message):
        load_checkpoint(with_pickle(tmp_path / "c", pickle))


def test_other_faults_are_named(tmp_path):
    storage = view_arguments(torch.ones(4))[0]
    save(Call(torch._utils._rebuild_tensor, storage, 1, (4,), (1,)), tmp_path / "outside")
    rezip(
        save(1, tmp_path / "newer"), lambda name, data: (name, b"99" if name.endswith("/version") else data)
    )
    (tmp_path / "pointer").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
    (tmp_path / "page").write_text("<!DOCTYPE html><html></html>")
    (tmp_path / "folder").mkdir()
    messages = {
        "outside": "does not fit its storage",
        "newer": "is newer",
        "pointer": "Git LFS",
        "page": "web page",
        "folder": "has no checkpoint",
        "absent": "No such file",
    }
    for name, message in messages.items():
        with pytest.raises(roost.FormatError, match=message):
            load_checkpoint(tmp_path / name)


def test_loading_needs_no_pytorch(tmp_path):
    code = (
        "import sys, roost; print(roost.load_checkpoint(sys.argv[1]).numpy().sum(), 'torch' in sys.modules)"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", code, save(torch.ones(3), tmp_path / "c")], text=True
    )
    assert printed.split() == ["3.0", "False"]
