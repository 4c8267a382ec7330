"""Writes pytorch.jsonl. Run it by hand with PyTorch."""

import re
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "support"))
import torch
from recorder import Recorder

recorder = Recorder(
    loc=[[-1.5], [0.75]],
    scale=[0.25, 1.25, 3.5],
    shape=[[0.375], [4.5]],
    other=[2.5, 0.625, 1.5],
    real=[[[-2.25]], [[0.875]]],
    unit=[[[0.125]], [[0.625]]],
    chance=[0.0625, 0.5, 0.875],
    sure=[0, 1, 0.25],
    table=[[0.5, -1, 2], [-3, 0.25, 0]],
    masked=[[0.5, -float("inf"), 2], [-float("inf"), 0.25, 0]],
    shares=[[[0.125, 0.25, 0.625]], [[0.5, 0.4375, 0.0625]]],
    bits=[[0], [1]],
    counts=[[0], [2], [5]],
    labels=torch.tensor([[0], [2], [1]]),
    hot=[[[0, 0, 1]], [[1, 0, 0]]],
    root=[[[1.5, 0, 0], [0.5, 0.75, 0], [-1, 0.25, 2]], [[0.5, 0, 0], [0, 1, 0], [0.25, -0.5, 1.25]]],
)
MATRIX = "root.matmul(root.mT)"

# Each distribution, with outcomes to ask about.
SIMPLE = {
    "D.Normal(loc, scale)": "real",
    'D.Normal(**{"loc": 2, "scale": other})': "real",
    "D.LogNormal(loc, chance)": "unit",
    "D.LogNormal(other, 0.5)": "unit",
    "D.Uniform(loc.sub(1), scale.add(1))": "unit",
    "D.Uniform(chance.mul(0.125), 0.75)": "unit",
    "D.Laplace(loc, scale)": "real",
    "D.Laplace(other, 2)": "real",
    "D.StudentT(other, loc, scale)": "real",
    "D.StudentT(shape)": "real",
    "D.Exponential(scale)": "unit",
    "D.Exponential(shape)": "unit",
    "D.Gamma(shape, scale)": "unit",
    "D.Gamma(other, 2)": "unit",
    "D.Chi2(other)": "unit",
    "D.Beta(shape, other)": "unit",
    "D.Beta(2, scale)": "unit",
    "D.Dirichlet(shape.mul(other))": "shares",
    "D.Dirichlet(scale)": "shares",
    "D.Bernoulli(chance)": "bits",
    'D.Bernoulli(**{"logits": table})': "bits",
    "D.Binomial(5, chance)": "counts.detach()",
    'D.Binomial(5, **{"logits": other})': "counts.detach()",
    "D.Poisson(scale)": "counts",
    "D.Poisson(other.mul(9))": "counts",
    "D.Categorical(other)": "labels",
    'D.Categorical(**{"logits": table})': "labels",
    "D.OneHotCategorical(scale)": "hot",
    'D.OneHotCategorical(**{"logits": table})': "hot",
    f"D.MultivariateNormal(other, {MATRIX})": "shares",
    f'D.MultivariateNormal(table, **{{"precision_matrix": {MATRIX}}})': "shares",
    'D.MultivariateNormal(table, **{"scale_tril": root.select(0, 0).tril()})': "shares",
    "D.Independent(D.Normal(loc, scale), 1)": "shares",
    "D.Independent(D.Laplace(table, 2), 1)": "shares",
}
TRANSFORMS = {
    "D.ExpTransform()": "table",
    "D.SigmoidTransform()": "table",
    "D.TanhTransform()": "table",
    "D.SoftplusTransform()": "table",
    "D.AffineTransform(loc, other.sub(2))": "table",
    "D.AffineTransform(1, -3, 1)": "table",
    "D.PowerTransform(other.sub(2))": "table.exp()",
    "D.StickBreakingTransform()": "table",
    "D.ReshapeTransform([2, 3], [6])": "table",
    "D.IndependentTransform(D.ExpTransform(), 1)": "table",
    "D.ComposeTransform([D.AffineTransform(loc, 2), D.StickBreakingTransform(), D.ExpTransform().inv])": "table",
    "D.CumulativeDistributionTransform(D.Normal(loc, other))": "table",
    "D.SigmoidTransform().inv": "table.sigmoid()",
}
OTHERS = {
    "D.Bernoulli(sure)": None,
    'D.Categorical(**{"logits": masked})': "labels",
    "D.Categorical(sure)": None,
    "D.Independent(D.Gamma(shape, other), 2)": "table.exp()",
    "D.MixtureSameFamily(D.Categorical(chance), D.Normal(table, scale))": "real",
    'D.MixtureSameFamily(D.Categorical(**{"logits": table}), D.Gamma(shape, other))': "unit",
    f"D.MixtureSameFamily(D.Categorical(shape.flatten()), D.MultivariateNormal(table, {MATRIX}))": "shares",
    "D.TransformedDistribution(D.Normal(loc, scale), [D.TanhTransform(), D.AffineTransform(0.25, -2)])": "unit",
    "D.TransformedDistribution(D.Exponential(shape), D.PowerTransform(other))": "unit",
    "D.TransformedDistribution(D.Normal(loc.flatten(), 2), D.StickBreakingTransform())": "shares",
    "D.TransformedDistribution(D.Dirichlet(other), D.AffineTransform(0, 2))": "shares.mul(2)",
    "D.Normal(loc, scale).expand([2, 2, 3])": "real",
    "D.LogNormal(other, 0.5).expand([2, 3])": "unit",
    "D.Independent(D.Beta(other, 2), 1).expand([2])": "shares",
    "D.Binomial(5, chance).expand([3, 3])": "counts.detach()",
    "D.OneHotCategorical(scale).expand([2])": "hot",
    f"D.MultivariateNormal(other, {MATRIX}).expand([2, 2])": "shares",
}


def attempt(source, **options):
    """Records a member only if PyTorch has it."""
    try:
        recorder.record(source, **options)
    except (NotImplementedError, AttributeError):
        pass


for made, value in {**SIMPLE, **OTHERS}.items():
    for member in "mean mode variance stddev entropy() enumerate_support() probs logits scale_tril precision_matrix".split():
        attempt(f"{made}.{member}")
    if value is not None:
        recorder.record(f"{made}.log_prob({value})")
        attempt(f"{made}.cdf({value})")
        attempt(f"{made}.icdf(unit)")
recorder.record("D.Gamma(shape.detach(), scale).cdf(unit)")
recorder.record("D.Bernoulli(chance).enumerate_support(False)")
recorder.record("D.Normal(loc, scale).perplexity()")

for made, x in {**TRANSFORMS, "D.AbsTransform()": "table", "D.SoftmaxTransform()": "table", "D.LowerCholeskyTransform()": "root"}.items():
    y, called = f"{made}.forward({x})", f"{made}({x})"
    recorder.record(y, using=called)
    recorder.record(f"{made}.inv.forward({y})", using=f"{made}.inv({called})")
    attempt(f"{made}.log_abs_det_jacobian({x}, {y})", using=f"{made}.log_abs_det_jacobian({x}, {called})")

# Every pair that PyTorch has a rule for.
family = lambda made: made.split("(")[0]
VECTORS = re.compile("Dirichlet|Categorical|Multivariate|Independent")
firsts = {family(made): made for made in reversed(SIMPLE)}
for p in SIMPLE:
    for q in SIMPLE:
        across = not (VECTORS.search(p) or VECTORS.search(q)) and (q == firsts[family(q)] or family(q) == "D.Uniform")
        if across or family(p) == family(q):
            # Some of its rules fail, or give the wrong shape, unless both have one batch shape.
            batch = f"m.broadcast_shapes({p}.batch_shape, {q}.batch_shape)"
            attempt(f"D.kl_divergence({p}, {q})", using=f"D.kl_divergence({p}.expand({batch}), {q}.expand({batch}))")
for p, q in [("sure", "chance"), ("chance", "sure"), ("sure", "sure")]:
    for name in ("Bernoulli", "Categorical"):
        recorder.record(f"D.kl_divergence(D.{name}({p}), D.{name}({q}))", gradients=False)
recorder.record("D.kl_divergence(D.Binomial(7, chance), D.Binomial(5, chance))", gradients=False)

recorder.write(Path(__file__).with_name("pytorch.jsonl"))
