"""Writes files with `torch.save`, and `expected.json` with the tensors that they hold.

    python make-pytorch-files.py files/pytorch
"""

import argparse
import json
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import torch
from torch import nn

folder = Path(sys.argv[1])
expected = {}
torch.manual_seed(0)


def describe(tensor):
    dense = tensor.detach().resolve_conj().resolve_neg()
    dense = dense.clone(memory_format=torch.contiguous_format).reshape(-1)
    dtype, shape = str(tensor.dtype).removeprefix("torch."), list(tensor.shape)
    if dtype == "float4_e2m1fn_x2":
        dtype, shape = "float4_e2m1fn", shape[:-1] + [2 * shape[-1]]
    return f"{dtype} {shape} {bytes(dense.view(torch.uint8).tolist()).hex() if dense.numel() else ''}"


def tensors_in(value, path=()):
    if isinstance(value, torch.Tensor):
        yield ".".join(map(str, path)), describe(value)
    elif isinstance(value, (dict, list, tuple)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from tensors_in(item, (*path, key))


def save(name, value, **options):
    torch.save(value, folder / name, _use_new_zipfile_serialization="legacy" not in name, **options)


DTYPES = """bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128
    float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu""".split()
base, waves = torch.randn(3, 4), torch.randn(3, dtype=torch.complex64)
words = torch.arange(1, 9).to(torch.uint16)
noted = torch.ones(2)
noted.note = "an attribute"
tensors = {name: torch.tensor([[0, 1, 2], [4, 64, 100]]).to(getattr(torch, name)) for name in DTYPES}
tensors["float4"] = torch.arange(17, 23, dtype=torch.uint8).view(2, 3).view(torch.float4_e2m1fn_x2)[1:]
tensors |= {"base": base, "tied": base, "turned": base.t(), "part": base[1:, ::2], "spread": base[2].expand(2, 4)}
tensors |= {"scalar": base[2, 3], "empty": torch.zeros(0, 3), "none": base[3:], "noted": noted}
tensors |= {"conjugate": waves.conj(), "negative": waves.clone().conj().imag, "words": words, "longs": words.view(torch.uint32)}
tensors |= {"parameter": nn.Parameter(torch.ones(2)), "last": torch.randn(1, 2, 2, 2).to(memory_format=torch.channels_last)}
expected["tensors"] = dict(tensors_in(tensors))
save("tensors.pt", tensors)
save("tensors-legacy.pt", tensors)

model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
optimizer = torch.optim.Adam(model.parameters(), lr=0.125)
model(torch.randn(3, 2)).square().sum().backward()
optimizer.step()
plain = [None, True, -3, 2**40, -(2**70), 0.5, float("inf"), "é", b"\0\xff", b"", bytearray(b"a"), {7}, 1 + 2j]
plain += [torch.Size([2, 3]), torch.float16, torch.device("cuda", 1), Counter([5, 5]), {(1, "a"): 2}]
checkpoint = {"epoch": 3, "model": model.state_dict(), "optimizer": optimizer.state_dict(), "plain": plain}
checkpoint["history"] = [(torch.ones(1), "first")]
expected["checkpoint"] = dict(tensors_in(checkpoint))
save("checkpoint.pt", checkpoint)
save("checkpoint-legacy.pt", checkpoint)
save("checkpoint-protocol-5.pt", checkpoint, pickle_protocol=5)
save("checkpoint-legacy-protocol-4.pt", checkpoint, pickle_protocol=4)
torch.serialization.set_crc32_options(False)
save("checkpoint-unchecked.pt", checkpoint)
torch.serialization.set_crc32_options(True)

save("lone.pt", torch.arange(3))
save("list.pt", [torch.ones(1), torch.zeros(2)])
save("lacking.pt", {"half": torch.zeros(1, dtype=torch.complex32), "plain": torch.ones(1)})
save("module.pt", nn.Linear(1, 1))
save("objects.pt", {"names": np.array([{}])})
grid = np.arange(6, dtype=np.int16).reshape(2, 3)
notes = {"args": argparse.Namespace(lr=1, out=Path("/runs/a"), more=argparse.Namespace()), "log": defaultdict(list, a=[1])}
notes["scalars"] = [np.float64(0.1), np.float32(0.5), np.int64(-3), np.uint64(2**63), np.bool_(True), np.dtype("f4")]
notes["arrays"] = [grid, grid.T, grid.astype(">f4")[:, ::2], np.array(7), np.zeros((2, 0))]
save("notes.pt", notes)
save("notes-legacy-protocol-5.pt", notes, pickle_protocol=5)

# The keys of the model that `pytorch.test.mjs` builds from margay's layers.
layers = [nn.BatchNorm2d(2), nn.InstanceNorm1d(2, track_running_stats=True), nn.LSTM(2, 3, 2, bidirectional=True, proj_size=1)]
layers += [nn.GRUCell(2, 2), nn.MultiheadAttention(2, 1, add_bias_kv=True, kdim=3), nn.Transformer(2, 1, 1, 1, 2)]
layers += [nn.BCEWithLogitsLoss(torch.ones(2), pos_weight=torch.ones(2))]
expected["keys"] = {key: list(value.shape) for key, value in nn.ModuleList(layers).state_dict().items()}
(folder / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")
