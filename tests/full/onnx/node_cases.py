"""Gathers the node tests of the installed onnx package into a folder: their files in one, and an index of them."""
import json
import sys
from pathlib import Path

import onnx
from onnx import numpy_helper

folder, data = Path(sys.argv[1]), bytearray()


def add(contents):
    data.extend(contents)
    return [len(data) - len(contents), len(data)]


def tensor(proto):
    if proto.data_type == onnx.TensorProto.STRING:
        return None
    array = numpy_helper.to_array(proto)
    return {"dtype": str(array.dtype), "shape": list(array.shape), "bytes": add(numpy_helper.from_array(array).raw_data)}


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
folder.mkdir(parents=True, exist_ok=True)
(folder / "data.bin").write_bytes(data)
(folder / "index.json").write_text(json.dumps(cases))
