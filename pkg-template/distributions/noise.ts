// The draws that samples are made from. Gamma and Dirichlet draws have gradients in their concentrations.
import { each, record, wrt } from "../autograd/derivative.js";
import { withRecording } from "../autograd/mode.js";
import * as m from "../generated/namespaces/root.js";
import { workingDType } from "../ops/dims.js";
import { wideUniform } from "../ops/random.js";
import { accepted } from "../ops/rejection.js";
import type { Tensor } from "../tensor/tensor.js";
import { dirichletSlope, gammaSlope } from "./implicit.js";
import { insideUnit, type Shape } from "./shared.js";

/** Uniform draws that are neither 0 nor 1, in the dtype in which `like` computes. */
export const openUniform = (shape: Shape, like: Tensor): Tensor =>
  wideUniform(shape)
    .to(workingDType(like))
    .clamp(2 ** -64, 1 - m.finfo(workingDType(like)).eps / 2);

export const standardNormal = (shape: Shape, like: Tensor): Tensor => m.randn(shape, workingDType(like)).to(like.dtype);

/** A round accepts at least 95 % of its proposals. */
const ROUNDS = 6;

/**
 * The method of Marsaglia and Tsang (2000). It draws for a concentration of one more, which a power of a uniform draw
 * then scales down. That factor may underflow, so it is given apart, as its logarithm.
 */
function gammaParts(concentration: Tensor): [draw: Tensor, logFactor: Tensor] {
  const { shape } = concentration;
  const alpha = concentration.to(workingDType(concentration));
  const d = alpha.add(2 / 3);
  const c = d.mul(9).rsqrt();
  const cubes = accepted(ROUNDS, m.onesLike(d), () => {
    const x = m.randn(shape, d.dtype);
    // This is NaN where `1 + c x` is negative, and the comparison then fails.
    const logCube = c.mul(x).log1p().mul(3);
    const bound = x.square().mul(0.5).add(logCube.sub(logCube.expm1()).mul(d));
    return [logCube.exp(), m.rand(shape, d.dtype).log().lt(bound)];
  });
  return [cubes.mul(d), openUniform(shape, d).log().div(alpha)];
}

const GAMMA = /* @__PURE__ */ each<null>(/* @__PURE__ */ wrt("a out", (g, { a, out }) => g.mul(gammaSlope(a, out))));

/** A gamma draw of rate 1 for each concentration. It is never 0. */
export function standardGamma(concentration: Tensor): Tensor {
  const result = withRecording(false, () => {
    const [draw, logFactor] = gammaParts(concentration);
    return draw.mul(logFactor.exp()).to(concentration.dtype).clampMin(m.finfo(concentration.dtype).tiny);
  });
  return record("standardGamma", GAMMA, [concentration], null, result);
}

// When one share grows, the others shrink in proportion to themselves.
const DIRICHLET = /* @__PURE__ */ each<null>(
  /* @__PURE__ */ wrt("a out", (g, { a, out }) => g.sub(g.mul(out).sum(-1, true)).mul(dirichletSlope(a, out))),
);

/** A Dirichlet draw for each vector of concentrations. No share is 0 or 1. */
export function dirichlet(concentration: Tensor): Tensor {
  const result = withRecording(false, () => {
    const [draw, logFactor] = gammaParts(concentration);
    const gammas = draw.mul(logFactor.sub(logFactor.amax(-1, true)).exp());
    return insideUnit(gammas.div(gammas.sum(-1, true)).to(concentration.dtype));
  });
  return record("dirichlet", DIRICHLET, [concentration], null, result);
}
