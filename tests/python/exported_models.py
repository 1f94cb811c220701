"""Tiny models of the kinds that people export to ONNX, each with the calls to try."""

import dataclasses
import io
import warnings

import onnx
import torch
import torchvision
import transformers
from torch import nn
from torch.nn import functional


@dataclasses.dataclass
class Case:
    model: nn.Module
    # The first is the example to export with.
    calls: list
    # For each input, the names of its dynamic axes.
    axes: dict

    def export(self, dynamo):
        names = list(self.axes)
        if dynamo:
            shapes = [dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in self.axes.values()]
            return torch.onnx.export(
                self.model.eval(), self.calls[0], input_names=names, dynamic_shapes=shapes, verbose=False
            ).model_proto
        file = io.BytesIO()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                self.model.eval(),
                self.calls[0],
                file,
                input_names=names,
                dynamic_axes=self.axes,
                dynamo=False,
            )
        return onnx.load_from_string(file.getvalue())

    def feeds(self):
        return [{name: x.numpy() for name, x in zip(self.axes, call, strict=True)} for call in self.calls]


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        config = transformers.LlamaConfig(
            vocab_size=50,
            hidden_size=32,
            intermediate_size=48,
            num_hidden_layers=1,
            num_attention_heads=4,
            num_key_value_heads=2,
        )
        self.model = transformers.LlamaForCausalLM(config)

    def forward(self, ids, mask, positions, keys, values):
        cache = transformers.DynamicCache()
        cache.update(keys, values, 0)
        logits = self.model(ids, mask, positions, cache).logits
        return logits, cache.layers[0].keys, cache.layers[0].values


def decoder():
    def call(batch, past, new):
        mask = torch.ones(batch, past + new, dtype=torch.int64)
        positions = torch.arange(past, past + new).repeat(batch, 1)
        return (torch.randint(50, (batch, new)), mask, positions, *torch.randn(2, batch, 2, past, 8))

    tokens, cache = {0: "batch", 1: "new"}, {0: "batch", 2: "past"}
    axes = {
        "ids": tokens,
        "mask": {0: "batch", 1: "total"},
        "positions": tokens,
        "keys": cache,
        "values": cache,
    }
    return Case(Decoder(), [call(2, 3, 5), call(1, 0, 6), call(1, 6, 1), call(3, 1, 1), call(1, 0, 1)], axes)


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(20, 8)
        self.lstm = nn.LSTM(8, 12, 2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(24, 5)

    def forward(self, ids):
        states, (last, _) = self.lstm(self.embedding(ids))
        return self.head(states).log_softmax(-1), last


def tagger():
    calls = [(torch.randint(20, shape),) for shape in [(2, 5), (1, 1), (3, 21)]]
    return Case(Tagger(), calls, {"ids": {0: "batch", 1: "length"}})


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.fine = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.SiLU())
        self.coarse = nn.Sequential(nn.MaxPool2d(3, 2, 1), nn.Conv2d(8, 8, 1))
        self.head = nn.Conv2d(16, 7, 1)

    def forward(self, image, threshold):
        fine = self.fine(image)
        coarse = functional.interpolate(self.coarse(fine), fine.shape[2:])
        cells = self.head(torch.cat([fine, coarse], 1))[0].flatten(1).T
        rows, columns = torch.meshgrid(
            torch.arange(fine.shape[2]), torch.arange(fine.shape[3]), indexing="ij"
        )
        centers = torch.stack([columns, rows], -1).view(-1, 2) + cells[:, :2].sigmoid()
        boxes = torch.cat([centers - cells[:, 2:4].exp(), centers + cells[:, 2:4].exp()], 1)
        scores, labels = cells[:, 4:].softmax(1).max(1)
        likely = scores > threshold
        boxes, scores, labels = boxes[likely], scores[likely], labels[likely]
        kept = torchvision.ops.nms(boxes, scores, 0.3)[:10]
        return boxes[kept], scores[kept], labels[kept]


def detector():
    calls = [
        (torch.randn(1, 3, height, width), torch.tensor(least))
        for height, width, least in [(16, 24, 0.36), (21, 9, 0.36), (4, 4, 0.1), (8, 8, 1.0)]
    ]
    return Case(Detector(), calls, {"image": {2: "height", 3: "width"}, "threshold": {}})


class Rescaler(nn.Module):
    def forward(self, image):
        height, width = image.shape[2:]
        padded = functional.pad(image, (0, -width % 4, 0, (4 - height % 4) % 4))
        return (
            functional.interpolate(image, scale_factor=2),
            functional.interpolate(image, scale_factor=0.5, mode="bilinear", align_corners=True),
            functional.interpolate(image, scale_factor=1.5, mode="bicubic", recompute_scale_factor=True),
            functional.interpolate(image, (height // 2 + 1, width * 3), mode="bilinear"),
            functional.interpolate(image, scale_factor=0.7, mode="bilinear"),
            functional.pixel_unshuffle(padded, 4),
        )


def rescaler():
    calls = [
        (torch.randn(batch, 2, height, width),)
        for batch, height, width in [(2, 9, 14), (1, 10, 7), (3, 20, 3)]
    ]
    return Case(Rescaler(), calls, {"image": {0: "batch", 2: "height", 3: "width"}})


class Sampler(nn.Module):
    """Greedy decoding that stops by itself."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(6, 8)
        self.mix = nn.Linear(8, 8)
        self.head = nn.Linear(8, 6)

    def forward(self, ids, most):
        scores = []
        for _ in range(int(most)):
            state = self.mix(self.embedding(ids)).mean(1)
            state = state.tanh() if bool(state.sum() > 0) else state * 2
            best, token = self.head(state).max(1)
            ids = torch.cat([ids, token.unsqueeze(1)], 1)
            scores.append(best)
        while bool(ids.sum() > 20):
            ids = ids[:, 1:]
        return ids, torch.stack(scores, 1)


def sampler():
    calls = [
        (torch.randint(6, shape), torch.tensor(most))
        for shape, most in [((2, 3), 4), ((1, 1), 1), ((3, 5), 9)]
    ]
    return Case(torch.jit.script(Sampler()), calls, {"ids": {0: "batch", 1: "length"}, "most": {}})
