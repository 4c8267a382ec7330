"""Writes casts.json: a CRC-32 of what numpy and ml_dtypes give for each cast that casts.test.mjs repeats.

Run it with `pip install ml_dtypes && python3 tests/quick/dtypes/make-casts.py`.
"""

import json
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np

PACKED_INTEGERS = {f"{kind}{bits}": bits for kind in ("int", "uint") for bits in (1, 2, 4)}
INTEGERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
NARROW_FLOATS = {"float16": 16, "bfloat16": 16, "float6_e2m3fn": 6, "float6_e3m2fn": 6, "float4_e2m1fn": 4} | {
    f"float8_{name}": 8 for name in "e3m4 e4m3 e4m3fn e4m3fnuz e4m3b11fnuz e5m2 e5m2fnuz e8m0fnu".split()
}
ALL = ["bool", *PACKED_INTEGERS, *INTEGERS, *NARROW_FLOATS, "float32", "float64"]


def dtype(name):
    return np.dtype(getattr(ml_dtypes, name, name))


def with_plain_nans(values):
    """NaN keeps its sign and loses its payload."""
    return np.where(np.isnan(values), np.copysign(np.nan, values), values).astype(values.dtype)


def sources():
    """Every exponent with every narrow float's ties, and their neighbours; every code of a narrow dtype."""
    ties = np.arange(2**20, dtype=np.uint32) << 12
    ties = ties[(ties & 0xC000 == 0) | (ties & 0x7000 == 0)]
    around = lambda bits: np.stack([bits - 1, bits, bits + 1], 1).ravel()
    yield "float32", with_plain_nans(around(ties).view(np.float32))
    wide = with_plain_nans(ties.view(np.float32)).astype(np.float64)
    yield "float64", with_plain_nans(around(wide.view(np.uint64)).view(np.float64))
    steps = np.array([step << shift & 2**64 - 1 for shift in range(0, 64, 3) for step in range(-4200, 4200, 7)], np.uint64)
    for name in INTEGERS:
        yield name, around(steps).astype(name)
    yield "bool", np.array([False, True])
    for name, bits in (PACKED_INTEGERS | NARROW_FLOATS).items():
        yield name, np.arange(2**bits).astype(np.uint16 if bits == 16 else np.uint8).view(dtype(name))


def cast(values, source, target):
    if source in PACKED_INTEGERS:
        values = values.astype(np.int8)
    elif source in NARROW_FLOATS:
        # ml_dtypes lacks many of these casts, and the step through float32 is exact. A NaN's sign is not kept.
        values = values.astype(np.float32)
        values = values[~np.isnan(values)] if target not in ("float32", "float64") else np.where(np.isnan(values), np.nan, values)
    if target in INTEGERS and values.dtype.kind == "f":
        # C leaves the rest undefined.
        limits = np.iinfo(target)
        values = values[(values.astype(np.float64) > limits.min - 1) & (values.astype(np.float64) < limits.max + 1)]
    return values.astype(dtype(target))


with np.errstate(all="ignore"):
    table = {
        source: " ".join(f"{zlib.crc32(cast(values, source, target).tobytes()):08x}" for target in ALL)
        for source, values in sources()
    }
made_with = f"ml_dtypes {ml_dtypes.__version__}, numpy {np.__version__}"
text = json.dumps({"madeWith": made_with, "targets": " ".join(ALL), "checksums": table}, indent=2)
Path(__file__).with_name("casts.json").write_text(text + "\n")
