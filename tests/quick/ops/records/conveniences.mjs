import * as m from "margay";
import { indices, input, notDifferentiable, positive, sample } from "../../../support/records.mjs";

const F = m.nn.functional;
const MATRIX = [2, 3];
const each = (names, samples) => Object.fromEntries(names.split(" ").map((name) => [name, samples(name)]));
const rising = (steps) => steps.cumsum(0).sub(2);
const signs = (like) => m.tensor([1, -1, 1], { dtype: like.dtype });

export default {
  ...each("histogram unravelIndex isreal gcd lcm heaviside", () => notDifferentiable),
  // These draw anew on each call. `noisy.test.mjs` and `pytorch.py` cover their gradients.
  ...each("gumbelSoftmax alphaDropout featureAlphaDropout svdLowrank pcaLowrank", () => notDifferentiable),
  ...each("trapezoid cumulativeTrapezoid dist ldexp logaddexp2", (name) => [
    sample([MATRIX, [3]], (x, y) => m[name](x, y)),
  ]),
  ...each("mode aminmax atleast1d atleast2d atleast3d diagflat fliplr flipud msort pdist rrelu", (name) => [
    sample([MATRIX], (x) => m[name](x)),
  ]),
  ...each("columnStack rowStack dstack blockDiag cartesianProd", (name) => [
    sample([[2], [2]], (x, y) => m[name]([x, y])),
  ]),
  ...each("hsplit vsplit dsplit", (name) => [sample([[2, 2, 2]], (x) => x[name](2))]),
  gradient: [sample([MATRIX, positive([3])], (y, steps) => m.gradient(y, [rising(steps)], 1, 2))],
  interp: [sample([[5], input([3], 0.7, 1.3), [3]], (x, steps, y) => m.interp(x, rising(steps), y))],
  combinations: [sample([[3]], (x) => m.combinations(x))],
  indexReduce: ["prod", "mean", "amax"].map((reduce) =>
    sample([MATRIX, [3, 3]], (x, y) => x.indexReduce(0, indices([1, 1, 0]), y, reduce)),
  ),
  sliceScatter: [sample([MATRIX, [2, 2]], (x, y) => x.sliceScatter(y, 1, 1))],
  selectScatter: [sample([MATRIX, [2]], (x, y) => x.selectScatter(y, 1, 1))],
  diagonalScatter: [sample([MATRIX, [2]], (x, y) => x.diagonalScatter(y))],
  renorm: [sample([MATRIX], (x) => x.renorm(2, 1, 1.5))],
  addr: [sample([MATRIX, [2], [3]], (x, a, b) => x.addr(a, b))],
  affineGrid: [sample([[1, 2, 3]], (theta) => F.affineGrid(theta, [1, 1, 2, 2]))],
  channelShuffle: [sample([[1, 4, 2]], (x) => F.channelShuffle(x, 2))],
  ...each("lpPool1d lpPool2d lpPool3d", (name) => [
    sample([positive([1, ...Array(Number(name[6])).fill(2)])], (x) => F[name](x, 3, 2)),
  ]),
  ...each("hingeEmbeddingLoss softMarginLoss multilabelSoftMarginLoss poissonNllLoss", (name) => [
    sample([MATRIX], (x) => F[name](x, signs(x))),
  ]),
  multiMarginLoss: [sample([MATRIX], (x) => F.multiMarginLoss(x, indices([2, 0]), 2))],
};
