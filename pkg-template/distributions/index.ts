// `margay/distributions`
import "../setup.js";

export { Categorical, OneHotCategorical, OneHotCategoricalStraightThrough } from "./categorical.js";
export * as constraints from "./constraints.js";
export { Bernoulli, Binomial, Poisson } from "./counts.js";
export { Beta, Dirichlet } from "./dirichlet.js";
export { Distribution, type SampleArguments, type SampleOptions } from "./distribution.js";
export { Chi2, Exponential, Gamma } from "./gamma.js";
export { Independent } from "./independent.js";
export { klDivergence, registerKl } from "./kl.js";
export { Laplace, Normal, StudentT, Uniform } from "./location-scale.js";
export { MixtureSameFamily } from "./mixture.js";
export { MultivariateNormal } from "./multivariate-normal.js";
export {
  AbsTransform,
  AffineTransform,
  CumulativeDistributionTransform,
  ExpTransform,
  PowerTransform,
  SigmoidTransform,
  SoftplusTransform,
  TanhTransform,
} from "./pointwise-transforms.js";
export { ComposeTransform, IndependentTransform, Transform } from "./transform.js";
export { LogNormal, TransformedDistribution } from "./transformed.js";
export {
  LowerCholeskyTransform,
  ReshapeTransform,
  SoftmaxTransform,
  StickBreakingTransform,
} from "./vector-transforms.js";
