"""Records PyTorch's answers in pytorch.json. CUDA's autocast runs on fake tensors, so no GPU is needed."""
import json
import math
import pathlib

import torch
from torch._subclasses.fake_tensor import FakeTensorMode

# In a call's arguments, a tuple is the shape of a float tensor, and "labels" four class numbers.
M, V, B, IMAGES = (4, 4), (4,), (2, 4, 4), (2, 4, 4, 4)
UNARY = """acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan square sum prod norm mean
    relu sigmoid tanh sqrt abs var amax F.gelu F.silu F.softplus F.normalize linalg.vector_norm linalg.matrix_norm"""
PAIRS = """matmul mm add mul pow atan2 F.linear F.mse_loss F.l1_loss F.smooth_l1_loss F.huber_loss F.kl_div
    F.binary_cross_entropy_with_logits F.cosine_similarity F.pairwise_distance inner linalg.vecdot"""
CALLS = [(name, [M]) for name in UNARY.split()] + [(name, [M, M]) for name in PAIRS.split()]
CALLS += [(name, [M, 1]) for name in ["softmax", "log_softmax", "F.softmin", "cumsum", "cumprod", "logsumexp"]]
CALLS += [(name, [M, M, M]) for name in ["addmm", "addcmul", "addcdiv", "F.triplet_margin_loss"]]
CALLS += [
    ("bmm", [B, B]), ("baddbmm", [B, B, B]), ("mv", [M, V]), ("addmv", [V, M, V]), ("dot", [V, V]), ("outer", [V, V]),
    ("einsum", ["ij,jk", M, M]), ("tensordot", [M, M, 1]), ("linalg.multi_dot", [[M, M, M]]), ("cat", [[M, M]]),
    ("F.linear", [M, M, V]), ("F.prelu", [M, V]), ("F.conv1d", [B, (3, 4, 2), (3,)]), ("F.conv2d", [IMAGES, (3, 4, 2, 2)]),
    ("F.conv_transpose2d", [IMAGES, (4, 3, 2, 2)]), ("F.scaled_dot_product_attention", [IMAGES, IMAGES, IMAGES]),
    ("F.layer_norm", [M, [4], V, V]), ("F.group_norm", [B, 2, V, V]), ("F.rms_norm", [M, [4], V]),
    ("F.cross_entropy", [M, "labels"]), ("F.nll_loss", [M, "labels"]), ("F.interpolate", [IMAGES, 8]),
    ("F.max_pool2d", [IMAGES, 2]), ("F.grid_sample", [IMAGES, (2, 3, 3, 2)]), ("cdist", [M, M]),
]


def dtype_of(name, arguments, dtypes):
    """The first tensor has the first dtype, and the others the second."""
    order = iter([dtypes[0]] + [dtypes[1]] * 4)

    def make(value):
        if isinstance(value, tuple):
            return torch.empty(value, device="cuda", dtype=getattr(torch, next(order)))
        if value == "labels":
            return torch.empty(4, device="cuda", dtype=torch.int64)
        return [make(item) for item in value] if isinstance(value, list) else value

    function = torch
    for part in name.replace("F.", "nn.functional.").split("."):
        function = getattr(function, part)
    return str(function(*make(arguments)).dtype).removeprefix("torch.")


def written(value):
    return {"shape": value} if isinstance(value, tuple) else [*map(written, value)] if isinstance(value, list) else value


MIXES = [["float32", "float32"], ["float16", "float16"], ["float16", "float32"], ["float64", "float64"]]
with FakeTensorMode():
    torch.set_autocast_enabled("cuda", True)
    calls = [[name, written(given), [dtype_of(name, given, mix) for mix in MIXES]] for name, given in CALLS]
    torch.set_autocast_enabled("cuda", False)


def scaled_run(kind, settings):
    """`scaledRun` in runs.mjs does the same."""
    weights = torch.tensor([1.0, -2.0, 0.5], requires_grad=True)
    optimizer = getattr(torch.optim, kind)([weights], lr=0.1, **settings)
    scaler = torch.amp.GradScaler("cpu", init_scale=1024, growth_interval=3)
    scales = []
    for step in range(12):
        spoiler = {0: math.inf, 1: math.nan, 6: -math.inf}.get(step, 1)
        optimizer.zero_grad()
        scaler.scale(((weights - step / 4).square() * torch.tensor([1, spoiler, 3])).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        scales.append(scaler.get_scale())
    return [kind, settings, {"weights": weights.tolist(), "scales": scales}]


RULES = [("SGD", {}), ("SGD", {"momentum": 0.9}), ("Adam", {}), ("AdamW", {}), ("AdamW", {"amsgrad": True})]
runs = [scaled_run(*rule) for rule in RULES + [("RMSprop", {"momentum": 0.5, "centered": True})]]
lines = lambda items: ",\n".join(json.dumps(item, separators=(",", ":")) for item in items)
text = f'{{"mixes":{json.dumps(MIXES)},\n"calls":[\n{lines(calls)}],\n"runs":[\n{lines(runs)}]}}\n'
pathlib.Path(__file__).with_name("pytorch.json").write_text(text)
