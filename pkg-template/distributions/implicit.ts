// Implicit gradients: how a draw moves with a concentration while its quantile stays the same.
//
// For a density p that is proportional to exp(α T(y)), that rate at y is the integral of (T - E[T]) p / p(y) from y
// upward, or minus the same integral downward. With y as the log of a gamma draw, or the logit of a beta draw, p is
// smooth and falls away from its one peak. So the integral is taken away from the peak, with a fixed rule.
import * as m from "../generated/namespaces/root.js";
import { workingDType } from "../ops/dims.js";
import { scoped } from "../runtime/scope.js";
import type { Tensor } from "../tensor/tensor.js";

/** The rule covers distances from 10⁻¹³ to 10⁷ times the width, which suffices for concentrations from 10⁻⁵ up. */
const [FIRST_NODE, LAST_NODE] = [-3.3, 16];
/** The most elements of one temporary, unless a single node has more. */
const CHUNK = 2 ** 18;
/** Exponents are held below this, so that no product is 0 times infinity. */
const MOST_EXPONENT = 60;

/**
 * The integral of `f` over the steps from 0 to infinity, with the sign of `direction`. It is the trapezoid rule in t,
 * where a step is `exp(t - exp(-t))` widths. The error is about 10⁻⁵ in float32 and 10⁻¹⁰ in float64.
 */
function integral(direction: Tensor, slope: Tensor, curvature: Tensor, f: (step: Tensor) => Tensor): Tensor {
  const width = direction.div(slope.abs().add(curvature.sqrt()).clampMin(1)).detach();
  const spacing = width.dtype === "float64" ? 0.15 : 0.3;
  const t = m.arange(FIRST_NODE, LAST_NODE, spacing, { dtype: width.dtype, device: width.device });
  const decay = t.neg().exp();
  const nodes = t.sub(decay).exp();
  const weights = nodes.mul(decay.add(1)).mul(spacing);
  const count = Math.max(1, Math.floor(CHUNK / Math.max(width.numel, 1)));
  let total = m.zerosLike(width);
  for (let start = 0; start < t.length; start += count) {
    const previous = total;
    const part = (all: Tensor): Tensor => all.narrow(0, start, Math.min(count, t.length - start));
    const lifted = (all: Tensor): Tensor => part(all).reshape([-1, ...width.shape.map(() => 1)]);
    total = scoped(() => previous.add(f(lifted(nodes).mul(width)).mul(lifted(weights)).sum(0)));
    previous.dispose();
  }
  return total.mul(width);
}

const widened = (x: Tensor): Tensor => x.to(workingDType(x));

/** 1 where `isUp` is set, and -1 elsewhere. */
const directionOf = (isUp: Tensor, like: Tensor): Tensor => isUp.to(like.dtype).mul(2).sub(1);

/** The derivative of a gamma draw of rate 1 in its concentration. */
export function gammaSlope(concentration: Tensor, draw: Tensor): Tensor {
  const [alpha, x] = [concentration, draw].map(widened);
  const score = x.log().sub(alpha.digamma());
  const inLog = integral(directionOf(x.gt(alpha.add(1)), x), alpha.sub(x), x, (step) => {
    const held = step.clampMax(MOST_EXPONENT);
    return score.add(step).mul(alpha.mul(held).sub(x.mul(held.expm1())).exp());
  });
  return inLog.mul(x).to(draw.dtype);
}

/** `-log(1 - share + share exp(step))`: how much the log of `1 - share` changes when the logit of `share` takes a step. */
function logChange(share: Tensor, step: Tensor): Tensor {
  const held = step.clampMax(MOST_EXPONENT);
  const growth = share.mul(held.expm1()).clampMin(m.finfo(share.dtype).eps - 1);
  return held.sub(step).sub(growth.log1p());
}

/** For each element, the sum of the others along the last dim. Taking it from the total would lose a small sum. */
function sumOfOthers(x: Tensor): Tensor {
  const before = (row: Tensor): Tensor => row.cumsum(-1).pad([1, -1]);
  return before(x).add(before(x.flip(-1)).flip(-1));
}

/** `digamma(a + b) - digamma(a)`. For a large `a` the two nearly cancel, so it comes from their asymptotic series. */
function digammaGap(a: Tensor, b: Tensor): Tensor {
  const large = a.clampMin(100);
  const [near, far] = [large.reciprocal(), large.add(b).reciprocal()];
  const series = b
    .mul(near)
    .log1p()
    .add(b.mul(near).mul(far).mul(near.add(far).div(12).add(0.5)));
  return m.where(a.lt(100), a.add(b).digamma().sub(a.digamma()), series);
}

/** The derivative of each share of a Dirichlet draw in its own concentration, over 1 minus that share. */
export function dirichletSlope(concentration: Tensor, draw: Tensor): Tensor {
  const [a, x] = [concentration, draw].map(widened);
  const [b, rest] = [a, x].map(sumOfOthers);
  const total = a.add(b);
  const score = m.where(x.lt(0.5), x.log(), rest.clampMax(0.5).neg().log1p()).add(digammaGap(a, b));
  const direction = directionOf(x.gt(a.add(1).div(total.add(2))), x);
  const inLogit = integral(direction, a.sub(total.mul(x)), total.mul(x).mul(rest), (step) => {
    const own = logChange(rest, step.neg());
    return score.add(own).mul(
      a
        .mul(own)
        .add(b.mul(logChange(x, step)))
        .exp(),
    );
  });
  return inLogit.mul(x).to(draw.dtype);
}
