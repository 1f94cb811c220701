import copy

import pytest
import torch
import transformers
from models import DTYPES, assert_accurate, batch_for, build
from support import assert_matches, on

import roost

SMALL_MODELS = ["bert", "gpt2", "llama"]
with_and_without_padding = pytest.mark.parametrize("padded", [False, True], ids=["unpadded", "padded"])


def ranges(names, most_rows, best_length, most_length):
    tokens = roost.Input(
        min_shape=(1, 1),
        opt_shape=(2, best_length),
        max_shape=(most_rows, most_length),
        dtype=torch.int64,
        dims=("batch", "seq"),
    )
    return dict.fromkeys(names, tokens)


@with_and_without_padding
@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize("architecture", SMALL_MODELS)
def test_dynamic_shapes(architecture, attention, padded, device):
    model = build(architecture, attn_implementation=attention)
    inputs = ranges(batch_for(model, 1, 1, padded), 5, 16, 64)
    engine = roost.compile(copy.deepcopy(model).to(device), kwarg_inputs=inputs)
    for rows, length in [(1, 1), (3, 1), (1, 2), (2, 16), (5, 37), (1, 64)]:
        assert_accurate(engine, model, batch_for(model, rows, length, padded), "fp32", device)


@with_and_without_padding
@pytest.mark.parametrize("precision", ["fp32", "tf32", "fp16", "bf16"])
@pytest.mark.parametrize("architecture", SMALL_MODELS)
def test_precision(architecture, precision, padded, device):
    model = build(architecture)
    engine = roost.compile(
        model, kwarg_inputs=batch_for(model, 3, 24, padded), device=device, precision=precision
    )
    assert (
        assert_accurate(engine, model, batch_for(model, 3, 24, padded), precision, device).dtype
        == torch.float32
    )


@pytest.mark.parametrize(("precision", "attention"), [("fp16", "sdpa"), ("bf16", "sdpa"), ("fp16", "eager")])
@pytest.mark.parametrize("architecture", SMALL_MODELS)
def test_narrow_model(architecture, precision, attention, device):
    model = build(architecture, attn_implementation=attention)
    narrow = copy.deepcopy(model).to(device, DTYPES[precision])
    engine = roost.compile(narrow, kwarg_inputs=on(device, batch_for(model, 3, 24, True)))
    assert (
        assert_accurate(engine, model, batch_for(model, 3, 24, True), precision, device).dtype
        == DTYPES[precision]
    )


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_left_padding(attention, device):
    model = build("gpt2", attn_implementation=attention)
    batch = batch_for(model, 4, 12, True)
    batch["attention_mask"] = batch["attention_mask"].flip(1)
    assert_accurate(roost.compile(model, kwarg_inputs=batch, device=device), model, batch, "fp32", device)


@pytest.mark.only_on("cuda")
@pytest.mark.parametrize("architecture", SMALL_MODELS)
def test_a_half_model_traced_on_the_gpu_takes_any_length(architecture, device):
    model = build(architecture)
    inputs = ranges(["input_ids", "attention_mask"], 4, 64, 64)
    engine = roost.compile(copy.deepcopy(model).to(device, torch.float16), kwarg_inputs=inputs)
    for rows, length in [(4, 1), (1, 13), (3, 64)]:
        assert_accurate(engine, model, batch_for(model, rows, length, True), "fp16", device)


@pytest.mark.only_on("cuda")
def test_examples_on_the_gpu_take_a_host_model_there(device):
    model = build("bert")
    batch = batch_for(model, 2, 8, True)
    engine = roost.compile(model, kwarg_inputs=on(device, batch))
    assert [segment.backend for segment in engine.report.segments] == ["cuda"]
    assert_accurate(engine, model, batch, "fp32", device)


def test_a_model_in_training_mode_is_compiled_as_in_eval(device):
    model = build("bert").train()
    batch = batch_for(model, 2, 8, False)
    engine = roost.compile(model, (batch["input_ids"],), device=device)
    assert all(module.training for module in model.modules())
    assert_accurate(engine, model.eval(), batch, "fp32", device)


def test_output_class_is_rebuilt_without_the_cache(device):
    model = build("gpt2")
    ids = batch_for(model, 2, 8, False)["input_ids"]
    engine = roost.compile(model, (ids,), {"output_hidden_states": True}, device=device)
    found = engine(ids, output_hidden_states=True)
    expected = model(ids, output_hidden_states=True, use_cache=False)
    assert_matches(found, expected)
    assert found.past_key_values is None
    assert found[0] is found["logits"] is found.logits
    assert list(engine.outputs) == ["logits", "hidden_states_0", "hidden_states_1", "hidden_states_2"]
    assert "transformer.wte.weight" in engine.weights
    assert "lm_head.weight" not in engine.weights
    as_tuple = roost.compile(model, (ids,), {"return_dict": False}, device=device)
    assert_matches(as_tuple(ids, return_dict=False), (expected.logits,))


@pytest.mark.parametrize("architecture", ["bert", "gpt2"])
def test_a_range_beyond_the_position_table_is_refused(architecture):
    with pytest.raises(roost.InputError, match="beyond what the model allows where seq is 65 to 100"):
        roost.compile(build(architecture), kwarg_inputs=ranges(["input_ids"], 2, 16, 100))


@pytest.mark.parametrize(
    ("arch", "precision"), [("sm_80", "fp32"), ("sm_80", "bf16"), ("sm_90", "tf32"), ("sm_90", "fp16")]
)
@pytest.mark.parametrize("architecture", SMALL_MODELS)
def test_kernels_compile_for_an_absent_gpu(architecture, arch, precision):
    model = build(architecture)
    batch = batch_for(model, 2, 16, True)
    inputs = ranges(batch, 4, 16, 64) if precision == "fp16" else batch
    engine = roost.compile(model, kwarg_inputs=inputs, arch=arch, precision=precision)
    assert [segment.backend for segment in engine.report.segments] == ["cuda"]
    assert engine.report.kernel_count > 0
    with pytest.raises(roost.DeviceError, match=arch):
        engine(**batch)


@pytest.mark.only_on("cuda")
@pytest.mark.parametrize("precision", ["fp32", "tf32", "fp16", "bf16"])
@pytest.mark.parametrize("architecture", ["bert-base", "gpt2-base"])
def test_full_size(architecture, precision, device):
    model = build(architecture)
    unpadded = batch_for(model, 1, 128, False)
    fixed = roost.compile(model, kwarg_inputs=unpadded, device=device, precision=precision)
    assert_accurate(fixed, model, unpadded, precision, device)
    inputs = ranges(["input_ids", "attention_mask"], 8, 128, 512)
    ranged = roost.compile(model, kwarg_inputs=inputs, device=device, precision=precision)
    for rows, length in [(1, 1), (4, 128), (2, 333)]:
        assert_accurate(ranged, model, batch_for(model, rows, length, True), precision, device)


@pytest.mark.real_weights
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("google-bert/bert-base-uncased", transformers.AutoModelForMaskedLM),
        ("openai-community/gpt2", transformers.AutoModelForCausalLM),
    ],
    ids=["bert", "gpt2"],
)
def test_real_weights(name, kind, device):
    model, tokenizer = kind.from_pretrained(name), transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    texts = [
        "Birds roost in trees.",
        "A compiler turns a trained model into a program for one device.",
        "Yes",
    ]
    batch = dict(tokenizer(texts, padding=True, return_tensors="pt"))
    assert_accurate(roost.compile(model, kwarg_inputs=batch, device=device), model, batch, "fp32", device)
