// The divergences that have a closed form.
import { MargayError, ShapeError } from "../errors.js";
import { solveTriangular } from "../generated/namespaces/linalg.js";
import * as m from "../generated/namespaces/root.js";
import { requireAll } from "../ops/require.js";
import type { Tensor } from "../tensor/tensor.js";
import { Categorical, type Choice, OneHotCategorical } from "./categorical.js";
import { Bernoulli, Binomial, Poisson, type Trials } from "./counts.js";
import { Beta, Dirichlet, logBeta, meanLogs } from "./dirichlet.js";
import type { Distribution } from "./distribution.js";
import { Exponential, Gamma } from "./gamma.js";
import { Independent } from "./independent.js";
import { Laplace, Normal, Uniform } from "./location-scale.js";
import { MultivariateNormal } from "./multivariate-normal.js";
import { LOG_TAU, sumLast } from "./shared.js";
import { TransformedDistribution } from "./transformed.js";

/** A class of distributions. */
export type Kind<T extends Distribution = Distribution> = abstract new (...args: never) => T;
type Divergence<P = Distribution, Q = Distribution> = (p: P, q: Q) => Tensor;
export type Rule = readonly [Kind, Kind, Divergence];

export const rule = <P extends Distribution, Q extends Distribution>(
  typeP: Kind<P>,
  typeQ: Kind<Q>,
  divergence: Divergence<P, Q>,
): Rule => [typeP, typeQ, divergence as Divergence];

const infiniteWhere = (condition: Tensor, value: Tensor): Tensor => m.where(condition, Infinity, value);

/** `ratio - 1 - log(ratio)`, which is 0 at a ratio of 1. */
const excess = (ratio: Tensor): Tensor => ratio.sub(1).sub(ratio.log());

/** One outcome's part of a divergence, from its probability under p, both logs, and whether q rules it out. */
function term(probability: Tensor, logP: Tensor, logQ: Tensor, isRuledOut: Tensor): Tensor {
  const gap = m.where(probability.eq(0).logicalOr(isRuledOut), 0, logP.sub(logQ));
  return infiniteWhere(isRuledOut.logicalAnd(probability.gt(0)), probability.mul(gap));
}

function ofTrial(p: Trials, q: Trials): Tensor {
  const [a, b] = [p.logits, q.logits];
  const [never, always] = q._isLogits ? [-Infinity, Infinity] : [0, 1];
  const success = term(p.probs, a.logsigmoid(), b.logsigmoid(), q.param.eq(never));
  return success.add(term(p._failure(), a.neg().logsigmoid(), b.neg().logsigmoid(), q.param.eq(always)));
}

function ofChoice(p: Choice, q: Choice): Tensor {
  const [ours, theirs] = [p.param.size(-1), q.param.size(-1)];
  if (ours !== theirs) throw new ShapeError(`p has ${ours} categories, but q has ${theirs}`);
  return term(p.probs, p.logits, q.logits, q.param.eq(q._isLogits ? -Infinity : 0)).sum(-1);
}

const ofShares = (a: Tensor, b: Tensor): Tensor =>
  logBeta(b)
    .sub(logBeta(a))
    .add(a.sub(b).mul(meanLogs(a)).sum(-1));

/** Between two distributions of one family. `kl` is `klDivergence`. */
const withinFamilies = (kl: Divergence): Rule[] => [
  rule(Bernoulli, Bernoulli, ofTrial),
  rule(Binomial, Binomial, (p, q) => {
    requireAll(p.totalCount.ge(q.totalCount), "there is no closed form where q has a larger totalCount than p");
    return infiniteWhere(p.totalCount.gt(q.totalCount), p.totalCount.mul(ofTrial(p, q)));
  }),
  rule(Poisson, Poisson, ({ rate: a }, { rate: b }) => a.xlogy(a).sub(a.xlogy(b)).sub(a.sub(b))),
  rule(Categorical, Categorical, ofChoice),
  rule(OneHotCategorical, OneHotCategorical, ofChoice),
  rule(Beta, Beta, (p, q) => ofShares(p._pair(), q._pair())),
  rule(Dirichlet, Dirichlet, (p, q) => ofShares(p.concentration, q.concentration)),
  rule(Exponential, Exponential, (p, q) => excess(q.rate.div(p.rate))),
  rule(Gamma, Gamma, (p, q) => {
    const [a, b, ratio] = [p.concentration, q.concentration, q.rate.div(p.rate)];
    const ofShapes = b.lgamma().sub(a.lgamma()).add(a.sub(b).mul(a.digamma()));
    return ofShapes.add(ratio.sub(1).mul(a)).sub(ratio.log().mul(b));
  }),
  rule(Laplace, Laplace, (p, q) => {
    const [ratio, gap] = [p.scale.div(q.scale), p.loc.sub(q.loc).abs()];
    return ratio.mul(gap.div(p.scale).neg().exp()).add(gap.div(q.scale)).sub(ratio.log()).sub(1);
  }),
  rule(Normal, Normal, (p, q) =>
    excess(p.scale.div(q.scale).square()).add(p.loc.sub(q.loc).div(q.scale).square()).mul(0.5),
  ),
  rule(MultivariateNormal, MultivariateNormal, (p, q) => {
    const trace = sumLast(solveTriangular(q._factor, p._factor, false).square(), 2);
    return trace.add(q._distance(p.loc)).sub(p.eventShape[0]).mul(0.5).add(q._halfLogDet()).sub(p._halfLogDet());
  }),
  rule(Independent, Independent, (p, q) => {
    if (p.reinterpretedBatchNdims !== q.reinterpretedBatchNdims)
      throw new MargayError("p and q must have the same reinterpretedBatchNdims");
    return sumLast(kl(p.baseDist, q.baseDist), p.reinterpretedBatchNdims);
  }),
  rule(TransformedDistribution, TransformedDistribution, (p, q) => {
    if (!p._whole.equals(q._whole)) throw new MargayError("p and q must have the same transforms");
    return kl(p.baseDist, q.baseDist);
  }),
];

/** The mean of `log(x)` for `x` uniform between two bounds. */
const meanLogBetween = (low: Tensor, high: Tensor): Tensor =>
  high.xlogy(high).sub(low.xlogy(low)).div(high.sub(low)).sub(1);

/** Each gives the mean under p of the log of q's density, from the moments of p that it needs. */
const meanLogDensity = {
  normal: (p: Distribution, q: Normal): Tensor =>
    p.variance.add(p.mean.sub(q.loc).square()).div(q.variance).add(LOG_TAU).mul(-0.5).sub(q.scale.log()),
  exponential: (p: Distribution, q: Exponential): Tensor => q.rate.log().sub(q.rate.mul(p.mean)),
  gamma: (p: Distribution, { concentration: alpha, rate }: Gamma, meanLog: Tensor): Tensor =>
    alpha.mul(rate.log()).sub(alpha.lgamma()).add(alpha.sub(1).mul(meanLog)).sub(rate.mul(p.mean)),
};

/** The divergence, from the mean under p of the log of q's density. */
const fromMeanLog = (p: Distribution, meanLog: Tensor): Tensor => p.entropy().add(meanLog).neg();

const EULER = 0.5772156649015329;

/** Between two families. */
function acrossFamilies(): Rule[] {
  const { normal, exponential, gamma } = meanLogDensity;
  const within = (p: Distribution, low: Tensor | number, high: Tensor | number, q: Uniform): Tensor =>
    infiniteWhere(q.low.gt(low).logicalOr(q.high.lt(high)), q.entropy().sub(p.entropy()));
  const each = <Q extends Distribution>(
    kinds: Kind[],
    typeQ: Kind<Q>,
    divergence: Divergence<Distribution, Q>,
  ): Rule[] => kinds.map((typeP) => rule(typeP, typeQ, divergence));
  // In these pairs, p has outcomes that q rules out.
  const infinite = (kinds: Kind[], others: Kind[]): Rule[] =>
    others.flatMap((typeQ) => each(kinds, typeQ, (p) => m.fullLike(p.mean, Infinity)));
  return [
    ...infinite([Exponential, Gamma], [Beta, Uniform]),
    ...infinite([Laplace, Normal], [Beta, Exponential, Gamma, Uniform]),
    ...infinite([Poisson], [Bernoulli, Binomial]),
    ...each([Beta, Exponential, Gamma, Laplace, Uniform], Normal, (p, q) => fromMeanLog(p, normal(p, q))),
    ...each([Beta, Gamma], Exponential, (p, q) => fromMeanLog(p, exponential(p, q))),
    rule(Bernoulli, Poisson, (p, q) => fromMeanLog(p, p.probs.xlogy(q.rate).sub(q.rate))),
    rule(Beta, Gamma, (p, q) => fromMeanLog(p, gamma(p, q, meanLogs(p._pair()).select(-1, 0)))),
    rule(Beta, Uniform, (p, q) => within(p, 0, 1, q)),
    rule(Exponential, Gamma, (p, q) => fromMeanLog(p, gamma(p, q, p.rate.log().add(EULER).neg()))),
    rule(Normal, Laplace, (p, q) => {
      const gap = p.loc.sub(q.loc);
      const z = gap.div(p.scale).mul(Math.SQRT1_2);
      const distance = z
        .square()
        .neg()
        .exp()
        .mul(p.scale)
        .mul(Math.sqrt(2 / Math.PI))
        .add(gap.mul(z.erf()));
      return fromMeanLog(p, distance.div(q.scale).add(q.scale.mul(2).log()).neg());
    }),
    rule(Uniform, Uniform, (p, q) => within(p, p.low, p.high, q)),
    rule(Uniform, Exponential, (p, q) => infiniteWhere(p.low.lt(0), fromMeanLog(p, exponential(p, q)))),
    rule(Uniform, Gamma, (p, q) =>
      infiniteWhere(p.low.lt(0), fromMeanLog(p, gamma(p, q, meanLogBetween(p.low, p.high)))),
    ),
    rule(Uniform, Beta, (p, q) => {
      const { low, high } = p;
      const logs = m.stack([meanLogBetween(low, high), meanLogBetween(m.sub(1, high), m.sub(1, low))], -1);
      const meanLog = q._pair().sub(1).mul(logs).sum(-1).sub(logBeta(q._pair()));
      return infiniteWhere(low.lt(0).logicalOr(high.gt(1)), fromMeanLog(p, meanLog));
    }),
  ];
}

export const builtInRules = (kl: Divergence): Rule[] => [...withinFamilies(kl), ...acrossFamilies()];
