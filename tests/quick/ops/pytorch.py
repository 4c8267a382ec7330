"""Writes pytorch.jsonl. Run it by hand with PyTorch and NumPy."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "support"))
import torch
from recorder import Recorder

torch.manual_seed(0)
shuffled = lambda *shape: (torch.randperm(torch.Size(shape).numel()).view(shape) - torch.Size(shape).numel() / 2 + 0.25) / 8
recorder = Recorder(
    scalar=1.5,
    vec=[0.5, -1.25, 2, 0.75],
    knots=[-1, 0.25, 0.5, 2.5],
    mat=shuffled(3, 4),
    tall=shuffled(7, 3),
    cube=shuffled(2, 3, 4),
    images=shuffled(1, 4, 3, 5),
    ties=[[2, 1, 2, 1, 3], [0, 5, 5, 4, 5], [9, 8, 7, 6, 5]],
    signs=torch.tensor([[1, -1, 1, -1], [-1, -1, 1, 1], [1, 1, -1, 1]]),
    picks=torch.tensor([2, 0, 2]),
    whole=torch.tensor([12, -18, 0, 7, 1836311903]),
    theta=shuffled(2, 2, 3),
    thin=shuffled(9, 3) @ shuffled(3, 7),
)

CALLS = """
m.trapezoid(mat)
m.trapezoid(mat, knots)
m.trapezoid(cube, mat.cumsum(0), **{"dim": 1})
m.trapezoid(cube, **{"dx": 0.25, "dim": 0})
m.trapezoid(tall, tall.select(1, 0), **{"dim": 0})
m.trapz(vec.narrow(0, 0, 1))
m.cumulative_trapezoid(cube, knots)
m.cumulative_trapezoid(mat, **{"dx": 2, "dim": 0})
m.gradient(mat)
m.gradient(mat, **{"spacing": [0.5, 2], "edge_order": 2})
m.gradient(cube, **{"spacing": [knots], "dim": [-1], "edge_order": 2})
m.gradient(cube, **{"spacing": [knots, vec.narrow(0, 0, 2)], "dim": [2, 0]})
m.gradient(cube, **{"spacing": 3, "dim": 1})
ties.mode()
ties.mode(0, True)
signs.mode(1)
cube.mode(1)
scalar.mode()
mat.aminmax()
ties.aminmax(**{"dim": 1, "keepdim": True})
signs.aminmax(**{"dim": 0})
cube.detach().histogram(5)
ties.detach().histogram(3, **{"range": [0, 6]})
ties.detach().histogram(4, **{"range": [2, 2]})
mat.detach().histogram(knots.detach(), **{"weight": mat.detach().exp(), "density": True})
scalar.detach().histogram(2)
vec.detach().narrow(0, 0, 0).histogram(2)
m.unravel_index(picks, [2, 2])
m.unravel_index(signs.mul(17), [2, 3, 4])
mat.clone().fill_diagonal_(7)
tall.clone().fill_diagonal_(7, True)
tall.clone().fill_diagonal_(-1)
cube.narrow(1, 0, 2).narrow(2, 0, 2).clone().fill_diagonal_(0.5)
m.atleast_1d(scalar)
m.atleast_2d(scalar, vec, mat)
m.atleast_3d([scalar, vec, mat, cube])
m.atleast_3d(vec)
m.column_stack([vec, mat.t()])
m.column_stack([scalar, scalar])
m.row_stack([vec, mat])
m.dstack([mat, mat.exp()])
m.dstack([vec, knots])
mat.hsplit(2)
vec.hsplit([1, 3])
tall.vsplit([2])
cube.dsplit(2)
mat.diagflat(-1).sum(0)
m.block_diag(mat, vec, scalar)
m.cartesian_prod(vec, knots.narrow(0, 0, 2))
m.cartesian_prod(vec)
m.combinations(vec)
m.combinations(vec, 3, True)
m.combinations(vec, 5)
mat.slice_scatter(tall.narrow(0, 0, 3).narrow(1, 0, 2), 1, 1, 4, 2)
cube.select_scatter(mat, 0, -1)
mat.diagonal_scatter(vec.narrow(0, 0, 3), 1)
mat.fliplr()
cube.flipud()
mat.msort()
mat.dist(vec)
mat.dist(vec, 1)
m.pdist(tall)
F.pdist(mat, 3)
mat.renorm(2, 0, 1)
cube.renorm(1, -1, 5)
ties.detach().sub(2).heaviside(scalar.detach())
mat.ldexp(vec)
mat.logaddexp2(vec)
mat.isreal()
mat.addr(vec.narrow(0, 0, 3), knots, **{"beta": 0.5, "alpha": -2})
m.vander(vec.detach())
m.vander(picks, 4, True)
m.gcd(whole, whole.flip(0).sub(701408733).add(whole))
m.gcd(whole, picks.unsqueeze(1).mul(3))
m.lcm(whole, picks.unsqueeze(1).mul(3))
mat.true_divide(vec)
mat.detach().clone().resize_(2, 2)
mat.detach().clone().t().resize_([2, 5])
F.affine_grid(theta, [2, 1, 3, 4])
F.affine_grid(theta, [2, 1, 2, 5], True)
F.affine_grid(theta, [2, 1, 1, 2], True)
F.affine_grid(cube, [2, 1, 2, 1, 3], **{"align_corners": False})
F.rrelu(mat, 0.25, 0.5)
F.alpha_dropout(mat)
F.channel_shuffle(images, 2)
F.lp_pool1d(cube, 2, 2)
F.lp_pool2d(images.abs(), 1.5, [2, 3], 2, True)
F.lp_pool3d(images, 4, 2, 1)
F.hinge_embedding_loss(mat, signs, 0.5)
F.hinge_embedding_loss(mat, signs, **{"reduction": "none"})
F.soft_margin_loss(mat, signs.to(m.float64))
F.multilabel_soft_margin_loss(mat, signs.relu(), vec, **{"reduction": "none"})
F.multilabel_soft_margin_loss(mat, signs.relu())
F.multi_margin_loss(mat, picks)
F.multi_margin_loss(mat, picks, 2, 0.5, vec.detach(), **{"reduction": "none"})
F.multi_margin_loss(vec, picks.select(0, 1), **{"reduction": "none"})
F.poisson_nll_loss(ties.flip(0).log1p(), ties.detach(), **{"full": True})
F.poisson_nll_loss(mat.exp(), vec.abs(), False, **{"reduction": "sum"})
m.svd_lowrank(thin, 3)[1]
m.svd_lowrank(tall.t(), 3, 0, scalar)[1]
m.svd_lowrank(cube)[1]
m.svd_lowrank(tall)[0].abs()
m.pca_lowrank(tall)[2].abs()
m.pca_lowrank(tall, 3, False)[1]
m.pca_lowrank(cube.mT)[1]
"""
for call in CALLS.strip().split("\n"):
    recorder.record(call, gradients="thin" not in call and "aminmax" not in call)
for reduce in ("prod", "mean", "amax", "amin"):
    recorder.record(f'mat.index_reduce(0, picks, cube.select(0, 1).add(0.0625), "{reduce}")')
    recorder.record(f'mat.clone().index_reduce_(-1, picks, tall.narrow(0, 0, 3), "{reduce}", **{{"include_self": False}})')
LAYERS = {
    "HingeEmbeddingLoss(0.25)": "mat, signs",
    'SoftMarginLoss(**{"reduction": "sum"})': "mat, signs.to(m.float64)",
    "MultiLabelSoftMarginLoss(vec.detach())": "mat, signs.relu()",
    "MultiMarginLoss(2, 0.5)": "mat, picks",
    "PoissonNLLLoss(False, True)": "mat.exp(), signs.add(2).to(m.float64)",
    "LPPool1d(2, 3, 1)": "cube",
    "LPPool2d(2, 2)": "images",
    "LPPool3d(2, 2, 2, True)": "images",
    "ChannelShuffle(2)": "images",
    "RReLU().eval()": "mat",
}
for layer, inputs in LAYERS.items():
    recorder.record(f"new m.nn.{layer}.forward({inputs})", using=f"m.nn.{layer}({inputs})")
recorder.record("mat.quantile([0.1, 0.75], 1)", using="mat.quantile(m.tensor([0.1, 0.75]), 1)")
recorder.record("mat.nanquantile([0.5])", using="mat.nanquantile(m.tensor([0.5]))")

# PyTorch has no interp, so NumPy answers.
for points in ("cube.mul(2)", "knots"):
    for options in ("", ", -9, 9", ", None, None, 2"):
        arrays = f"*[x.detach().numpy() for x in ({points}, knots, vec)]"
        using = f'm.tensor(__import__("numpy").interp({arrays}{options}))'
        recorder.record(f"m.interp({points}, knots, vec{options})", using=using)

recorder.write(Path(__file__).with_name("pytorch.jsonl"))
