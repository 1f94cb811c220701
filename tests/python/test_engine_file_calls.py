"""A loaded engine is called as the model was and returns what it did, without trusting the file's names."""

import collections
import copy
import dataclasses
import enum
import io
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import assert_matches, compile_function
from torch.utils import _pytree as pytree
from transformers.modeling_outputs import BaseModelOutput

import roost

Pair = collections.namedtuple("Pair", "left right")


class Mode(enum.Enum):
    FAST = 1
    SLOW = 2


@dataclasses.dataclass
class Plain:
    value: torch.Tensor
    note: str | None = None


@dataclasses.dataclass
class Registered:
    value: torch.Tensor


pytree.register_dataclass(Registered)


class Everything(torch.nn.Module):
    """What engine_files/1-python.roost was saved from, so it must stay as it is."""

    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.tensor([1.0, 2.0]))
        self.tied = self.scale
        self.register_buffer("offset", torch.tensor([0.5, 0.25]), persistent=False)

    def forward(self, x, /, nested, mode, factor=1.5, *, dtype=torch.float64, hook=print):
        y = (x * self.scale + self.offset + nested["pair"].left + nested["list"][0].value) * factor
        return {
            "hf": BaseModelOutput(last_hidden_state=y),
            "pair": Pair(y.sin(), [y.to(dtype), x.shape[0]]),
            "ordered": collections.OrderedDict(top=y.max(0)),
            3: (Registered(y + 1), x.shape),
            "constants": (None, True, 7, -0.5, "é", b"\xff", slice(1, None), mode, np.float32(2), dtype),
        }


def arguments(x):
    return x, {"pair": Pair(torch.ones(2), "fixed"), "list": [Registered(torch.full((2,), 2.0))]}, Mode.FAST


def compile_everything():
    rows = roost.Input(min_shape=(2, 2), max_shape=(6, 2), dtype=torch.float32)
    return roost.compile(Everything(), arguments(rows), fallback_ops=["aten.sin"])


def reloaded(engine, **options):
    stream = io.BytesIO()
    engine.save(stream)
    return roost.load(io.BytesIO(stream.getvalue()), **options)


@pytest.mark.parametrize("source", ["new", "kept"])
def test_every_kind_of_argument_and_result(source):
    kept = Path(__file__).parent.parent / "engine_files" / "1-python.roost"
    engine = reloaded(compile_everything() if source == "new" else roost.load(kept))
    x, nested, mode = arguments(torch.randn(3, 2))
    found, expected = engine(x, mode=mode, nested=nested, factor=1.5), Everything()(x, nested, mode)
    assert pytree.tree_structure(found) == pytree.tree_structure(expected)
    assert list(map(repr, found.pop("constants"))) == list(map(repr, expected.pop("constants")))
    assert_matches(pytree.tree_leaves(found), pytree.tree_leaves(expected))
    for complaint, wrong in {
        "compiled with <Mode.FAST": {"mode": Mode.SLOW},
        "compiled with 1.5": {"factor": 2.0},
        "compiled with a builtins": {"hook": repr},
        "expected the keys": {"nested": {"pair": nested["pair"]}},
        "expected a list": {"nested": nested | {"list": tuple(nested["list"])}},
        "Registered, found a Tensor": {"nested": nested | {"list": [x]}},
    }.items():
        with pytest.raises(roost.InputError, match=complaint):
            engine(x, **{"nested": nested, "mode": mode} | wrong)


def test_a_dataclass_is_made_only_if_the_caller_vouches_for_it():
    x = torch.ones(1)
    engine = compile_function(lambda x: Plain(x + 1), x)
    loaded = reloaded(engine)
    record = loaded(x)
    assert not isinstance(record, Plain)
    assert (record.value, record["value"], record[0], record.note) == (2, 2, 2, None)
    for trusting in (
        reloaded(loaded, classes=[Plain]),
        copy.deepcopy(engine),
        pickle.loads(pickle.dumps(engine)),
    ):
        assert copy.deepcopy(trusting)(x) == Plain(x + 1)


def test_loading_imports_nothing_that_the_file_names(tmp_path, monkeypatch):
    source = "import collections, dataclasses, enum\nPoint = collections.namedtuple('Point', 'x')\n"
    source += "Side = enum.Enum('Side', 'LEFT')\n@dataclasses.dataclass\nclass Box:\n    x: object\n"
    (tmp_path / "unvetted.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    import unvetted

    side = unvetted.Side.LEFT
    engine = compile_function(lambda x, _: (unvetted.Point(x + 1), unvetted.Box(x + 2)), torch.ones(1), side)
    del sys.modules["unvetted"]
    point, box = reloaded(engine)(torch.ones(1), side)
    assert "unvetted" not in sys.modules
    assert (point.x, box.x) == (2, 3)
