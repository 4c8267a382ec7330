"""Writes files with numpy, safetensors and gguf, and `expected.json` with what they hold.

    python make-files.py FOLDER         the small set that is kept in `files`
    python make-files.py FOLDER --all   also every dtype in every byte order, dim order and version
"""

import io
import itertools
import json
import struct
import sys
import zipfile
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import safetensors.numpy

folder, everything = Path(sys.argv[1]), "--all" in sys.argv
random = np.random.default_rng(5)
expected = {}
NUMPY = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64 complex64 complex128".split()


def sample(dtype, shape=(2, 3)):
    values = random.uniform(0 if "uint" in str(dtype) else -100, 100, shape)
    if dtype == "bool":
        return np.asarray(values > 0)
    return np.asarray(values + 1j * values**2 if "complex" in str(dtype) else values).astype(dtype)


def describe(array):
    little = array.astype(array.dtype.newbyteorder("<")) if array.dtype.byteorder == ">" else array
    return f"{array.dtype.name} {json.dumps(array.shape)} {little.tobytes('C').hex()}"


def note(name, arrays, metadata=None):
    tensors = {key: array if isinstance(array, str) else describe(array) for key, array in arrays.items()}
    expected[name] = {"tensors": tensors, "metadata": metadata or {}}
    return folder / name


def npy(name, array, version):
    with open(note(name, {"arr_0": array}), "wb") as file:
        np.lib.format.write_array(file, array, (version, 0))


class Pipe(io.RawIOBase):
    """Cannot seek, so that an archive's sizes follow each member."""

    def __init__(self):
        self.data = b""

    def write(self, data):
        self.data += data
        return len(data)


npy("v1.npy", sample("float32"), 1)
npy("v2-big-endian-fortran.npy", np.asfortranarray(sample(">i4", (2, 3, 4))), 2)
npy("v3-scalar.npy", sample("float64", ()), 3)

arrays = {"x": sample("float32"), "größe/y": np.asfortranarray(sample(">f8")), "mask": sample("bool"), "none": sample("int64", (0, 3))}
np.savez(note("stored.npz", arrays), **arrays)
np.savez_compressed(note("deflated.npz", arrays), **arrays)
pipe = Pipe()
with zipfile.ZipFile(pipe, "w", zipfile.ZIP_DEFLATED) as archive:
    archive.comment = b"written to a pipe"
    for key, array in arrays.items():
        with archive.open(f"{key}.npy", "w") as member:
            np.save(member, array)
note("piped.npz", arrays).write_bytes(pipe.data)
limit, zipfile.ZIP64_LIMIT = zipfile.ZIP64_LIMIT, 0
np.savez_compressed(note("zip64.npz", arrays), **arrays)
zipfile.ZIP64_LIMIT = limit

arrays = {dtype: sample(dtype) for dtype in NUMPY if "complex" not in dtype}
arrays |= {"bf16": sample(ml_dtypes.bfloat16), "f8": sample(ml_dtypes.float8_e4m3fn), "e5m2": sample(ml_dtypes.float8_e5m2)}
arrays |= {'a "name"\n\\ é😀': sample("float32", ()), "none": sample("float32", (3, 0))}
metadata = {"format": "np", "note": "tab\t é😀"}
safetensors.numpy.save_file(arrays, note("plain.safetensors", arrays, metadata), metadata)


def write_gguf(name, version, alignment, blocks=()):
    writer = gguf.GGUFWriter(folder / name, "llama")
    metadata = {"general.architecture": "llama"}
    if alignment != 32:
        writer.add_custom_alignment(alignment)
        metadata["general.alignment"] = alignment
    scalars = dict(uint8=200, int8=-100, uint16=60000, int16=-30000, uint32=4000000000, int32=-2000000000)
    scalars |= dict(uint64=2**40, int64=-(2**40), float32=0.375, float64=0.1, bool=True, string="\ufeffé😀")
    for kind, value in scalars.items():
        getattr(writer, f"add_{kind}")(f"test.{kind}", value)
        metadata[f"test.{kind}"] = value
    lists = {"tokenizer.ggml.tokens": ["<s>", "Ġthe", "", "😀"], "tokenizer.ggml.scores": [0.5, -1.0, 0.0, 2.0]}
    lists |= {"tokenizer.ggml.token_type": [3, 1, 1, -1], "test.nested": [[1, 2], [3]]}
    for key, value in lists.items():
        writer.add_array(key, value)
    arrays = {dtype: sample(dtype) for dtype in "float32 float16 float64 int8 int16 int32 int64".split()}
    arrays["cube"] = sample("float32", (2, 3, 4))
    for key, array in arrays.items():
        writer.add_tensor(key, array)
    arrays["bf16"] = sample(ml_dtypes.bfloat16)
    writer.add_tensor("bf16", arrays["bf16"].view(np.uint8), raw_dtype=gguf.GGMLQuantizationType.BF16)
    for dtype in blocks:
        kind = gguf.GGMLQuantizationType[dtype.upper()]
        elements, size = gguf.GGML_QUANT_SIZES[kind]
        raw = random.integers(0, 256, (2, size), dtype=np.uint8)
        writer.add_tensor(dtype, raw, raw_dtype=kind)
        arrays[dtype] = f"{dtype} [2, {elements}] {raw.tobytes().hex()}"
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    # The package writes only version 3, which differs from 2 by its number alone in a little-endian file.
    with open(note(name, arrays, metadata | lists), "r+b") as file:
        file.seek(4)
        file.write(struct.pack("<I", version))


write_gguf("v2.gguf", 2, 32)
write_gguf("v3-aligned-64.gguf", 3, 64)

if everything:
    for at, (dtype, order, arrange) in enumerate(itertools.product(NUMPY, "<>", [np.asarray, np.asfortranarray])):
        array = arrange(sample(dtype, (3, 1, 5)).astype(np.dtype(dtype).newbyteorder(order)))
        for version in (1, 2, 3):
            npy(f"{dtype}-{at}-v{version}.npy", array, version)
    arrays = {"noise": sample(">f4", (700, 1000)), "ramp": np.asfortranarray(np.arange(600_000).reshape(600, -1))}
    np.savez(note("large.npz", arrays), **arrays)
    np.savez_compressed(note("large-deflated.npz", arrays), **arrays)
    np.savez(note("empty.npz", {}))
    arrays = {"z": sample("complex64")}
    safetensors.numpy.save_file(arrays, note("complex.safetensors", arrays))
    write_gguf("blocks.gguf", 3, 8, "q4_0 q4_1 q5_0 q5_1 q8_0 q4_k q5_k q6_k".split())

(folder / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")
