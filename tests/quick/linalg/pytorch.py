"""Writes pytorch.jsonl: a line for each call, with its op, arguments, options and PyTorch's results.

Run it by hand with PyTorch and SciPy. SciPy answers where PyTorch's own functions have only seven digits.
"""

import json
import math
import re
from pathlib import Path

import torch
from scipy import special

torch.manual_seed(0)
torch.set_default_dtype(torch.float64)
lines = []


def camel(name):
    return re.sub("_(.)", lambda match: match[1].upper(), name)


def number(value):
    return float(f"{value:.13g}") if math.isfinite(value) else json.dumps(value)


def encode(value):
    if not torch.is_tensor(value):
        return str(value)[6:] if isinstance(value, torch.dtype) else value
    parts = torch.view_as_real(value.resolve_conj()) if value.is_complex() else value
    return {"dtype": encode(value.dtype), "shape": list(value.shape), "data": [*map(number, parts.flatten().tolist())]}


def call(op, *args, using=None, **options):
    function = torch
    for name in op.split("."):
        function = getattr(function, name)
    results = (using or function)(*args, **options)
    results = [results] if torch.is_tensor(results) else results
    options = {camel(name): encode(value) for name, value in options.items()}
    lines.append(json.dumps([camel(op), [*map(encode, args)], options, [*map(encode, results)]], separators=(",", ":")))


def real(*shape):
    return torch.randint(-99, 100, shape) / 32


def cplx(*shape):
    return torch.complex(real(*shape), real(*shape))


for make in (real, cplx):
    a, b, tall = make(3, 3), make(3, 2), make(4, 2)
    factors, pivots = torch.linalg.lu_factor(a)
    lower = torch.linalg.cholesky(a @ a.mH)
    for op in ("linalg.lu_factor", "linalg.qr", "geqrf", "linalg.pinv", "linalg.cond", "linalg.vander"):
        call(op, tall)
    for op in ("linalg.slogdet", "logdet", "linalg.inv_ex", "linalg.matrix_exp"):
        call(op, a)
    call("linalg.lu_solve", factors, pivots, b, adjoint=True)
    call("linalg.lu_solve", factors, pivots, b.T, left=False)
    call("cholesky_solve", b, lower)
    call("cholesky_inverse", lower.mH, upper=True)
    call("linalg.householder_product", tall, make(2))
    call("linalg.cond", a, "fro")
    call("norm", tall, "nuc")
    call("linalg.tensorsolve", make(2, 4, 2), make(4), dims=[0, 2])
    for driver in ("gels", "gelsy", "gelsd"):
        call("linalg.lstsq", tall, make(4), driver=driver)
    for op in ("hfft", "hfft2", "irfftn", "ifft2"):
        call(f"fft.{op}", make(2, 3), norm="forward")

for op in ("ihfft", "ihfft2", "ihfftn"):
    call(f"fft.{op}", real(2, 5), norm="ortho")
for n in (1, 4, 5):
    for op in ("fftfreq", "rfftfreq"):
        call(f"fft.{op}", n, 0.3, dtype=torch.float64)
    for op in ("hann", "hamming", "blackman", "bartlett", "kaiser"):
        call(f"{op}_window", n, n == 4, dtype=torch.float64)

line = torch.tensor([-600, -26, -8, -6.5, -1.5, -1e-5, 0, 0.5, 3, 11, 13, 24, 26, 600, math.nan])
positive = torch.tensor([-1, 0, 1e-9, 0.3, 2, 9, 40, 600])
for op in ("erfcx", "i0", "i0e", "i1", "i1e", "log_ndtr", "entr", "spherical_bessel_j0"):
    call(f"special.{op}", line)
for op in ("modified_bessel_k0", "modified_bessel_k1", "scaled_modified_bessel_k0", "scaled_modified_bessel_k1"):
    call(f"special.{op}", positive)
for op, function, x in [("ndtr", special.ndtr, line), ("airy_ai", lambda x: special.airy(x)[0], line[1:-2])]:
    call(f"special.{op}", x, using=lambda x: torch.tensor(function(x.numpy())))
for op in ("j0", "j1", "y0", "y1"):
    call(f"special.bessel_{op}", positive, using=lambda x: torch.tensor(getattr(special, op)(x.numpy())))
call("special.ndtri", torch.tensor([-0.1, 0, 1e-300, 1e-12, 0.2, 0.5 - 2**-12, 0.5, 0.9, 1, 1.1]))
call("special.zeta", torch.tensor([[1.0], [1.25], [3], [40]]), torch.tensor([-20.5, -1, 0.125, 1, 1e4]))
call("special.multigammaln", positive[4:], 3)
for op in ("gammainc", "gammaincc"):
    shapes, points = torch.tensor([[0.01], [1], [7.5], [300]]), torch.tensor([0, 0.5, 1.1, 9, 310, math.inf])
    call(f"special.{op}", shapes, points, using=lambda a, x: torch.tensor(getattr(special, op)(a.numpy(), x.numpy())))
for op in [name for name in torch.special.__all__ if "polynomial" in name]:
    call(f"special.{op}", torch.tensor([-1.5, 0.3, 0.3, 0.3, 0.9]), torch.tensor([3.0, -1, 0, 1, 9]))

# Both sides of each branch cut, the origin, and sizes whose squares are out of range.
z = torch.complex(
    torch.tensor([-2, -2, 2, 2, 0.0, -0.0, 0.5, -3, 1e-9, 0]), torch.tensor([0.0, -0.0, 0.0, -0.0, 2, 2, -0.25, 30, 1e-9, 0])
)
for op in "sqrt log log1p log2 exp expm1 exp2 sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh sgn angle".split():
    call(op, z)
call("pow", z, cplx(10).abs() + 0.5j)
extreme = torch.tensor([1e200 + 3e200j, 1e-200 - 2e-200j])
call("abs", extreme)
call("sqrt", extreme)
call("div", extreme.conj(), extreme)

Path(__file__).with_name("pytorch.jsonl").write_text("\n".join(lines) + "\n")
