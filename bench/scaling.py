"""How compile time grows with the size of an ONNX graph: `python -m bench.scaling`."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable

import numpy as np
import onnx
from onnx import helper, numpy_helper

import roost

WIDTH = 16


class Sketch:
    """Collects nodes and initializers."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []

    def node(self, operator: str, *inputs: str, **attributes: int) -> str:
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], None, None, None, None, **attributes))
        return name

    def constant(self, values: np.ndarray) -> str:
        self.initializers.append(numpy_helper.from_array(values, f"w{len(self.initializers)}"))
        return self.initializers[-1].name

    def weight(self, *shape: int) -> str:
        return self.constant(np.full(shape, 1 / WIDTH, np.float32))


def chain(sketch: Sketch, x: str) -> str:
    return sketch.node("Sin", sketch.node("Neg", x))


def layers(sketch: Sketch, x: str) -> str:
    product = sketch.node("Add", sketch.node("MatMul", x, sketch.weight(WIDTH, WIDTH)), sketch.weight(WIDTH))
    return sketch.node(
        "LayerNormalization", sketch.node("Add", x, sketch.node("Relu", product)), sketch.weight(WIDTH)
    )


def shapes(sketch: Sketch, x: str) -> str:
    rows = sketch.node("Shape", x, end=1)
    split = sketch.node("Concat", rows, sketch.constant(np.array([2, -1])), axis=0)
    return sketch.node(
        "Reshape", sketch.node("Softmax", sketch.node("Reshape", x, split)), sketch.node("Shape", x)
    )


def fan(sketch: Sketch, x: str) -> str:
    return sketch.node("Add", x, sketch.node("Tanh", sketch.node("MatMul", "x", sketch.weight(WIDTH, WIDTH))))


def wide(sketch: Sketch, x: str) -> str:
    """One Sum reads all of these at the end, so they are all alive at once."""
    return sketch.node("Softmax", sketch.node("MatMul", x, sketch.weight(WIDTH, WIDTH)))


FAMILIES: dict[str, Callable[[Sketch, str], str]] = {
    f.__name__: f for f in (chain, layers, shapes, fan, wide)
}


def build(family: str, count: int) -> bytes:
    sketch, last = Sketch(), "x"
    while len(sketch.nodes) < count:
        last = FAMILIES[family](sketch, last)
    if family == "wide":
        last = sketch.node("Sum", *(node.output[0] for node in reversed(sketch.nodes)))
    x, y = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["rows", WIDTH]) for name in ("x", last)
    )
    graph = helper.make_graph(sketch.nodes, family, [x], [y], sketch.initializers)
    return bytes(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]).SerializeToString())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(FAMILIES))
    parser.add_argument("--nodes", type=int, nargs="+", default=[1_000, 10_000, 100_000])
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    print(f"{'graph':8} {'nodes':>8} {'seconds':>8} {'CPU us a node':>14}")
    for family in options.families:
        for count in options.nodes:
            model = build(family, count)
            wall, processor = time.perf_counter(), time.process_time()
            roost.compile(model, device=options.device)
            wall, processor = time.perf_counter() - wall, time.process_time() - processor
            print(f"{family:8} {count:8} {wall:8.2f} {processor / count * 1e6:14.0f}", flush=True)


if __name__ == "__main__":
    main()
