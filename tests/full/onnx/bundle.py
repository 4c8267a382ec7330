"""Gathers test cases in a folder: all their bytes in one file, and an index of them. `cases.mjs` runs them."""
import json
import sys
from pathlib import Path

from onnx import numpy_helper

data = bytearray()


def add(contents):
    data.extend(contents)
    return [len(data) - len(contents), len(data)]


def described(array):
    return {"dtype": str(array.dtype), "shape": list(array.shape), "bytes": add(numpy_helper.from_array(array).raw_data)}


def write(cases):
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "data.bin").write_bytes(data)
    (folder / "index.json").write_text(json.dumps(cases))
