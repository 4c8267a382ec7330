// Kullback-Leibler divergences. A pair of classes uses the rule of its nearest pair of ancestors that has one.
import { requireFunction } from "../api/arguments.js";
import { MargayError, named, ShapeError, showShape, showValue, ValueError } from "../errors.js";
import { commonShape } from "../ops/dims.js";
import { sameShape } from "../tensor/layout.js";
import type { Tensor } from "../tensor/tensor.js";
import { Distribution } from "./distribution.js";
import { builtInRules, type Kind, type Rule, rule } from "./kl-rules.js";
import { expanded, requireInstance } from "./shared.js";

let rules: Rule[] | undefined;

function allRules(): Rule[] {
  rules ??= builtInRules(klDivergence);
  return rules;
}

/** Teaches `klDivergence` a pair of classes, and their subclasses. A later rule for the same pair replaces an earlier one. */
export function registerKl<P extends Distribution, Q extends Distribution>(
  typeP: Kind<P>,
  typeQ: Kind<Q>,
  divergence: (p: P, q: Q) => Tensor,
): void {
  for (const Class of [typeP, typeQ]) {
    if ((Class as unknown) !== Distribution && !(Class?.prototype instanceof Distribution))
      throw new ValueError(`expected a class of distributions, not ${showValue(Class)}`, "registerKl");
  }
  requireFunction("registerKl", divergence);
  allRules().push(rule(typeP, typeQ, divergence));
}

const descends = (Class: Kind, Ancestor: Kind): boolean => Class === Ancestor || Class.prototype instanceof Ancestor;

/** The divergence of `q` from `p`: the mean under `p` of `log p - log q`, for each pair of the two batches. */
export function klDivergence(p: Distribution, q: Distribution): Tensor {
  return named("klDivergence", () => {
    requireInstance("p", p, Distribution);
    requireInstance("q", q, Distribution);
    const fitting = allRules().filter(([P, Q]) => p instanceof P && q instanceof Q);
    if (fitting.length === 0)
      throw new MargayError(
        `there is no rule for ${p.constructor.name} and ${q.constructor.name}; registerKl adds one`,
      );
    const [, , divergence] = fitting.reduce((best, next) => {
      const isNearer = next[0] === best[0] ? descends(next[1], best[1]) : descends(next[0], best[0]);
      return isNearer ? next : best;
    });
    if (!sameShape(p.eventShape, q.eventShape))
      throw new ShapeError(`the event shapes ${showShape(p.eventShape)} and ${showShape(q.eventShape)} differ`);
    const batch = commonShape([p.batchShape, q.batchShape]);
    // Inside the scopes of both, so that on the GPU the result depends on the checks of both.
    return q._run("klDivergence", () =>
      p._run("klDivergence", () => {
        const result = divergence(p, q);
        return expanded(result, commonShape([result.shape, batch]));
      }),
    );
  });
}
