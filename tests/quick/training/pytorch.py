"""Writes pytorch.jsonl: what PyTorch's layers, optimisers and schedulers give. Run it with PyTorch installed.

Inputs and weights follow from `wave`, and a tensor is recorded as its shape and a weighted sum, so the file stays small.
reference.mjs has the same two functions.
"""

import json
import math
import pathlib
import warnings

import torch
from torch import nn

warnings.simplefilter("ignore")
torch.set_default_dtype(torch.float64)


def wave(shape, phase):
    at = torch.arange(math.prod(shape), dtype=torch.float64)
    return torch.sin(at * at * 0.37 + at * 1.3 + phase).reshape(shape)


def digest(tensor):
    return [list(tensor.shape), float((tensor.detach().double() * wave(tensor.shape, 0.5)).sum())]


def spec(kind):
    return lambda *shape: {"kind": kind, "shape": shape}


x, unit, labels, mask, signs, causal = map(spec, ["float", "unit", "labels", "mask", "signs", "causal"])
FIRST = {"kind": "first"}


def ids(*values):
    return {"kind": "indices", "values": values}


def make(value, made):
    if isinstance(value, list):
        return [make(item, made) for item in value]
    if not isinstance(value, dict):
        return value
    if "layer" in value:
        return build(value)
    if value["kind"] == "first":
        return made[0]
    if value["kind"] == "indices":
        return torch.tensor(value["values"], dtype=torch.int64)
    values = wave(value["shape"], len(made) + 1)
    made.append({
        "float": lambda: values.requires_grad_(),
        "unit": lambda: values * 0.4 + 0.5,
        "labels": lambda: (values * 1.49 + 1.5).long(),
        "mask": lambda: (values > 0.3) & (torch.arange(values.shape[-1]) > 0),
        "signs": lambda: values.sign(),
        "causal": lambda: torch.ones_like(values).triu(1) > 0,
    }[value["kind"]]())
    return made[-1]


def make_all(options, made):
    return {name: make(value, made) for name, value in options.items()}


def layer(name, *args, **options):
    return {"layer": name, "args": list(args), "options": options}


def build(case):
    made = []
    return getattr(nn, case["layer"])(*make(case["args"], made), **make_all(case["options"], made))


def flat(value):
    if isinstance(value, (list, tuple)):
        return [tensor for item in value for tensor in flat(item)]
    return [] if value is None else [value]


def run(case, *inputs, **keywords):
    """A pass in training with its gradients, then the buffers, then a pass after `eval()`."""
    module, made = build(case), []
    names = dict(module.named_parameters())
    with torch.no_grad():
        for at, parameter in enumerate(names.values()):
            parameter.copy_(wave(parameter.shape, at) * 0.5)
    args, options = make(list(inputs), made), make_all(keywords, made)
    outputs = flat(module(*args, **options))
    sum((out * wave(out.shape, 2)).sum() for out in outputs if out.requires_grad).backward()
    grads = [tensor.grad for tensor in [*made, *names.values()] if tensor.grad is not None]
    results = [digest(tensor) for tensor in [*outputs, *grads, *module.buffers()]]
    results += [digest(tensor) for tensor in flat(module.eval()(*args, **options))]
    state = {key: list(value.shape) for key, value in module.state_dict().items()}
    return {**case, "inputs": inputs, "keywords": keywords, "state": state, "results": results}


ACTIVATIONS = """ReLU ReLU6 LeakyReLU ELU CELU SELU GELU SiLU Mish Sigmoid LogSigmoid Tanh Hardtanh Hardsigmoid Hardswish
Hardshrink Softshrink Tanhshrink Softplus Softsign GLU PReLU Identity Flatten""".split()
PAIR_LOSSES = "MSELoss L1Loss SmoothL1Loss HuberLoss BCEWithLogitsLoss".split()
encoder = layer("TransformerEncoderLayer", 4, 2, 6, 0.0)
decoder = layer("TransformerDecoderLayer", 4, 2, 6, 0.0, "gelu", batch_first=True, norm_first=True)

LAYERS = [
    *(run(layer(name), x(2, 3, 4)) for name in ACTIVATIONS),
    *(run(layer(name, 1), x(2, 3, 4)) for name in ["Softmax", "Softmin", "LogSoftmax"]),
    run(layer("LeakyReLU", 0.2), x(5)),
    run(layer("GELU", approximate="tanh"), x(5)),
    run(layer("Threshold", 0.1, 7), x(5)),
    run(layer("PReLU", 3), x(2, 3, 2)),
    run(layer("Unflatten", 1, [2, -1]), x(2, 6)),
    run(layer("Upsample", scale_factor=2, mode="bilinear"), x(1, 2, 2, 3)),
    run(layer("PixelShuffle", 2), x(1, 4, 2, 2)),
    run(layer("PixelUnshuffle", 2), x(1, 1, 4, 2)),
    run(layer("Linear", 3, 2), x(2, 4, 3)),
    run(layer("Linear", 3, 2, False), x(3)),
    run(layer("Sequential", layer("Linear", 3, 4), layer("BatchNorm1d", 4), layer("ReLU", True)), x(5, 3)),
    run(layer("Embedding", 4, 2), labels(2, 3)),
    run(layer("Embedding", 4, 2, -2, max_norm=0.4), labels(6)),
    run(layer("Conv1d", 2, 3, 3, 2, 1), x(2, 2, 7)),
    run(layer("Conv1d", 2, 2, 3, padding=2, padding_mode="circular"), x(2, 5)),
    run(layer("Conv2d", 4, 2, [2, 3], 1, [0, 1], [2, 1], 2, False), x(2, 4, 5, 4)),
    run(layer("Conv2d", 1, 2, [2, 3], padding="same", padding_mode="reflect"), x(1, 1, 4, 5)),
    run(layer("Conv2d", 1, 2, 2, padding=[1, 2], padding_mode="replicate"), x(1, 1, 3, 3)),
    run(layer("Conv3d", 1, 2, 2, padding="same"), x(1, 1, 3, 3, 3)),
    run(layer("ConvTranspose1d", 2, 3, 3, 2, 1, 1), x(2, 2, 4)),
    run(layer("ConvTranspose2d", 4, 2, 2, 2, 0, 1, 2, True, 2), x(1, 4, 2, 3)),
    run(layer("ConvTranspose3d", 1, 2, 2), x(1, 2, 2, 2)),
    *(
        run(layer(f"{name}{rank}d", *args), x(2, 2, *[5] * rank))
        for rank in (1, 2, 3)
        for name, args in [("MaxPool", [2]), ("AvgPool", [3, 2, 1]), ("AdaptiveMaxPool", [2]), ("AdaptiveAvgPool", [3])]
    ),
    run(layer("MaxPool2d", 2, 2, 0, 1, True, True), x(1, 1, 5, 5)),
    run(layer("AdaptiveAvgPool2d", [None, 2]), x(1, 3, 5)),
    *(run(layer(f"{name}{rank}d", 2), x(3, 2, *[3] * rank)) for rank in (1, 2, 3) for name in ["BatchNorm", "InstanceNorm"]),
    run(layer("BatchNorm1d", 2, 0.1, None), x(4, 2)),
    run(layer("BatchNorm1d", 2, affine=False, track_running_stats=False), x(4, 2)),
    run(layer("InstanceNorm1d", 2, 1e-3, 0.3, True, True), x(3, 2, 4)),
    run(layer("InstanceNorm2d", 2, affine=True), x(2, 3, 3)),
    run(layer("GroupNorm", 2, 4), x(2, 4, 3)),
    run(layer("LayerNorm", [2, 3]), x(2, 2, 3)),
    run(layer("LayerNorm", 3, 0.1, True, False), x(2, 3)),
    run(layer("RMSNorm", 3), x(2, 3)),
    run(layer("RNNCell", 3, 2), x(4, 3)),
    run(layer("RNNCell", 3, 2, False, "relu"), x(3), x(2)),
    run(layer("GRUCell", 3, 2), x(4, 3), x(4, 2)),
    run(layer("LSTMCell", 3, 2), x(4, 3), [x(4, 2), x(4, 2)]),
    run(layer("LSTMCell", 3, 2), x(3)),
    run(layer("RNN", 3, 2, 2, "relu"), x(4, 2, 3)),
    run(layer("RNN", 3, 2, bias=False, batch_first=True), x(4, 3), x(1, 2)),
    run(layer("GRU", 3, 2, 2, True, True, 0, True), x(2, 4, 3), x(4, 2, 2)),
    run(layer("LSTM", 3, 2), x(4, 2, 3)),
    run(layer("LSTM", 2, 3, 2, bidirectional=True, proj_size=2), x(4, 5, 2), [x(4, 5, 2), x(4, 5, 3)]),
    run(layer("MultiheadAttention", 4, 2), x(3, 2, 4), FIRST, FIRST),
    run(layer("MultiheadAttention", 4, 2), x(3, 4), x(5, 4), x(5, 4), mask(5), True, x(2, 3, 5), False),
    run(layer("MultiheadAttention", 4, 2, 0, False), x(3, 2, 4), x(5, 2, 4), x(5, 2, 4), mask(2, 5), False, mask(4, 3, 5)),
    run(layer("MultiheadAttention", 4, 2, 0, True, True, True, 3, 2, True), x(2, 3, 4), x(2, 5, 3), x(2, 5, 2), mask(2, 5)),
    run(layer("MultiheadAttention", 4, 1), x(3, 2, 4), FIRST, FIRST, need_weights=False, attn_mask=causal(3, 3), is_causal=True),
    run(encoder, x(3, 2, 4), mask(3, 3), mask(2, 3)),
    run(layer("TransformerEncoderLayer", 4, 2, 6, 0.0, norm_first=True, bias=False), x(3, 4)),
    run(decoder, x(2, 3, 4), x(2, 5, 4), causal(3, 3), mask(3, 5), mask(2, 3), mask(2, 5)),
    run(layer("TransformerEncoder", encoder, 2, layer("LayerNorm", 4)), x(3, 2, 4), mask=causal(3, 3), is_causal=True),
    run(layer("TransformerDecoder", decoder, num_layers=2), x(2, 3, 4), x(2, 5, 4), memory_key_padding_mask=mask(2, 5)),
    run(layer("Transformer", 4, 2, 1, 2, 6, 0.0), x(5, 2, 4), x(3, 2, 4), mask(5, 5), causal(3, 3), mask(3, 5), mask(2, 5)),
    run(layer("Transformer", 4, 1, 1, 1, 2, 0.0, "gelu", None, None, 0.1, True, True), x(2, 5, 4), x(2, 3, 4)),
    *(
        run(layer(f"{name}Pad{rank}d", *args), x(2, *[3] * rank))
        for rank in (1, 2, 3)
        for name, args in [("Zero", [1]), ("Constant", [[1, 0] * rank, 2.5]), ("Reflection", [2]), ("Replication", [1]), ("Circular", [1])]
    ),
    run(layer("Unfold", 2, 1, 1, 2), x(1, 2, 3, 4)),
    run(layer("Fold", [3, 4], 2, stride=[1, 2]), x(1, 8, 4)),
    run(layer("CosineSimilarity"), x(2, 3), x(2, 3)),
    run(layer("PairwiseDistance", 1.5, keepdim=True), x(2, 3), x(2, 3)),
    *(run(layer(name), x(2, 3), unit(2, 3)) for name in PAIR_LOSSES),
    run(layer("HuberLoss", "sum", 0.3), x(2, 3), x(2, 3)),
    run(layer("BCEWithLogitsLoss", unit(3), reduction="none", pos_weight=unit(3)), x(2, 3), unit(2, 3)),
    run(layer("KLDivLoss", reduction="batchmean"), x(2, 3), unit(2, 3)),
    run(layer("CrossEntropyLoss"), x(4, 3), labels(4)),
    run(layer("CrossEntropyLoss", unit(3), ignore_index=0, label_smoothing=0.1), x(6, 3), labels(6)),
    run(layer("NLLLoss", reduction="sum"), x(4, 3), labels(4)),
    run(layer("MarginRankingLoss", 0.2), x(5), x(5), signs(5)),
    run(layer("CosineEmbeddingLoss"), x(5, 3), x(5, 3), signs(5)),
    run(layer("TripletMarginLoss", swap=True), x(4, 3), x(4, 3), x(4, 3)),
    run(layer("GaussianNLLLoss"), x(2, 3), x(2, 3), unit(2, 3)),
    run(layer("GaussianNLLLoss", full=True, eps=0.5, reduction="none"), x(2, 3), x(2, 3), unit(2)),
    run(layer("GaussianNLLLoss", reduction="sum"), x(2, 3), x(3), 0.5),
    run(layer("Bilinear", 2, 3, 4), x(2, 5, 2), x(2, 5, 3)),
    run(layer("Bilinear", 2, 3, 1, False), x(2), x(3)),
    run(layer("LocalResponseNorm", 2), x(2, 3, 4)),
    run(layer("LocalResponseNorm", 5, 0.7, 0.5, 2), x(1, 4, 2, 3)),
    *(
        case
        for mode in ["sum", "mean", "max"]
        for case in [
            run(layer("EmbeddingBag", 4, 3, mode=mode), labels(3, 2)),
            run(layer("EmbeddingBag", 4, 3, 0.5, mode=mode, padding_idx=-3), ids(1, 1, 0, 3, 1, 2, 2), ids(0, 2, 2, 5, 7)),
            run(layer("EmbeddingBag", 4, 3, mode=mode, include_last_offset=True), ids(3, 1, 0, 2), ids(0, 1, 4)),
        ]
    ),
    run(layer("EmbeddingBag", 4, 2, mode="sum"), labels(5), ids(0, 3), per_sample_weights=x(5)),
    run(layer("MaxUnpool1d", 2), x(2, 2), ids([1, 2], [0, 3])),
    run(layer("MaxUnpool2d", 2, [2, 3], [0, 1]), x(1, 1, 2, 2), ids([[[0, 2], [9, 19]]]), [1, 1, 5, 4]),
    run(layer("MaxUnpool3d", 2), x(1, 1, 1, 2), ids([[[5, 10]]]), output_size=[2, 2, 5]),
]


def descend(name, **options):
    """Eight steps on two groups, of which the second has its own rate and misses a gradient once."""
    a, b = wave([2, 3], 0).requires_grad_(), wave([5, 2] if name == "Muon" else [5], 1).requires_grad_()
    optimizer = getattr(torch.optim, name)([{"params": [a]}, {"params": [b], "lr": 0.05}], **options)
    for step in range(8):
        optimizer.zero_grad()
        loss = (a * a * wave(a.shape, step)).sum() / (step + 1) ** 3
        (loss if step == 2 else loss + b.sin().sum()).backward()
        optimizer.step()
    state = list(optimizer.state_dict()["state"][0]) if optimizer.state else []
    return {"name": name, "options": options, "state": state, "results": [digest(a), digest(b)]}


OPTIMIZERS = [
    *(descend(name) for name in ["SGD", "Adam", "AdamW", "RMSprop"]),
    descend("SGD", lr=0.1, momentum=0.9, dampening=0.2, weight_decay=0.1),
    descend("SGD", lr=0.1, momentum=0.8, nesterov=True, maximize=True),
    *(
        descend(name, lr=0.1, betas=[0.8, 0.6], eps=1e-3, weight_decay=0.2, amsgrad=amsgrad, maximize=not amsgrad)
        for name in ["Adam", "AdamW"]
        for amsgrad in [False, True]
    ),
    descend("RMSprop", alpha=0.8, eps=1e-3, weight_decay=0.1, momentum=0.5, centered=True, maximize=True),
    *(descend(name) for name in ["Adagrad", "Adadelta", "Adamax", "NAdam", "RAdam", "Adafactor", "Muon"]),
    descend("Adagrad", lr=0.1, lr_decay=0.2, weight_decay=0.1, initial_accumulator_value=0.3, eps=1e-3, maximize=True),
    descend("Adadelta", lr=0.5, rho=0.5, eps=1e-2, weight_decay=0.1, maximize=True),
    descend("Adamax", lr=0.1, betas=[0.8, 0.6], eps=1e-3, weight_decay=0.2, maximize=True),
    *(
        descend(name, lr=0.1, betas=[0.8, 0.9], eps=1e-3, weight_decay=0.2, decoupled_weight_decay=apart, maximize=apart, **more)
        for name, more in [("NAdam", {"momentum_decay": 0.5}), ("RAdam", {})]
        for apart in [False, True]
    ),
    descend("Adafactor", lr=0.6, beta2_decay=-0.3, eps=[0.05, 0.8], d=1.2, weight_decay=0.1, maximize=True),
    descend("Muon", lr=0.1, momentum=0.5, nesterov=False, ns_steps=3, adjust_lr_fn="match_rms_adamw"),
    descend("Muon", lr=0.1, weight_decay=0, ns_coefficients=[2, -1.5, 0.5], eps=0.1, adjust_lr_fn="spectral_unclamped"),
]


def schedule(*schedulers, milestones=None):
    """Both groups' rates over 12 epochs. Several schedulers step together, or in turn if there are milestones."""
    groups = [{"params": [torch.zeros(1)]}, {"params": [torch.zeros(1)], "lr": 0.5}]
    optimizer = torch.optim.SGD(groups, lr=2)
    made = [getattr(torch.optim.lr_scheduler, name)(optimizer, *args) for name, *args in schedulers]
    if milestones:
        made = [torch.optim.lr_scheduler.SequentialLR(optimizer, made, milestones)]
    rates = []
    for _ in range(12):
        rates += [group["lr"] for group in optimizer.param_groups]
        for scheduler in made:
            scheduler.step()
    return {"schedulers": schedulers, "milestones": milestones, "rates": rates}


SCHEDULES = [
    schedule(["StepLR", 3]),
    schedule(["MultiStepLR", [2, 5, 5], 0.5]),
    schedule(["ExponentialLR", 0.9]),
    schedule(["LinearLR"]),
    schedule(["LinearLR", 1, 0, 8]),
    schedule(["CosineAnnealingLR", 4, 0.1]),
    schedule(["LinearLR", 0.2, 0.9, 4], ["CosineAnnealingLR", 9], ["StepLR", 4, 0.5]),
    schedule(["LinearLR", 0.1, 1, 3], ["CosineAnnealingLR", 5], ["LinearLR", 0.5], milestones=[3, 7]),
]

sections = {"layers": LAYERS, "optimizers": OPTIMIZERS, "schedules": SCHEDULES}
lines = [json.dumps({"section": name, **case}, separators=(",", ":")) for name, cases in sections.items() for case in cases]
pathlib.Path(__file__).with_suffix(".jsonl").write_text("\n".join(lines) + "\n")
