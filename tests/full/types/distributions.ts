import * as m from "margay";
import * as D from "margay/distributions";

const loc = m.zeros(3, { requiresGrad: true });
const generator = new m.Generator().manualSeed(0);
const policy = new D.Independent(new D.Normal({ loc, scale: 1 }), 1);
const squashed = new D.TransformedDistribution(policy, [new D.TanhTransform({ cacheSize: 1 })]);
const mixture = new D.MixtureSameFamily(new D.Categorical({ logits: loc }), new D.Gamma([1, 2, 3], 1));

export const tensors: m.Tensor[] = [
  policy.baseDist.scale,
  policy.expand([2]).rsample({ generator }),
  squashed.logProb(squashed.sample([4], { generator })),
  mixture.componentDistribution.rate,
  new D.Binomial(5, { probs: 0.5 }).mean,
  D.klDivergence(new D.Normal(loc, 1, { validateArgs: false }), new D.Laplace(0, 1)),
];

class Doubling extends D.Transform {
  protected override _call(x: m.Tensor): m.Tensor {
    return x.mul(2);
  }
}
new Doubling().inv.inverse(loc);
D.registerKl(D.Normal, D.StudentT, (p, q) => p.scale.add(q.df));

// @ts-expect-error: it needs a scale.
new D.Normal(0);
// @ts-expect-error: there is no such parameter.
new D.Normal({ loc, std: 1 });
