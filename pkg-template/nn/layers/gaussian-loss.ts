import * as F from "../../generated/namespaces/nn.functional.js";
import { wrapVariance } from "./wrap.js";

/** The negative log-likelihood of targets under normal distributions, whose means and variances a model predicts. */
export class GaussianNLLLoss extends wrapVariance(
  F.gaussianNllLoss,
  'full:boolean=false, eps:number=1e-6, reduction:"none"|"mean"|"sum"="mean"',
) {}
