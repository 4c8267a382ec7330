// Which ops run in which precision under `autocast`. The lists are PyTorch's for CUDA, with the ops that PyTorch makes of
// listed ones. Ops that have no half-precision kernel run in float32, as on PyTorch's CPU.

/**
 * - `lower`: in the dtype of the `autocast`.
 * - `float32`: in float32.
 * - `widest`: in float32 if any input is that, and else as `lower`.
 * - `off`: with its inputs as they are, and with no casts in what it calls.
 */
export type Policy = "lower" | "float32" | "widest" | "off";

const LISTS: Record<Policy, string> = {
  lower: `matmul mm bmm mv linear addmm addmv addr addbmm baddbmm einsum multiDot vecdot matrixPower prelu
    conv1d conv2d conv3d convTranspose1d convTranspose2d convTranspose3d convTbc scaledDotProductAttention`,
  float32: `acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan pow square softplus
    sum prod cumsum cumprod logsumexp softmax logSoftmax softmin gumbelSoftmax
    layerNorm rmsNorm groupNorm norm vectorNorm matrixNorm normalize renorm interpolate
    dist pdist cdist pairwiseDistance cosineSimilarity
    crossEntropy nllLoss poissonNllLoss ctcLoss klDiv l1Loss smoothL1Loss huberLoss mseLoss binaryCrossEntropy
    binaryCrossEntropyWithLogits cosineEmbeddingLoss hingeEmbeddingLoss marginRankingLoss multiMarginLoss
    multilabelMarginLoss softMarginLoss tripletMarginLoss
    fft fft2 fftn ifft ifft2 ifftn rfft rfft2 rfftn irfft irfft2 irfftn hfft hfft2 hfftn ihfft ihfft2 ihfftn stft
    cholesky choleskyEx choleskySolve choleskyInverse lu luFactor luFactorEx luSolve det slogdet logdet solve solveEx
    solveTriangular inv invEx inverse pinv pinverse lstsq matrixRank cond tensorinv tensorsolve qr geqrf orgqr
    householderProduct svd svdvals eig eigvals eigh eigvalsh polar quantile nanquantile`,
  widest: "addcdiv addcmul atan2 bilinear cross dot vdot inner tensordot gridSample indexPut scatterAdd",
  off: "backward grad",
};

let byName: Map<string, Policy> | undefined;

export function policyOf(op: string): Policy | undefined {
  byName ??= new Map(
    Object.entries(LISTS).flatMap(([policy, names]) => names.split(/\s+/).map((name) => [name, policy as Policy])),
  );
  return byName.get(op);
}
