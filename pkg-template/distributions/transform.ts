// The base class of invertible maps, and the transforms that are made of others.
import { type Arguments, bind } from "../api/arguments.js";
import { MargayError, named, ShapeError, showShape, ValueError } from "../errors.js";
import * as m from "../generated/namespaces/root.js";
import { onDevice } from "../runtime/placement.js";
import { keep, scoped } from "../runtime/scope.js";
import { requireTensor, Tensor } from "../tensor/tensor.js";
import { type Constraint, independent, real } from "./constraints.js";
import { requireInstance, type Shape, sumLast } from "./shared.js";

export const CACHE = "cacheSize:Int=0";

/**
 * A map that turns one distribution into another. With a `cacheSize` of 1 it remembers its last input, so that the
 * inverse of its last result is exact, even where that result was rounded to a bound.
 *
 * To write your own, override `_call`, `_inverse` and `_logAbsDetJacobian`, and set the fields that differ.
 */
export class Transform {
  domain: Constraint = real;
  codomain: Constraint = real;
  bijective = true;
  private readonly _caches: boolean;
  private _last: { x: Tensor; y: WeakRef<Tensor> } | undefined;

  constructor(...args: Arguments<typeof CACHE>) {
    const { cacheSize } = bind(this.constructor.name, CACHE, args);
    if (cacheSize !== 0 && cacheSize !== 1)
      throw new ValueError(`cacheSize must be 0 or 1, not ${cacheSize}`, this.constructor.name);
    this._caches = cacheSize === 1;
  }

  /** The inverse map. */
  get inv(): Transform {
    return new InverseTransform(this);
  }

  /** For a monotone map of numbers: 1 where it rises, and -1 where it falls. */
  get sign(): Tensor | number {
    throw new MargayError("this transform is not monotone", this.constructor.name);
  }

  /** Applies the map. */
  forward(x: Tensor): Tensor {
    const y = this._run(x, this.domain, () => this._call(x));
    if (this._caches) this._last = { x: keep(x), y: new WeakRef(y) };
    return y;
  }

  /** Applies the inverse map. */
  inverse(y: Tensor): Tensor {
    return this._last?.y.deref() === y && y !== undefined
      ? this._last.x
      : this._run(y, this.codomain, () => this._inverse(y));
  }

  /** The log of how much the map stretches volume at `x`, whose image is `y`. */
  logAbsDetJacobian(x: Tensor, y: Tensor): Tensor {
    requireTensor(y, this.constructor.name);
    return this._run(x, this.domain, () => this._logAbsDetJacobian(x, y));
  }

  /** The shape of the result for an input's shape. */
  forwardShape(shape: readonly number[]): readonly number[] {
    return shape;
  }

  /** The shape of the input for a result's shape. */
  inverseShape(shape: readonly number[]): readonly number[] {
    return this.forwardShape(shape);
  }

  /** Whether two transforms are known to be one map. Tensors count as equal only if they are one object. */
  equals(other: Transform): boolean {
    if (other?.constructor !== this.constructor) return false;
    const same = (a: unknown, b: unknown): boolean => {
      if (a instanceof Transform) return a.equals(b as Transform);
      if (!Array.isArray(a) || !Array.isArray(b)) return a === b;
      return a.length === b.length && a.every((item, at) => same(item, b[at]));
    };
    const settings = Object.entries(this).filter(([name]) => !/^(_caches|_last|domain|codomain)$/.test(name));
    return settings.every(([name, value]) => same(value, Reflect.get(other, name)));
  }

  protected _call(_x: Tensor): Tensor {
    throw new MargayError("this transform has no _call");
  }

  protected _inverse(_y: Tensor): Tensor {
    throw new MargayError("this transform has no inverse");
  }

  protected _logAbsDetJacobian(_x: Tensor, _y: Tensor): Tensor {
    throw new MargayError("this transform has no logAbsDetJacobian");
  }

  private _run(input: Tensor, { eventDim }: Constraint, body: () => Tensor): Tensor {
    return named(this.constructor.name, () => {
      requireTensor(input);
      if (input.ndim < eventDim)
        throw new ShapeError(`expected at least ${eventDim} dims, not ${showShape(input.shape)}`);
      return onDevice(input.device, () => scoped(body));
    });
  }
}

class InverseTransform extends Transform {
  private readonly _base: Transform;

  constructor(base: Transform) {
    super();
    [this._base, this.domain, this.codomain, this.bijective] = [base, base.codomain, base.domain, base.bijective];
  }

  override get inv(): Transform {
    return this._base;
  }

  override get sign(): Tensor | number {
    return this._base.sign;
  }

  override forwardShape(shape: Shape): Shape {
    return this._base.inverseShape(shape);
  }

  override inverseShape(shape: Shape): Shape {
    return this._base.forwardShape(shape);
  }

  protected override _call(x: Tensor): Tensor {
    return this._base.inverse(x);
  }

  protected override _inverse(y: Tensor): Tensor {
    return this._base.forward(y);
  }

  protected override _logAbsDetJacobian(x: Tensor, y: Tensor): Tensor {
    return this._base.logAbsDetJacobian(y, x).neg();
  }
}

/** A set whose members have `eventDim` dims, which is no fewer than those of `set` have. */
export const widenedTo = (set: Constraint, eventDim: number): Constraint =>
  eventDim > set.eventDim ? independent(set, eventDim - set.eventDim) : set;

/** Several transforms, one after the other. With none, it is the identity. */
export class ComposeTransform extends Transform {
  readonly parts: readonly Transform[];

  constructor(parts: readonly Transform[], ...args: Arguments<typeof CACHE>) {
    super(...args);
    this.parts = named("ComposeTransform", () =>
      requireInstance("parts", parts, Array).map((part) => requireInstance("each part", part, Transform)),
    );
    this.bijective = parts.every(({ bijective }) => bijective);
    if (parts.length === 0) return;
    // An event needs enough dims for every part, as the parts before it add and remove them.
    let [needed, gained] = [0, 0];
    for (const { domain, codomain } of parts) {
      needed = Math.max(needed, domain.eventDim - gained);
      gained += codomain.eventDim - domain.eventDim;
    }
    this.domain = widenedTo(parts[0].domain, needed);
    this.codomain = widenedTo(parts[parts.length - 1].codomain, needed + gained);
  }

  override get sign(): Tensor | number {
    const times = (a: Tensor | number, b: Tensor | number): Tensor | number =>
      a instanceof Tensor || b instanceof Tensor ? m.mul(a, b) : a * b;
    return this.parts.map(({ sign }) => sign).reduce(times, 1);
  }

  override forwardShape(shape: Shape): Shape {
    return this.parts.reduce((sofar, part) => part.forwardShape(sofar), shape);
  }

  override inverseShape(shape: Shape): Shape {
    return this.parts.reduceRight((sofar, part) => part.inverseShape(sofar), shape);
  }

  protected override _call(x: Tensor): Tensor {
    return this.parts.reduce((value, part) => part.forward(value), x);
  }

  protected override _inverse(y: Tensor): Tensor {
    return this.parts.reduceRight((value, part) => part.inverse(value), y);
  }

  protected override _logAbsDetJacobian(x: Tensor, y: Tensor): Tensor {
    let [value, eventDim] = [x, this.domain.eventDim];
    const terms = this.parts.map((part, at) => {
      const next = at === this.parts.length - 1 ? y : part.forward(value);
      const term = sumLast(part.logAbsDetJacobian(value, next), eventDim - part.domain.eventDim);
      [value, eventDim] = [next, eventDim + part.codomain.eventDim - part.domain.eventDim];
      return term;
    });
    return terms.length === 0 ? m.zerosLike(x) : terms.reduce((total, term) => total.add(term));
  }
}

const INDEPENDENT = `reinterpretedBatchNdims:Int, ${CACHE}` as const;

/** A transform for which more last dims make up one event, so that `logAbsDetJacobian` sums over them. */
export class IndependentTransform extends ComposeTransform {
  readonly reinterpretedBatchNdims: number;

  constructor(baseTransform: Transform, ...args: Arguments<typeof INDEPENDENT>) {
    const { reinterpretedBatchNdims: dims, cacheSize } = bind("IndependentTransform", INDEPENDENT, args);
    if (dims < 0)
      throw new ValueError(`reinterpretedBatchNdims must not be negative, but is ${dims}`, "IndependentTransform");
    super([baseTransform], cacheSize);
    this.reinterpretedBatchNdims = dims;
    [this.domain, this.codomain] = [independent(this.domain, dims), independent(this.codomain, dims)];
  }
}
