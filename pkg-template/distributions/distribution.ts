// The base class. Its public members check their arguments, open a scope and pick the device. The formulas are in the
// members of the same names that start with `_`, which each distribution overrides.
import { type Arguments, bind } from "../api/arguments.js";
import { withRecording } from "../autograd/mode.js";
import { MargayError, named, ShapeError, showShape, ValueError } from "../errors.js";
import { commonShape } from "../ops/dims.js";
import { requireAll } from "../ops/require.js";
import { withGenerator } from "../ops/stream.js";
import { backend } from "../runtime/backend.js";
import { undeferred } from "../runtime/deferral.js";
import { onDevice } from "../runtime/placement.js";
import { scoped } from "../runtime/scope.js";
import { sameShape } from "../tensor/layout.js";
import { Tensor } from "../tensor/tensor.js";
import type { Dims, Generator, TensorLike } from "../types.js";
import type { Constraint } from "./constraints.js";
import { type Placement, placed, placementOf } from "./parameters.js";
import { expanded, type Shape, splitShape } from "./shared.js";

export interface SampleOptions {
  /** The dims that come before the batch and event dims; none. */
  sampleShape?: Dims | undefined;
  generator?: Generator | undefined;
}

/** The arguments of `sample` and `rsample`. */
export type SampleArguments = [options?: SampleOptions] | [sampleShape: Dims, options?: SampleOptions];

const BASE = "batchShape?:Dims, eventShape?:Dims, validateArgs?:boolean";

let validatesByDefault = true;

/**
 * A batch of probability distributions. A sample's shape is the sample shape that is asked for, then `batchShape`, then
 * `eventShape`. To write your own, extend it and override the public members that you need.
 */
export class Distribution {
  /** The dims along which the parameters differ. */
  batchShape: readonly number[] = [];
  /** The dims of one outcome. */
  eventShape: readonly number[] = [];
  protected _validates = validatesByDefault;
  /** @internal */
  _placement: Placement = placementOf([]);
  /** On the GPU a failed check cannot throw, so all that the distribution computes later depends on these results. */
  private _checks: readonly Tensor[] = [];

  constructor(...args: Arguments<typeof BASE>) {
    if (args.length === 0) return;
    const { batchShape = [], eventShape = [], validateArgs } = bind(this.constructor.name, BASE, args);
    [this.batchShape, this.eventShape] = [[batchShape].flat(), [eventShape].flat()];
    this._validates = validateArgs ?? validatesByDefault;
  }

  /** Whether distributions that are made from now on check their parameters, and the values that they are given; true. */
  static setDefaultValidateArgs(value: boolean): void {
    validatesByDefault = bind("setDefaultValidateArgs", "value:boolean", [value]).value;
  }

  /** Whether `rsample` exists. */
  get hasRsample(): boolean {
    return this._rsample !== Distribution.prototype._rsample || this.rsample !== Distribution.prototype.rsample;
  }

  /** Whether `enumerateSupport` exists. */
  get hasEnumerateSupport(): boolean {
    return this._outcomes !== Distribution.prototype._outcomes;
  }

  /** The set that samples lie in, if it is known. */
  get support(): Constraint | undefined {
    return undefined;
  }

  get mean(): Tensor {
    return this._run("mean", () => this._mean());
  }

  get mode(): Tensor {
    return this._run("mode", () => this._mode());
  }

  get variance(): Tensor {
    return this._run("variance", () => this._variance());
  }

  get stddev(): Tensor {
    return this._run("stddev", () => this._stddev());
  }

  /** Draws samples, outside the autograd graph. */
  sample(...args: SampleArguments): Tensor {
    return withRecording(false, () => this._drawing("sample", args, (shape) => this._sample(shape)));
  }

  /** Draws samples through which gradients reach the parameters. */
  rsample(...args: SampleArguments): Tensor {
    return this._drawing("rsample", args, (shape) => this._rsample(shape));
  }

  /** The log of the density, or of the probability, at each outcome in `value`. */
  logProb(value: TensorLike): Tensor {
    return this._run("logProb", () => this._logProb(this._outcome(value)));
  }

  /** The probability of an outcome up to `value`. */
  cdf(value: TensorLike): Tensor {
    return this._run("cdf", () => this._cdf(this._outcome(value)));
  }

  /** The inverse of `cdf`. */
  icdf(value: TensorLike): Tensor {
    return this._run("icdf", () => this._icdf(this._asTensor(value)));
  }

  /** The entropy of each distribution, in nats. */
  entropy(): Tensor {
    return this._run("entropy", () => this._entropy());
  }

  /** The exponential of the entropy. */
  perplexity(): Tensor {
    return this._run("perplexity", () => this.entropy().exp());
  }

  /** Every outcome, along a new first dim. Without `expand`, the batch dims have size 1. */
  enumerateSupport(...args: Arguments<"expand:boolean=true">): Tensor {
    return this._run("enumerateSupport", () => {
      const { expand } = bind(this._label("enumerateSupport"), "expand:boolean=true", args);
      const outcomes = this._outcomes();
      const inBatch = (batch: Shape): Shape => [outcomes.length, ...batch, ...this.eventShape];
      const column = outcomes.reshape(inBatch(this.batchShape.map(() => 1)));
      return expand ? column.expand(inBatch(this.batchShape)) : column;
    });
  }

  /** The same distribution with a larger batch shape. Its parameters are views. */
  expand(batchShape: Dims): this {
    return this._run("expand", () => {
      const shape = [bind(this._label("expand"), "batchShape:Dims", [batchShape]).batchShape].flat();
      if (!sameShape(commonShape([this.batchShape, shape]), shape))
        throw new ShapeError(`cannot expand the batch shape ${showShape(this.batchShape)} to ${showShape(shape)}`);
      const copy = Object.assign(Object.create(Object.getPrototypeOf(this)), this, { batchShape: shape });
      // The shape of each public parameter or part starts with the batch shape.
      const grown = (own: Shape): Shape => [...shape, ...own.slice(this.batchShape.length)];
      for (const [name, value] of Object.entries(this).filter(([name]) => !name.startsWith("_"))) {
        if (value instanceof Tensor) copy[name] = expanded(value, grown(value.shape));
        if (value instanceof Distribution) copy[name] = value.expand(grown(value.batchShape));
      }
      return copy;
    });
  }

  toString(): string {
    return `${this.constructor.name}(batchShape=${showShape(this.batchShape)}, eventShape=${showShape(this.eventShape)})`;
  }

  protected _mean(): Tensor {
    return this._missing();
  }

  protected _mode(): Tensor {
    return this._missing();
  }

  protected _variance(): Tensor {
    return this._missing();
  }

  protected _stddev(): Tensor {
    return this.variance.sqrt();
  }

  protected _sample(sampleShape: Shape): Tensor {
    return this.rsample(sampleShape);
  }

  protected _rsample(_sampleShape: Shape): Tensor {
    return this._missing();
  }

  protected _logProb(_value: Tensor): Tensor {
    return this._missing();
  }

  protected _cdf(_value: Tensor): Tensor {
    return this._missing();
  }

  protected _icdf(_value: Tensor): Tensor {
    return this._missing();
  }

  protected _entropy(): Tensor {
    return this._missing();
  }

  /** The outcomes of one distribution of the batch, along dim 0. */
  protected _outcomes(): Tensor {
    return this._missing();
  }

  private _missing(): never {
    throw new MargayError("this distribution does not have it");
  }

  private _label(member: string): string {
    return member === "" ? this.constructor.name : `${this.constructor.name}.${member}`;
  }

  /** @internal Runs a member's formula as an op's body is run. The constructor's `member` is empty. */
  _run<T>(member: string, body: () => T): T {
    return named(this._label(member), () =>
      scoped(() => {
        for (const check of this._checks) backend.current?.dependOn(check);
        return onDevice(this._placement.device, body);
      }),
    );
  }

  /** Runs a constructor's `body` in a scope, from which all that it stores in the distribution survives. */
  protected _build(body: () => void): void {
    this._run("", () => {
      body();
      return this;
    });
  }

  /** Refuses the parameters unless all of `holds()` is set. */
  protected _require(holds: () => Tensor, complaint: string): void {
    if (!this._validates) return;
    const check = requireAll(holds(), complaint);
    if (check.device !== "cpu") this._checks = [...this._checks, check];
  }

  /**
   * Binds a constructor's arguments, and gives those that `sets` names as checked tensors. It sets the batch shape, but
   * leaves the tensors unexpanded. A parameter that was left out stays `undefined`.
   */
  protected _bind<Name extends string>(
    signature: string,
    args: readonly unknown[],
    sets: Record<Name, Constraint>,
  ): Record<Name, Tensor> {
    const given = bind(this.constructor.name, signature, args) as Record<Name, TensorLike> & { validateArgs?: boolean };
    const names = (Object.keys(sets) as Name[]).filter((name) => given[name] !== undefined);
    this._validates = given.validateArgs ?? this._validates;
    this._placement = placementOf(names.map((name) => given[name]));
    const [tensors, batches] = [{} as Record<Name, Tensor>, [] as Shape[]];
    for (const name of names) {
      const [value, { check, description, eventDim }] = [given[name], sets[name]];
      const tensor = placed(value, this._placement);
      if (tensor.ndim < eventDim)
        throw new ShapeError(
          `${name} must be ${eventDim === 1 ? "vectors" : "matrices"}, not ${showShape(tensor.shape)}`,
        );
      const require = (x: () => Tensor): void => this._require(() => check(x()), `${name} must be ${description}`);
      if (value instanceof Tensor) require(() => tensor.detach());
      // Plain data is checked on the CPU, so that the error comes at once on either device and inside `jit`.
      else undeferred(() => require(() => placed(value, { ...this._placement, device: "cpu" })));
      tensors[name] = tensor;
      batches.push(splitShape(tensor.shape, eventDim)[0]);
    }
    this.batchShape = commonShape(batches);
    return tensors;
  }

  /** All of a constructor whose parameters are scalars: each becomes the field of its name, in the batch shape. */
  protected _take(signature: string, args: readonly unknown[], sets: Record<string, Constraint>): void {
    this._build(() => {
      for (const [name, tensor] of Object.entries(this._bind(signature, args, sets)))
        Reflect.set(this, name, expanded(tensor, this.batchShape));
    });
  }

  /** The shape of a sample. */
  protected _shapeOf(sampleShape: Shape): Shape {
    return [...sampleShape, ...this.batchShape, ...this.eventShape];
  }

  private _drawing(member: string, args: SampleArguments, draw: (sampleShape: Shape) => Tensor): Tensor {
    const { sampleShape = [], generator } = bind(this._label(member), "sampleShape?:Dims, generator?:Generator", args);
    return this._run(member, () => {
      const shape = [sampleShape].flat();
      if (shape.some((size) => size < 0)) throw new ValueError(`sampleShape ${showShape(shape)} has a negative size`);
      return withGenerator(generator, () => draw(shape));
    });
  }

  /** Plain data, integers and bools take the parameters' dtype. */
  protected _asTensor(value: TensorLike): Tensor {
    if (value instanceof Tensor) return value.isFloatingPoint() ? value : value.to(this._placement.dtype);
    return placed(bind(this.constructor.name, "value:TensorLike", [value]).value, this._placement);
  }

  private _outcome(given: TensorLike): Tensor {
    const value = this._asTensor(given);
    const [batch, event] = splitShape(value.shape, Math.min(this.eventShape.length, value.ndim));
    if (!sameShape(event, this.eventShape))
      throw new ShapeError(`value ${showShape(value.shape)} must end in the event shape ${showShape(this.eventShape)}`);
    commonShape([batch, this.batchShape]);
    const support = this._validates ? this.support : undefined;
    if (support !== undefined) requireAll(support.check(value.detach()), `value must be ${support.description}`);
    return value;
  }
}
