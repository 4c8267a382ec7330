// Mixed precision. Each public op on the lists gets casts of its arguments, which are recorded like any other op, so
// gradients come back in the arguments' own dtypes.
import { type Arguments, bind, requireFunction } from "../api/arguments.js";
import { alias } from "../autograd/graph.js";
import { type Caster, mode } from "../autograd/mode.js";
import { showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { keep, track } from "../runtime/scope.js";
import type { Storage } from "../runtime/storage.js";
import { synchronousBody } from "../runtime/synchronous.js";
import { storageOf, Tensor } from "../tensor/tensor.js";
import type { DType } from "../types.js";
import { type Policy, policyOf } from "./policies.js";

/** float64 is taken to be deliberate, and quantised weights have their own kernels. */
function isEligible(value: unknown): value is Tensor {
  const info = value instanceof Tensor ? value._layout.info : undefined;
  return info?.isFloat === true && info.name !== "float64" && info.blockSize === 1;
}

/** A weight's cast, and what must not have changed for that to be used again. */
interface Copy {
  readonly cast: Tensor;
  readonly storage: Storage;
  readonly version: number;
  readonly layout: Tensor["_layout"];
  readonly offset: number;
  readonly isRecorded: boolean;
}

/** One call of `autocast`. */
class Region implements Caster {
  readonly dtype: DType;
  /** A weight that a loop uses many times is cast, and saved for the backward pass, only once. */
  private copies: Map<Tensor, Copy> | undefined;

  constructor(dtype: DType, caches: boolean) {
    this.dtype = dtype;
    this.copies = caches ? new Map() : undefined;
  }

  run(op: string, body: (...values: unknown[]) => unknown, values: unknown[]): unknown {
    const policy = policyOf(op);
    const given = policy === undefined || policy === "off" ? values : this.castAll(policy, values);
    if (policy !== undefined) mode.caster = null;
    try {
      return mode.watcher === null ? body(...given) : mode.watcher(op, body, given);
    } finally {
      mode.caster = this;
    }
  }

  private castAll(policy: Policy, values: unknown[]): unknown[] {
    const isWide = (value: unknown): boolean => value instanceof Tensor && value.dtype === "float32";
    const widens = policy === "float32" || (policy === "widest" && values.flat().some(isWide));
    const convert = (value: unknown): unknown => {
      if (Array.isArray(value)) return value.map(convert);
      if (!widens) return this.lower(value);
      return isEligible(value) && !isWide(value) ? P.cast(value, "float32") : value;
    };
    return values.map(convert);
  }

  lower<T>(value: T): T {
    if (!isEligible(value) || value.dtype === this.dtype) return value;
    // A checkpoint's two runs must do the same ops, and a custom function has to see where each result comes from.
    const copies = mode.saver === null && mode.observer === null ? this.copies : undefined;
    if (copies === undefined || !(value.requiresGrad && value.isLeaf)) return P.cast(value, this.dtype) as T;
    const [known, storage] = [copies.get(value), storageOf(value)];
    const isSame = known?.storage === storage && known.layout === value._layout && known.offset === value._offset;
    if (isSame && known.version === storage.version && known.isRecorded === mode.recording)
      return track(alias(known.cast)) as T;
    known?.cast.dispose();
    const cast = keep(P.cast(value, this.dtype));
    const { _layout: layout, _offset: offset } = value;
    copies.set(value, { cast, storage, version: storage.version, layout, offset, isRecorded: mode.recording });
    return track(alias(cast)) as T;
  }

  /** Frees the casts of weights. A checkpoint may still use the region, without them. */
  end(): void {
    for (const { cast } of this.copies?.values() ?? []) cast.dispose();
    this.copies = undefined;
  }
}

const SETTINGS = "dtype?:DType, enabled:boolean=true, cacheEnabled:boolean=true";

/**
 * Runs a synchronous function in mixed precision: products, convolutions and attention in `dtype`, and sums, norms and
 * losses in float32. `dtype` is `"float16"` or `"bfloat16"`; by default that of the `autocast` around it, or else
 * `"float16"`. Without `enabled`, nothing is cast, even inside another `autocast`.
 */
export function autocast<T>(body: () => T, ...args: Arguments<typeof SETTINGS>): T {
  requireFunction("autocast", body);
  const outer = mode.caster as Region | null;
  const { dtype = outer?.dtype ?? "float16", enabled, cacheEnabled } = bind("autocast", SETTINGS, args);
  if (enabled && dtype !== "float16" && dtype !== "bfloat16")
    throw new ValueError(`dtype must be "float16" or "bfloat16", not ${showValue(dtype)}`, "autocast");
  const region = enabled ? new Region(dtype, cacheEnabled) : null;
  mode.caster = region;
  try {
    return synchronousBody(body(), "autocast");
  } finally {
    mode.caster = outer;
    region?.end();
  }
}

/** Whether ops are being cast by an `autocast`. */
export function isAutocastEnabled(): boolean {
  return mode.caster !== null;
}
