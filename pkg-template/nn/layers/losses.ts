// Each is a loss or a distance of `nn.functional`, with its options as settings.
import * as F from "../../generated/namespaces/nn.functional.js";
import { wrapAlignment, wrapPair, wrapTriple } from "./wrap.js";

const REDUCTION = 'reduction:"none"|"mean"|"sum"="mean"';
/** PyTorch's older switches hold two positions before `reduction`. */
const REDUCE = `sizeAverage?:boolean, reduce?:boolean, ${REDUCTION}` as const;
const CLASSES = `weight?:Tensor, sizeAverage?:boolean, ignoreIndex:Int=-100, reduce?:boolean, ${REDUCTION}` as const;

export class MSELoss extends wrapPair(F.mseLoss, REDUCE) {}
export class L1Loss extends wrapPair(F.l1Loss, REDUCE) {}
export class SmoothL1Loss extends wrapPair(F.smoothL1Loss, `${REDUCE}, beta:number=1`) {}
export class HuberLoss extends wrapPair(F.huberLoss, `${REDUCTION}, delta:number=1`) {}
export class CrossEntropyLoss extends wrapPair(F.crossEntropy, `${CLASSES}, labelSmoothing:number=0`) {}
export class NLLLoss extends wrapPair(F.nllLoss, CLASSES) {}
export class BCELoss extends wrapPair(F.binaryCrossEntropy, `weight?:Tensor, ${REDUCE}`) {}
export class BCEWithLogitsLoss extends wrapPair(
  F.binaryCrossEntropyWithLogits,
  `weight?:Tensor, ${REDUCE}, posWeight?:Tensor`,
) {}
export class KLDivLoss extends wrapPair(
  F.klDiv,
  'sizeAverage?:boolean, reduce?:boolean, reduction:"none"|"mean"|"sum"|"batchmean"="mean", logTarget:boolean=false',
) {}
export class MarginRankingLoss extends wrapTriple(F.marginRankingLoss, `margin:number=0, ${REDUCE}`) {}
export class CosineEmbeddingLoss extends wrapTriple(F.cosineEmbeddingLoss, `margin:number=0, ${REDUCE}`) {}
export class TripletMarginLoss extends wrapTriple(
  F.tripletMarginLoss,
  `margin:number=1, p:number=2, eps:number=1e-6, swap:boolean=false, ${REDUCE}`,
) {}

export class HingeEmbeddingLoss extends wrapPair(F.hingeEmbeddingLoss, `margin:number=1, ${REDUCE}`) {}
export class SoftMarginLoss extends wrapPair(F.softMarginLoss, REDUCE) {}
export class MultiLabelSoftMarginLoss extends wrapPair(F.multilabelSoftMarginLoss, `weight?:Tensor, ${REDUCE}`) {}
export class MultiMarginLoss extends wrapPair(
  F.multiMarginLoss,
  `p:Int=1, margin:number=1, weight?:Tensor, ${REDUCE}`,
) {}
export class PoissonNLLLoss extends wrapPair(
  F.poissonNllLoss,
  `logInput:boolean=true, full:boolean=false, sizeAverage?:boolean, eps:number=1e-8, reduce?:boolean, ${REDUCTION}`,
) {}

export class CTCLoss extends wrapAlignment(F.ctcLoss, `blank:Int=0, ${REDUCTION}, zeroInfinity:boolean=false`) {}
export class CosineSimilarity extends wrapPair(F.cosineSimilarity, "dim:Int=1, eps:number=1e-8") {}
export class PairwiseDistance extends wrapPair(
  F.pairwiseDistance,
  "p:number=2, eps:number=1e-6, keepdim:boolean=false",
) {}
