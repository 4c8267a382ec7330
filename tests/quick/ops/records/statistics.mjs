import { indices, input, notDifferentiable, positive, sample } from "../../../support/records.mjs";

const MATRIX = [2, 3];
const each = (names, samples) => Object.fromEntries(names.split(" ").map((name) => [name, samples(name)]));

export default {
  ...each("all any countNonzero isnan isinf isposinf isneginf isfinite signbit isclose", () => notDifferentiable),
  ...each("var std varMean stdMean nansum nanmean logsumexp", (name) => [
    sample([MATRIX], (x) => x[name]()),
    sample([MATRIX], (x) => x[name](1, { keepdim: true })),
  ]),
  ...each("unique uniqueConsecutive bincount histc", () => notDifferentiable),
  ...each("median nanmedian", (name) => [sample([MATRIX], (x) => x[name]()), sample([MATRIX], (x) => x[name](1))]),
  ...each("quantile nanquantile", (name) => [
    sample([MATRIX, input([2], 0.1, 0.9)], (x, q) => x[name](q, 1)),
    sample([MATRIX], (x) => x[name](0.3, { interpolation: "midpoint" })),
  ]),
  norm: [2, 1, 3, 0.5, -1, Infinity, -Infinity].map((p) => sample([MATRIX], (x) => x.norm(p, 1))),
  cdist: [[1], [2], [3], [2, "use_mm_for_euclid_dist"]].map((options) =>
    sample([[2, 2, 3], MATRIX], (x, y) => x.cdist(y, ...options)),
  ),
  cov: [sample([MATRIX, positive([3])], (x, weights) => x.cov(1, indices([1, 2, 3]), weights))],
  corrcoef: [sample([[2, 4]], (x) => x.corrcoef().select(0, 0).select(0, 1))],
};
