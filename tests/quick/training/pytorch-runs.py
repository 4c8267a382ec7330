"""Writes pytorch-runs.jsonl: PyTorch's answers for what takes a run of several steps. It rewrites pytorch.jsonl too.

The functions of these names in scenarios.mjs do the same steps in margay.
"""

import json
import pathlib
import sys

sys.dont_write_bytecode = True

import torch
from pytorch import digest, flat, wave
from torch import nn
from torch.nn.utils import parametrizations, rnn
from torch.optim import lr_scheduler, swa_utils


def filled(module):
    with torch.no_grad():
        for at, parameter in enumerate(module.parameters()):
            parameter.copy_(wave(parameter.shape, at) * 0.5)
    return module


def backward(outputs):
    sum((output * wave(output.shape, 2)).sum() for output in outputs).backward()


def rates(name, options, adam=False, steps=None):
    """Each group's rate and momentum, after each step. `steps` has the argument of each."""
    groups = [{"params": [torch.zeros(1)]}, {"params": [torch.zeros(1)], "lr": 0.5}]
    optimizer = torch.optim.Adam(groups, lr=2) if adam else torch.optim.SGD(groups, lr=2, momentum=0.5)
    if name == "ChainedScheduler":
        scheduler = lr_scheduler.ChainedScheduler([getattr(lr_scheduler, one)(optimizer, *args) for one, *args in options])
    else:
        scheduler = getattr(swa_utils if name == "SWALR" else lr_scheduler, name)(optimizer, **options)
    steps, results = steps or [None] * 14, []
    for step in steps:
        results += [[group["lr"], group["betas"][0] if adam else group["momentum"]] for group in optimizer.param_groups]
        scheduler.step(*([] if step is None else [step]))
    return {"name": name, "options": options, "adam": adam, "steps": steps, "results": results}


METRICS = [5, 4, 4, 4.1, 3.9, 3.9, 5, 6, 3, 3, 3, 3, 3, 3, 7, 7, 7, 7]
RATES = [
    rates("ConstantLR", {}),
    rates("ConstantLR", {"factor": 0.5, "total_iters": 1}),
    rates("PolynomialLR", {}),
    rates("PolynomialLR", {"total_iters": 9, "power": 0.5}),
    rates("ChainedScheduler", [["ConstantLR", 0.1, 3], ["ExponentialLR", 0.9], ["PolynomialLR", 20, 2]]),
    rates("CosineAnnealingWarmRestarts", {"T_0": 4}),
    rates("CosineAnnealingWarmRestarts", {"T_0": 2, "T_mult": 2, "eta_min": 0.1}),
    rates("CosineAnnealingWarmRestarts", {"T_0": 2, "T_mult": 3}, steps=[0.25, 1.5, None, None, 2, 7.75, None, 1, 30.5, None]),
    rates("CyclicLR", {"base_lr": 0.1, "max_lr": 1, "step_size_up": 3}),
    rates("CyclicLR", {"base_lr": [0.1, 0.2], "max_lr": [1, 3], "step_size_up": 2, "step_size_down": 3, "mode": "triangular2"}, True),
    rates("CyclicLR", {"base_lr": 0, "max_lr": 1, "step_size_up": 4, "mode": "exp_range", "gamma": 0.9, "cycle_momentum": False}),
    rates("OneCycleLR", {"max_lr": 1, "total_steps": 14}),
    rates("OneCycleLR", {"max_lr": [1, 2], "epochs": 5, "steps_per_epoch": 3, "anneal_strategy": "linear", "max_momentum": [0.9, 0.99]}, True),
    rates("OneCycleLR", {"max_lr": 1, "total_steps": 16, "pct_start": 0.25, "three_phase": True, "div_factor": 4, "final_div_factor": 10}),
    rates("ReduceLROnPlateau", {"patience": 1}, steps=METRICS),
    rates("ReduceLROnPlateau", {"factor": 0.5, "patience": 0, "threshold": 0.1, "cooldown": 2, "min_lr": [0.3, 0]}, steps=METRICS),
    rates("ReduceLROnPlateau", {"mode": "max", "patience": 2, "threshold": 1.5, "threshold_mode": "abs", "eps": 0.1}, steps=METRICS),
    rates("SWALR", {"swa_lr": 0.05}),
    rates("SWALR", {"swa_lr": [0.1, 1], "anneal_epochs": 4, "anneal_strategy": "linear"}),
    rates("SWALR", {"swa_lr": 0.1, "anneal_epochs": 0}),
]


def valley(scale=10, **options):
    """Three steps of L-BFGS down Rosenbrock's valley, and the calls of the closure in each."""
    a, b, unused = (wave(shape, at).requires_grad_() for at, shape in enumerate([[2, 2], [2, 2], [3]]))
    optimizer, calls = torch.optim.LBFGS([a, unused, b], **options), []

    def closure():
        calls[-1] += 1
        optimizer.zero_grad()
        loss = ((b - a * a).square() * scale + (a - 1).square()).sum() * (-1 if options.get("maximize") else 1)
        loss.backward()
        return loss

    results = []
    for _ in range(3):
        calls.append(0)
        results += [digest(tensor) for tensor in [optimizer.step(closure), a, b]]
    return {"scale": scale, "options": options, "calls": calls, "results": results}


WOLFE = {"line_search_fn": "strong_wolfe"}
VALLEYS = [
    valley(1),
    valley(lr=0.3, max_iter=5, history_size=3),
    valley(max_iter=1, **WOLFE),
    valley(max_iter=6, **WOLFE),
    valley(100, lr=30, max_iter=4, max_eval=30, history_size=2, **WOLFE),
    valley(lr=1e-3, max_iter=3, max_eval=12, maximize=True, **WOLFE),
    valley(1, max_iter=50, tolerance_grad=1e-2, **WOLFE),
    valley(1, max_iter=50, tolerance_change=1e-3, **WOLFE),
]


def averaged(rule=None, decay=None, use_buffers=False):
    model = filled(nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2)))
    made = {} if rule is None else {rule.split("_", 2)[2]: getattr(swa_utils, rule)(*([decay] if decay else []))}
    average = swa_utils.AveragedModel(model, use_buffers=use_buffers, **made)
    for step in range(4):
        with torch.no_grad():
            model(wave([4, 3], step))
            for parameter in model.parameters():
                parameter += wave(parameter.shape, step)
        average.update_parameters(model)
    results = [digest(tensor) for tensor in average.state_dict().values()]
    swa_utils.update_bn([[wave([4, 3], at)] for at in range(3)], average.eval())
    results.append(digest(average(wave([2, 3], 9))))
    return {"rule": rule, "decay": decay, "useBuffers": use_buffers, "keys": list(average.state_dict()), "results": results}


AVERAGES = [averaged(), averaged("get_swa_avg_fn", None, True), averaged("get_ema_avg_fn", 0.75)]
AVERAGES += [averaged("get_ema_multi_avg_fn", 0.5, True)]


def normed(form, layer, args, shape, **options):
    """Two passes in training and one after `eval()`, with the gradients and the state that they leave."""
    module = getattr(nn, layer)(*args)
    holder = parametrizations if form.startswith("parametrizations") else nn.utils
    filled(getattr(holder, form.split(".")[-1])(module, **options))
    for at, buffer in enumerate(module.buffers()):
        buffer.copy_(wave(buffer.shape, at))
    outputs = [flat(module.train(at < 2)(wave(shape, at)))[0] for at in range(3)]
    backward(outputs)
    results = [*outputs, *(parameter.grad for parameter in module.parameters()), *module.buffers()]
    keys = {key: list(value.shape) for key, value in module.state_dict().items()}
    return {"form": form, "layer": layer, "args": args, "shape": shape, "options": options, "keys": keys, "results": list(map(digest, results))}


NORMS = [
    case
    for prefix in ["", "parametrizations."]
    for case in [
        normed(f"{prefix}weight_norm", "Linear", [3, 2], [4, 3]),
        normed(f"{prefix}weight_norm", "Conv1d", [2, 3, 2], [1, 2, 4], dim=2),
        normed(f"{prefix}weight_norm", "Linear", [3, 2], [4, 3], dim=None),
        normed(f"{prefix}weight_norm", "GRU", [3, 2], [4, 3], name="weight_hh_l0"),
        normed(f"{prefix}spectral_norm", "Conv2d", [2, 3, 2], [1, 2, 3, 3]),
        normed(f"{prefix}spectral_norm", "ConvTranspose1d", [2, 3, 2], [1, 2, 3], n_power_iterations=3),
        normed(f"{prefix}spectral_norm", "Linear", [3, 2], [4, 3], name="bias"),
    ]
]


def packed(layer, options, lengths, states=(), batch_first=False):
    module = filled(getattr(nn, layer)(3, 4, **options))
    sequences = [wave([length, 3], at).requires_grad_() for at, length in enumerate(lengths)]
    padded = rnn.pad_sequence(sequences, batch_first, 7.0)
    steps = rnn.pack_padded_sequence(padded, lengths, batch_first, lengths == sorted(lengths, reverse=True))
    state = [wave(shape, 5).requires_grad_() for shape in states]
    output, final = module(steps, tuple(state) if len(state) == 2 else state[0] if state else None)
    outputs = [padded, rnn.pad_packed_sequence(output, batch_first, -1.0, 6)[0], *flat(final)]
    backward(outputs)
    results = [*outputs, steps.batch_sizes, *(tensor.grad for tensor in [*sequences, *state, *module.parameters()])]
    return {"layer": layer, "options": options, "lengths": lengths, "states": states, "batchFirst": batch_first, "results": list(map(digest, results))}


PACKED = [
    packed("RNN", {}, [4, 2, 2, 1]),
    packed("RNN", {"nonlinearity": "relu", "bidirectional": True}, [3, 3]),
    packed("GRU", {"num_layers": 2, "bidirectional": True, "batch_first": True}, [2, 5, 1, 2], [[4, 4, 4]], True),
    packed("LSTM", {}, [1]),
    packed("LSTM", {"num_layers": 2, "bidirectional": True, "proj_size": 2}, [1, 4, 3], [[4, 3, 2], [4, 3, 4]]),
]


def hooked(needs_grad):
    """What the hooks of a layer with two inputs see, and the gradients once they have scaled them."""
    module, seen = filled(nn.Bilinear(2, 3, 2)), []
    inputs = [wave([4, 2], 0).requires_grad_(needs_grad), wave([4, 3], 1)]

    def after(_, grad_input, grad_output):
        seen.extend(flat([grad_input, grad_output]))
        return tuple(None if grad is None else grad * 3 for grad in grad_input)

    module.register_full_backward_pre_hook(lambda _, grads: (grads[0] * 2,))
    module.register_full_backward_hook(after)
    backward([module(*inputs).sin()])
    return {"needsGrad": needs_grad, "results": list(map(digest, flat([seen, inputs[0].grad, module.weight.grad])))}


sections = {"rates": RATES, "valley": VALLEYS, "averaged": AVERAGES, "normed": NORMS, "packed": PACKED}
sections["hooked"] = [hooked(True), hooked(False)]
lines = [json.dumps({"section": name, **case}, separators=(",", ":")) for name, cases in sections.items() for case in cases]
pathlib.Path(__file__).with_suffix(".jsonl").write_text("\n".join(lines) + "\n")
