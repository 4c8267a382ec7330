import * as F from "../../generated/namespaces/nn.functional.js";
import { wrap } from "./wrap.js";

/** Divides each element by a power of the mean square over the `size` channels around it. */
export class LocalResponseNorm extends wrap(
  F.localResponseNorm,
  "size:Int, alpha:number=1e-4, beta:number=0.75, k:number=1",
) {}
