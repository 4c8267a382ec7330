"""Gathers the node tests that the installed onnx package holds."""
from pathlib import Path

import onnx
from bundle import add, described, write
from onnx import numpy_helper


def tensor(proto):
    return None if proto.data_type == onnx.TensorProto.STRING else described(numpy_helper.to_array(proto))


def sequence(proto):
    return [tensor(item) for item in proto.tensor_values]


def value(path, declared):
    kind = declared.type.WhichOneof("value")
    if kind == "sequence_type":
        return sequence(onnx.SequenceProto.FromString(path.read_bytes()))
    if kind == "optional_type":
        proto = onnx.OptionalProto.FromString(path.read_bytes())
        if proto.HasField("sequence_value"):
            return sequence(proto.sequence_value)
        return tensor(proto.tensor_value) if proto.HasField("tensor_value") else None
    return tensor(onnx.TensorProto.FromString(path.read_bytes()))


cases = []
for case in sorted((Path(onnx.__file__).parent / "backend/test/data/node").iterdir()):
    model = (case / "model.onnx").read_bytes()
    graph = onnx.load_from_string(model).graph
    entry = {"name": case.name, "model": add(model)}
    for side, declared in [("input", graph.input), ("output", graph.output)]:
        entry[f"{side}s"] = {item.name: value(case / f"test_data_set_0/{side}_{at}.pb", item) for at, item in enumerate(declared)}
    cases.append(entry)
write(cases)
