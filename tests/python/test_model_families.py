"""Text, image and speech models of many kinds compile whole and match PyTorch."""

import copy
import os

import pytest
import torch
import transformers
from support import holder_of, on, relative_error
from torch import nn
from torchvision.models import resnet, segmentation, swin_transformer
from torchvision.models._utils import IntermediateLayerGetter

import roost

ENCODER = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 2, "num_hidden_layers": 1}
WORDS = {"vocab_size": 200}
BOTH_HALVES = {"d_model": 64} | {
    f"{half}_{size}": value
    for half in ("encoder", "decoder")
    for size, value in {"layers": 1, "attention_heads": 2, "ffn_dim": 96}.items()
}
BACKBONE = transformers.ResNetConfig(
    embedding_size=16, hidden_sizes=[32, 64], depths=[1, 1], out_features=["stage2"]
)


def text(config):
    mask = (torch.arange(12) < torch.tensor([[12], [7]])).long()
    return {"input_ids": torch.randint(3, 200, (2, 12)), "attention_mask": mask}


def text_pair(config):
    return text(config) | {"decoder_input_ids": torch.randint(3, 200, (2, 5))}


def image(config):
    side = 224 if config.model_type == "vit" else 84
    return {"pixel_values": torch.randn(1, 3, side, side)}


def spectrogram(config):
    features = torch.randn(1, config.num_mel_bins, 2 * config.max_source_positions)
    return {"input_features": features, "decoder_input_ids": torch.randint(3, 200, (1, 5))}


def waveform(config):
    return {"input_values": torch.randn(1, 4000)}


# The class, a published checkpoint, a small configuration, and the inputs.
FAMILIES = {
    "roberta": ("RobertaModel", "FacebookAI/roberta-base", ENCODER | WORDS, text),
    "distilbert": (
        "DistilBertModel",
        "distilbert/distilbert-base-uncased",
        {"dim": 64, "hidden_dim": 96, "n_heads": 2, "n_layers": 1} | WORDS,
        text,
    ),
    "mpnet": ("MPNetModel", "sentence-transformers/all-mpnet-base-v2", ENCODER | WORDS, text),
    "t5": (
        "T5ForConditionalGeneration",
        "google-t5/t5-small",
        {"d_model": 64, "d_ff": 96, "d_kv": 32, "num_heads": 2, "num_layers": 1} | WORDS,
        text_pair,
    ),
    "bart": ("BartModel", "facebook/bart-large-mnli", BOTH_HALVES | WORDS, text_pair),
    "llama": ("LlamaForCausalLM", "HuggingFaceTB/SmolLM2-135M-Instruct", None, text),
    "resnet": ("ResNetForImageClassification", "microsoft/resnet-50", None, image),
    "vit": ("ViTForImageClassification", "google/vit-base-patch16-224", None, image),
    "dinov2": ("Dinov2Model", "facebook/dinov2-small", ENCODER | {"image_size": 56, "patch_size": 14}, image),
    "detr": (
        "DetrForObjectDetection",
        "facebook/detr-resnet-50",
        BOTH_HALVES | {"backbone_config": BACKBONE, "num_queries": 10},
        image,
    ),
    "whisper": (
        "WhisperForConditionalGeneration",
        "openai/whisper-tiny",
        BOTH_HALVES | WORDS | {"max_source_positions": 30, "pad_token_id": 0},
        spectrogram,
    ),
    "wav2vec2": (
        "Wav2Vec2ForCTC",
        "facebook/wav2vec2-base-960h",
        ENCODER | {"conv_dim": [32] * 7, "num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 4},
        waveform,
    ),
}


def randomised(model):
    """Zeros and ones would hide a mistake in folding them."""
    for tensor in model.state_dict().values():
        if tensor.dim() == 1 and tensor.is_floating_point():
            tensor.add_(0.1 * torch.rand_like(tensor))
    return model.eval()


def first_output(output):
    return output if isinstance(output, torch.Tensor) else next(iter(output.values()))


def assert_accurate(model, inputs, device, precision):
    expected = first_output(model(**inputs))
    limit = 1e-4
    if precision == "fp16":
        narrowed = {name: x.half() if x.is_floating_point() else x for name, x in on(device, inputs).items()}
        half = copy.deepcopy(model).to(holder_of(device), torch.float16)
        limit = 2 * relative_error(first_output(half(**narrowed)), expected)
    engine = roost.compile(
        model, kwarg_inputs=inputs, device=device, precision=precision, require_full_compilation=True
    )
    assert relative_error(first_output(engine(**on(device, inputs))), expected) <= limit


def usual_precision(device):
    return "fp16" if device == "cuda" else "fp32"


@pytest.mark.parametrize("name", [name for name, family in FAMILIES.items() if family[2]])
def test_small_configuration(name, device):
    class_name, _, sizes, make_inputs = FAMILIES[name]
    kind = getattr(transformers, class_name)
    model = randomised(kind(kind.config_class(**sizes)))
    assert_accurate(model, make_inputs(model.config), device, usual_precision(device))


def small_swin():
    return swin_transformer.SwinTransformer([4, 4], 32, [2, 2], [1, 2], [4, 4], num_classes=10)


def small_deeplab():
    network = resnet.ResNet(
        resnet.Bottleneck, [1, 1, 1, 1], width_per_group=16, replace_stride_with_dilation=[True] * 3
    )
    backbone = IntermediateLayerGetter(network, {"layer2": "out"})
    return segmentation.DeepLabV3(
        backbone, nn.Sequential(segmentation.deeplabv3.ASPP(512, [2, 6], 32), nn.Conv2d(32, 5, 1))
    )


@pytest.mark.parametrize("build", [small_swin, small_deeplab])
def test_torchvision(build, device):
    assert_accurate(randomised(build()), {"x": torch.randn(2, 3, 40, 56)}, device, usual_precision(device))


@pytest.mark.real_weights
@pytest.mark.skipif("ROOST_ALL_MODELS" not in os.environ, reason="downloads 5 GB; set ROOST_ALL_MODELS")
@pytest.mark.parametrize("name", FAMILIES)
def test_published_weights(name, device):
    if name == "detr":
        pytest.importorskip("timm", reason="the published backbone needs it")
    class_name, checkpoint, _, make_inputs = FAMILIES[name]
    model = getattr(transformers, class_name).from_pretrained(checkpoint, dtype=torch.float32)
    assert_accurate(model, make_inputs(model.config), device, usual_precision(device))


@pytest.mark.real_weights
@pytest.mark.parametrize("checkpoint", ["google/flan-t5-small"])
def test_t5_does_not_overflow_in_fp16(checkpoint, device):
    model = transformers.T5ForConditionalGeneration.from_pretrained(checkpoint)
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    inputs = dict(tokenizer(["translate English to German: The house is wonderful."], return_tensors="pt"))
    inputs["decoder_input_ids"] = torch.tensor([[0, 644, 4598, 229]])
    expected = model(**inputs).logits
    found = roost.compile(model, kwarg_inputs=inputs, device=device, precision="fp16")(
        **on(device, inputs)
    ).logits
    assert relative_error(found, expected) < 1e-2
    assert torch.equal(found.argmax(-1).cpu(), expected.argmax(-1))
