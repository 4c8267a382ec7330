// Pools, and other layers that change a shape and learn nothing.
import * as F from "../../generated/namespaces/nn.functional.js";
import { flatten, unflatten } from "../../generated/namespaces/root.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Dims } from "../../types.js";
import { wrap, wrapMaxPool } from "./wrap.js";

export class Identity extends wrap((input: Tensor) => input, "") {}
/** Joins dims, by default all but the batch. */
export class Flatten extends wrap(flatten, "startDim:Int=1, endDim:Int=-1") {}
export class Unflatten extends wrap(
  (input: Tensor, { dim, unflattenedSize }: { dim: number; unflattenedSize: Dims }) =>
    unflatten(input, dim, [unflattenedSize].flat()),
  "dim:Int, unflattenedSize:Dims",
) {}

const WINDOW = "kernelSize:Dims, stride?:Dims, padding:Dims=0";
const MAX_POOL = `${WINDOW}, dilation:Dims=1, returnIndices:boolean=false, ceilMode:boolean=false` as const;
const AVG_POOL = `${WINDOW}, ceilMode:boolean=false, countIncludePad:boolean=true` as const;
const LP_POOL = "normType:number, kernelSize:Dims, stride?:Dims, ceilMode:boolean=false";
const ADAPTIVE_MAX_POOL = "outputSize:unchecked, returnIndices:boolean=false";

export class MaxPool1d<Indices extends boolean = false> extends wrapMaxPool(F.maxPool1d, MAX_POOL)<Indices> {}
export class MaxPool2d<Indices extends boolean = false> extends wrapMaxPool(F.maxPool2d, MAX_POOL)<Indices> {}
export class MaxPool3d<Indices extends boolean = false> extends wrapMaxPool(F.maxPool3d, MAX_POOL)<Indices> {}
export class AvgPool1d extends wrap(F.avgPool1d, AVG_POOL) {}
export class AvgPool2d extends wrap(F.avgPool2d, `${AVG_POOL}, divisorOverride?:Int`) {}
export class AvgPool3d extends wrap(F.avgPool3d, `${AVG_POOL}, divisorOverride?:Int`) {}
export class LPPool1d extends wrap(F.lpPool1d, LP_POOL) {}
export class LPPool2d extends wrap(F.lpPool2d, LP_POOL) {}
export class LPPool3d extends wrap(F.lpPool3d, LP_POOL) {}
export class AdaptiveMaxPool1d<Indices extends boolean = false> extends wrapMaxPool(
  F.adaptiveMaxPool1d,
  ADAPTIVE_MAX_POOL,
)<Indices> {}
export class AdaptiveMaxPool2d<Indices extends boolean = false> extends wrapMaxPool(
  F.adaptiveMaxPool2d,
  ADAPTIVE_MAX_POOL,
)<Indices> {}
export class AdaptiveMaxPool3d<Indices extends boolean = false> extends wrapMaxPool(
  F.adaptiveMaxPool3d,
  ADAPTIVE_MAX_POOL,
)<Indices> {}
export class AdaptiveAvgPool1d extends wrap(F.adaptiveAvgPool1d, "outputSize:unchecked") {}
export class AdaptiveAvgPool2d extends wrap(F.adaptiveAvgPool2d, "outputSize:unchecked") {}
export class AdaptiveAvgPool3d extends wrap(F.adaptiveAvgPool3d, "outputSize:unchecked") {}

const MODES = '"nearest"|"nearest-exact"|"linear"|"bilinear"|"bicubic"|"trilinear"|"area"';

export class Upsample extends wrap(
  F.interpolate,
  `size?:Dims, scaleFactor?:number|number[], mode:${MODES}="nearest", alignCorners?:boolean, recomputeScaleFactor?:boolean`,
) {}
export class ChannelShuffle extends wrap(F.channelShuffle, "groups:Int") {}
export class PixelShuffle extends wrap(F.pixelShuffle, "upscaleFactor:Int") {}
export class PixelUnshuffle extends wrap(F.pixelUnshuffle, "downscaleFactor:Int") {}

const PATCHES = "kernelSize:Dims, dilation:Dims=1, padding:Dims=0, stride:Dims=1";

export class Unfold extends wrap(F.unfold, PATCHES) {}
export class Fold extends wrap(F.fold, `outputSize:Dims, ${PATCHES}`) {}
