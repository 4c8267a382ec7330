"""Writes blocks.json: what Python's `gguf` package makes of the seeded inputs of support.mjs."""

import hashlib
import json
import pathlib

import gguf
import numpy as np


def random_bytes(count, state):
    values = []
    for _ in range(count):
        state = (state * 1664525 + 1013904223) % 2**32
        values.append(state >> 24)
    return np.array(values, np.uint8)


def digest(array):
    return hashlib.sha256(array.tobytes()).hexdigest()[:32]


SCALES = {"q4_0": [0], "q4_1": [0, 2], "q5_0": [0], "q5_1": [0, 2], "q8_0": [0], "q4_k": [0, 2], "q5_k": [0, 2], "q6_k": [208]}
SCALES |= {"q2_k": [80, 82], "q3_k": [108], "iq4_nl": [0], "iq4_xs": [0], "mxfp4": []}
read, written = {}, {}
for name, places in SCALES.items():
    kind = gguf.GGMLQuantizationType[name.upper()]
    size, length = gguf.GGML_QUANT_SIZES[kind]
    blocks = random_bytes(8192 // size * length, 1).reshape(-1, length)
    for place in places:
        blocks[:, place + 1] &= 0xA7
    if name == "mxfp4":
        blocks[:, 0] = 112 + blocks[:, 0] % 8
    read[name] = digest(gguf.quants.dequantize(blocks, kind))

steps = random_bytes(8192, 2).astype(np.float32) - 128
sizes = np.repeat(np.arange(256, dtype=np.float32) ** 3, 32)
for name in ["q4_0", "q8_0"]:
    kind = gguf.GGMLQuantizationType[name.upper()]
    inputs = [steps / 2, (steps + 0.25) * sizes / np.float32(3e6) + 0]
    written[name] = [digest(gguf.quants.quantize(values, kind)) for values in inputs]

pathlib.Path(__file__).with_name("blocks.json").write_text(json.dumps({"read": read, "written": written}, indent=2) + "\n")
