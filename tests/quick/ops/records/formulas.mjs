import * as m from "margay";
import { input, notDifferentiable, positive, sample } from "../../../support/records.mjs";

const MATRIX = [2, 3];
const CUBE = [2, 2, 2];
const each = (names, samples) => Object.fromEntries(names.split(" ").map((name) => [name, samples(name)]));
const method =
  (...shapes) =>
  (name) => [sample(shapes, (x, ...rest) => x[name](...rest))];
const scaled = (name, ...shapes) =>
  [{}, { beta: 0.5, alpha: -2 }, { beta: 0 }].map((options) => sample(shapes, (x, a, b) => x[name](a, b, options)));
const einsum = (equation, ...shapes) => sample(shapes, (...operands) => m.einsum(equation, operands));

export default {
  ...each("bitwiseNot bernoulli multinomial poisson binomial", () => notDifferentiable),
  ...each("deg2rad rad2deg sinc sgn angle real conj nanToNum digamma", method(MATRIX)),
  ...each("clampMin clampMax fmax fmin inner cross", method(MATRIX, [1, 3])),
  ...each("addcmul addcdiv", (name) => [sample([MATRIX, [3], positive([2, 1])], (x, a, b) => x[name](a, b, 0.3))]),
  logit: [undefined, 0.3].map((eps) => sample([input([5], 0.1, 0.9)], (x) => x.logit(eps))),
  polygamma: [1, 2].map((n) =>
    sample([input([3], -0.7, -0.3), positive([2])], (x, y) => [x.polygamma(n), m.polygamma(n, y)]),
  ),

  ...each("outer", method([2], [3])),
  ...each("kron", method([2, 2], [3])),
  addmm: scaled("addmm", [2], MATRIX, [3, 2]),
  addmv: scaled("addmv", [2], MATRIX, [3]),
  baddbmm: scaled("baddbmm", [2, 1], CUBE, CUBE),
  tensordot: [
    sample([[2, 3, 2], MATRIX], (a, b) =>
      a.tensordot(b, [
        [1, 0],
        [1, 0],
      ]),
    ),
  ],
  einsum: [einsum("bij,bjk->kbi", CUBE, CUBE), einsum("iij,...j", CUBE, [3, 1]), einsum("i,ij,j->", [2], MATRIX, [3])],
  hstack: [sample([[2], []], (...parts) => m.hstack(parts))],
  vstack: [sample([[3], MATRIX], (...parts) => m.vstack(parts))],
};
