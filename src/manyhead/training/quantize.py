"""Eight-bit weights and activations for an exported graph's convolutions."""

import logging
from pathlib import Path

import onnx

from manyhead.geometry import Array
from manyhead.runtime.graph import PIXELS, Graph  # before ONNX Runtime, to keep it silent
from manyhead.runtime.manifest import Stage

from onnxruntime import quantization  # isort: skip

LAYERS, BETWEEN_LAYERS = ("Conv", "Gemm"), ("Relu", "Add", "Resize")


class _Examples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, pixels: Array, masks: dict[str, Array]) -> None:
        self._batches = ({PIXELS: pixels[at : at + 8], **masks} for at in range(0, len(pixels), 8))

    def get_next(self) -> dict[str, Array] | None:
        return next(self._batches, None)


def quantize(source: Path, target: Path, stage: Stage, pixels: Array) -> None:
    """`pixels` are real crops, which set each activation's range. Heads stay in floating point."""
    graph = onnx.load(source).graph
    logging.disable(logging.WARNING)  # it logs advice to the root logger
    try:
        quantization.quantize_static(
            source,
            target,
            _Examples(pixels, Graph(source, stage).masks),
            op_types_to_quantize=[*LAYERS, *BETWEEN_LAYERS],
            nodes_to_exclude=[*_after_the_last_relu(graph), *_arithmetic(graph)],
            per_channel=True,
            reduce_range=True,  # CPUs without VNNI overflow on full 8-bit weights
            activation_type=quantization.QuantType.QUInt8,
        )
    finally:
        logging.disable(logging.NOTSET)
    model = onnx.load(target)
    _keep_pixels_as_bytes(model.graph)
    onnx.save(model, target)


def _after_the_last_relu(graph: onnx.GraphProto) -> list[str]:
    """The nodes that no activation depends on, which are the heads."""
    feeding: set[str] = set()
    heads = []
    for node in reversed(graph.node):
        if node.op_type == "Relu" or not feeding.isdisjoint(node.output):
            feeding.update(node.input)
        else:
            heads.append(node.name)
    return heads


def _arithmetic(graph: onnx.GraphProto) -> list[str]:
    """The sums that join no layers. Some make scores and boxes, which 256 steps would blur."""
    activations: set[str] = set()
    others = []
    for node in graph.node:
        joins = node.op_type in BETWEEN_LAYERS and not activations.isdisjoint(node.input)
        if joins or node.op_type in LAYERS:
            activations.update(node.output)
        elif node.op_type in BETWEEN_LAYERS:
            others.append(node.name)
    return others


def _keep_pixels_as_bytes(graph: onnx.GraphProto) -> None:
    """Bytes that become floats only to be quantised again cost as much as a small network."""
    chain, value = [], PIXELS
    while len(users := [n for n in graph.node if value in n.input and n.op_type != "Shape"]) == 1:
        chain.append(users[0])
        value = users[0].output[0]
        if users[0].op_type not in ("Transpose", "Reshape", "Cast", "Mul"):
            break
    arithmetic = [node for node in chain if node.op_type not in ("Transpose", "Reshape")]
    if [node.op_type for node in arithmetic] != ["Cast", "Mul", "QuantizeLinear"]:
        return
    constants = {tensor.name: tensor for tensor in graph.initializer}
    scale = constants[arithmetic[2].input[1]]
    scale.CopyFrom(onnx.helper.make_tensor(scale.name, onnx.TensorProto.FLOAT, [], [1 / 255]))
    for node in arithmetic:
        node.CopyFrom(onnx.helper.make_node("Identity", node.input[:1], node.output, node.name))
    del graph.value_info[:]
