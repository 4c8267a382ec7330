"""Records what PyTorch gives for expressions, for recorded.mjs to compare with.

An expression is Python that becomes JavaScript by a few changes of spelling. Keyword arguments are written **{"name": x}.
"""

import json
import math
import re
import warnings

import torch

torch.set_default_dtype(torch.float64)
warnings.simplefilter("ignore")
NAMESPACES = {"m": torch, "F": torch.nn.functional, "D": torch.distributions}


def as_javascript(source):
    source = re.sub(r"(?<=[a-z\d])_([a-z\d])", lambda match: match[1].upper(), source)
    source = re.sub(r"\bD\.([A-Z])", r"new D.\1", source).replace("**", "")
    source = re.sub(r"\bm\.(float64|int64|bool)\b", r'"\1"', source)
    return re.sub(r"\b(True|False|None)\b", lambda match: {"None": "null"}.get(match[1], match[1].lower()), source)


def numbers(tensor):
    values = tensor.detach().double().flatten().tolist()
    return [(int(x) if x.is_integer() else float(f"{x:.12g}")) if math.isfinite(x) else json.dumps(x) for x in values]


def encode(tensor):
    return [str(tensor.dtype)[6:], list(tensor.shape), numbers(tensor)]


class Recorder:
    def __init__(self, **inputs):
        """Each input is a tensor, or numbers for a float64 one."""
        self.inputs = {name: x if torch.is_tensor(x) else torch.tensor(x, dtype=torch.float64) for name, x in inputs.items()}
        self.lines = [{name: encode(x) for name, x in self.inputs.items()}]

    def record(self, source, using=None, gradients=True):
        """`using` is the Python to run instead, where `source` cannot be spelt for both languages."""
        inputs = {name: x.clone().requires_grad_(x.is_floating_point()) for name, x in self.inputs.items()}
        results = eval(using or source, {**NAMESPACES, **inputs})
        results = [results] if torch.is_tensor(results) else list(results)
        terms = [(x.flatten() * torch.arange(1, x.numel() + 1).cos())[x.flatten().isfinite()].sum() for x in results if x.requires_grad]
        grads = {}
        if terms and gradients:
            sum(terms).backward()
            grads = {name: numbers(x.grad) for name, x in inputs.items() if x.grad is not None}
        self.lines.append([as_javascript(source), [*map(encode, results)], grads])

    def write(self, path):
        path.write_text("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in self.lines))
