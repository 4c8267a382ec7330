import { declareFields } from "../api/misspellings.js";
import { setGrad } from "../autograd/grad-field.js";
import { cutHistory, gradFnOf, requiresGrad } from "../autograd/graph.js";
import { blame, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { isListOf } from "../ops/checks.js";
import { arange, eye, full, linspace } from "../ops/create.js";
import { normalStatic, rand, randintStatic, randn, randperm, uniform } from "../ops/random.js";
import { rebind } from "../ops/rebind.js";
import { scoped, track } from "../runtime/scope.js";
import { Storage } from "../runtime/storage.js";
import { dtypeInfo } from "../tensor/dtypes.js";
import type { Layout } from "../tensor/layout.js";
import { handle, Tensor as MargayTensor, REQUIRES_GRAD, requireTensor, storageOf } from "../tensor/tensor.js";
import type { GradFn } from "../types.js";
// biome-ignore lint/suspicious/noImportCycles: the statics are ops, which make tensors of this class.
import { apply, create } from "./apply.js";
import * as arrays from "./arrays.js";
import { atLeastOne, configure, drawnDType, real, whole } from "./creation.js";
import { type dtype, type MemoryBuffer, resultDType } from "./dtypes.js";
import { arranged, fromValue, layoutOf, requireNumel, requireOptions, requireWithin } from "./input.js";
import { mapOne, mapTwo } from "./map.js";
import type { Members } from "./methods/index.js";
import type { AnyTensor, Backend, Other, TensorOptions, TensorValue } from "./types.js";
import { wholeValue } from "./value.js";

type Shape = readonly number[];

/** @internal What the class leaves to the backward pass, which is built on it. `methods/index.ts` supplies them. */
export const gradientHooks = {} as {
  readGrad(tensor: Tensor): Tensor | undefined;
  addGrad(tensor: MargayTensor, grad: MargayTensor): void;
  defaultGradFn(tensor: MargayTensor): () => void;
};

/** margay's class, typed with the methods that `./methods` installs on this one. */
const Base = MargayTensor as unknown as new (storage: object, layout: object) => Members;

/** A tensor with catniff's conventions. margay's functions accept it, and it never needs disposing. */
export class Tensor extends Base {
  /** Whether dropout and `BatchNorm` are training. */
  static training = false;
  /** While it is set, `backward` does nothing. Ops are still recorded. */
  static noGrad = false;
  /** While it is set, `backward` gives gradients that can be differentiated again. */
  static createGraph = false;
  /** The devices beside `"cpu"`, by name. */
  static backends = new Map<string, Backend>();

  /** @internal */
  declare _children: Tensor[] | null;
  /** @internal A `gradFn` that a script assigned. */
  declare _gradFn: (() => void) | null;
  /** @internal */
  declare _device: string;

  /** A tensor of some data, `float32` unless `dtype` is given. A typed array that has the dtype is shared, not copied. */
  constructor(value: TensorValue, options?: TensorOptions);
  /** @internal */
  constructor(storage: Storage, layout: Layout);
  constructor(value: TensorValue | Storage, second: TensorOptions | Layout = {}) {
    const source = value instanceof Storage ? undefined : construct(value, second as TensorOptions);
    super(
      source === undefined ? (value as Storage) : storageOf(source),
      source === undefined ? second : source._layout,
    );
    this._children = null;
    this._gradFn = null;
    this._device = "cpu";
    if (source === undefined) return;
    this._offset = source._offset;
    source.dispose();
    track(this);
    configure(this, second as TensorOptions);
  }

  /**
   * The whole storage, which views share, in memory order. Later ops see what is written to it, and autograd does not
   * record that. Assigning an array gives this tensor alone a new storage.
   */
  get value(): MemoryBuffer {
    return (this._extras?.value as MemoryBuffer | undefined) ?? wholeValue(this);
  }

  set value(value: ArrayLike<number>) {
    named("value", () => place(this, storageOf(fromValue(value, this.dtype)), this._layout, this._offset));
  }

  /** The size of each dim. Assign a new array to change it. */
  get shape(): number[] {
    return this._layout.shape as number[];
  }

  set shape(shape: Shape) {
    const { info, canonical, rank, strides } = this._layout;
    const kept = !canonical && shape?.length === rank ? strides : undefined;
    named("shape", () => place(this, storageOf(this), layoutOf(info, shape, kept), this._offset));
  }

  /** The step along each dim, in elements. */
  get strides(): number[] {
    return this._layout.strides as number[];
  }

  set strides(strides: Shape) {
    const { info, shape } = this._layout;
    named("strides", () => place(this, storageOf(this), layoutOf(info, shape, strides), this._offset));
  }

  /** Where the first element lies in `value`. */
  get offset(): number {
    return this._offset;
  }

  set offset(offset: number) {
    named("offset", () => place(this, storageOf(this), this._layout, offset));
  }

  /** The number of elements, which follows the shape. */
  get numel(): number {
    return this._layout.numel;
  }

  set numel(numel: number) {
    named("numel", () => requireNumel(this._layout, numel));
  }

  /** Assigning it converts the storage. */
  get dtype(): dtype {
    return this._layout.info.name as dtype;
  }

  set dtype(dtype: dtype) {
    if (dtype === this.dtype) return;
    named("dtype", () => {
      const layout = layoutOf(dtypeInfo(dtype), this.shape, this.strides);
      const all = P.asStrided(this.detach(), [storageOf(this).length], [1], 0);
      place(this, storageOf(P.cast(all, dtype)), layout, this._offset);
    });
  }

  get device(): string {
    return this._device;
  }

  set device(device: string) {
    this._device = device;
  }

  /** Whether `backward` gives this tensor a gradient. Clearing it on an op's result takes that out of the graph. */
  get requiresGrad(): boolean {
    return requiresGrad(this);
  }

  set requiresGrad(wanted: boolean) {
    if (Boolean(wanted) === requiresGrad(this)) return;
    cutHistory(this);
    if (wanted) this._flags |= REQUIRES_GRAD;
    else if (this._gradFn === null) this._children = null;
  }

  /** What the last `backward` that reached this tensor gave it. Clear it by assigning `undefined`, or with `delete`. */
  get grad(): Tensor | undefined {
    return gradientHooks.readGrad(this);
  }

  set grad(grad: AnyTensor | null | undefined) {
    setGrad(this, grad);
  }

  /** The op's inputs that require a gradient. Assigning `[]` makes this tensor a leaf. */
  get children(): Tensor[] {
    this._children ??= [];
    return this._children;
  }

  set children(children: Tensor[]) {
    if (!isListOf(children, (child: unknown) => child instanceof MargayTensor))
      throw new ValueError(`expected an array of tensors, not ${showValue(children)}`, "children");
    if (children.length === 0 && this._node !== null) {
      cutHistory(this);
      this._flags |= REQUIRES_GRAD;
    }
    this._children = children;
  }

  /** Adds this tensor's `grad` into those of its children. Assign one to make a node of the graph by hand. */
  get gradFn(): (() => void) & GradFn {
    if (this._gradFn !== null) return this._gradFn as (() => void) & GradFn;
    const node = gradFnOf(this);
    return Object.defineProperties(gradientHooks.defaultGradFn(this), {
      name: { value: node?.name ?? "" },
      nextFunctions: { value: node?.nextFunctions ?? [] },
    }) as (() => void) & GradFn;
  }

  set gradFn(gradFn: () => void) {
    if (typeof gradFn !== "function") throw new ValueError(`expected a function, not ${showValue(gradFn)}`, "gradFn");
    this._gradFn = gradFn;
  }

  static zeros(shape: Shape = [], options: TensorOptions = {}): Tensor {
    return create("zeros", options, (dtype) => full(shape, 0, dtype));
  }

  static ones(shape: Shape = [], options: TensorOptions = {}): Tensor {
    return create("ones", options, (dtype) => full(shape, 1, dtype));
  }

  static full(shape: Shape, num: number, options: TensorOptions = {}): Tensor {
    return create("full", options, (dtype) => P.cast(P.expand(fromValue(num, dtype), shape), dtype));
  }

  /** Uniform on [0, 1). */
  static rand(shape: Shape = [], options: TensorOptions = {}): Tensor {
    return create("rand", options, (dtype) => rand(shape, drawnDType(dtype)));
  }

  /** Standard normal. */
  static randn(shape: Shape = [], options: TensorOptions = {}): Tensor {
    return create("randn", options, (dtype) => randn(shape, drawnDType(dtype)));
  }

  static uniform(shape: Shape, low: number, high: number, options: TensorOptions = {}): Tensor {
    return create("uniform", options, (dtype) => uniform(shape, low, high, drawnDType(dtype)));
  }

  static normal(shape: Shape, mean: number, stdDev: number, options: TensorOptions = {}): Tensor {
    return create("normal", options, (dtype) => normalStatic(shape, mean, stdDev, drawnDType(dtype)));
  }

  /** Whole numbers from `low` up to, but without, `high`, in `int32`. */
  static randint(shape: Shape, low: number, high: number, options: TensorOptions = {}): Tensor {
    return create("randint", options, () => randintStatic(shape, whole("low", low), whole("high", high)), "int32");
  }

  /** The numbers below `n` in a random order, in `int32`. */
  static randperm(n: number, options: TensorOptions = {}): Tensor {
    return create("randperm", options, () => randperm(whole("n", n)), "int32");
  }

  static zerosLike(tensor: AnyTensor, options: TensorOptions = {}): Tensor {
    const settings = like("zerosLike", tensor, options);
    return Tensor.zeros(tensor.shape, settings);
  }

  static onesLike(tensor: AnyTensor, options: TensorOptions = {}): Tensor {
    const settings = like("onesLike", tensor, options);
    return Tensor.ones(tensor.shape, settings);
  }

  static fullLike(tensor: AnyTensor, num: number, options: TensorOptions = {}): Tensor {
    const settings = like("fullLike", tensor, options);
    return Tensor.full(tensor.shape, num, settings);
  }

  static randLike(tensor: AnyTensor, options: TensorOptions = {}): Tensor {
    const settings = like("randLike", tensor, options);
    return Tensor.rand(tensor.shape, settings);
  }

  static randnLike(tensor: AnyTensor, options: TensorOptions = {}): Tensor {
    const settings = like("randnLike", tensor, options);
    return Tensor.randn(tensor.shape, settings);
  }

  static randintLike(tensor: AnyTensor, low: number, high: number, options: TensorOptions = {}): Tensor {
    const settings = like("randintLike", tensor, options);
    return Tensor.randint(tensor.shape, low, high, settings);
  }

  /** From `start` up to, but without, `stop`. One argument is the end, from 0. */
  static arange(start: number, stop?: number, step = 1, options: TensorOptions = {}): Tensor {
    return create("arange", options, (dtype) =>
      arange(
        real("start", start),
        stop == null ? undefined : real("stop", stop),
        real("step", step),
        drawnDType(dtype),
      ),
    );
  }

  /** `steps` evenly spaced numbers, with both ends exact. */
  static linspace(start: number, stop: number, steps: number, options: TensorOptions = {}): Tensor {
    return create("linspace", options, (dtype) =>
      linspace(real("start", start), real("stop", stop), atLeastOne("steps", steps), drawnDType(dtype)),
    );
  }

  static eye(n: number, m: number = n, options: TensorOptions = {}): Tensor {
    return create("eye", options, (dtype) => eye(n, m, dtype));
  }

  /** Calls `op` for each element. The result is outside the graph. */
  static elementWiseSelf(tensor: AnyTensor, op: (value: number) => number): Tensor {
    return apply("elementWiseSelf", mapOne, [requireTensor(tensor, "elementWiseSelf"), op]);
  }

  /** Calls `op` for each pair of elements, broadcast and promoted. The result is outside the graph. */
  static elementWiseAB(a: AnyTensor, b: Other, op: (a: number, b: number) => number): Tensor {
    return apply("elementWiseAB", mapTwo, [requireTensor(a, "elementWiseAB"), b, op]);
  }

  /** Sums `grad` down to the tensor's shape, casts it, and adds it to the tensor's `grad`. */
  static addGrad(tensor: AnyTensor, grad: AnyTensor): void {
    named("addGrad", () => gradientHooks.addGrad(requireTensor(tensor, "addGrad"), requireTensor(grad, "addGrad")));
  }

  /** The numbers of nested data in row-major order. A number gives an array of one. */
  static flattenValue = arrays.flattenValue;
  /** The shape that the first elements of nested data imply. */
  static getShape = arrays.getShape;
  /** The row-major strides of a shape. */
  static getStrides = arrays.getStrides;
  /** The number of elements in a shape. */
  static shapeToSize = arrays.shapeToSize;
  /** The shape that two of equal rank broadcast to. */
  static broadcastShapes = arrays.broadcastShapes;
  /** Dims that may count from the end, as indices. */
  static normalizeDims = arrays.normalizeDims;
  /** The coordinates of a flat index under row-major strides. */
  static indexToCoords = arrays.indexToCoords;
  /** The flat index of some coordinates. */
  static coordsToIndex = arrays.coordsToIndex;
  /** As `coordsToIndex`, but a dim of size 1 counts as coordinate 0. */
  static coordsToUnbroadcastedIndex = arrays.coordsToUnbroadcastedIndex;
  /** Two layouts at the same rank: the lower gets leading dims of size 1. */
  static padShape = arrays.padShape;
  /** The dtype of the higher rank. */
  static getResultDtype = resultDType as (a: dtype, b: dtype) => dtype;
}

function like(op: string, model: AnyTensor, options: TensorOptions): TensorOptions {
  requireTensor(model, op);
  named(op, () => requireOptions(options));
  return { ...options, dtype: options.dtype ?? model.dtype, device: options.device ?? model.device };
}

declareFields(Tensor, ["_children", "_gradFn", "_device"]);

/** Runs `body` in a scope, and names its errors. */
function named<T>(name: string, body: () => T): T {
  try {
    return scoped(body);
  } catch (error) {
    throw blame(error, name);
  }
}

function construct(value: TensorValue, options: TensorOptions): MargayTensor {
  return named("Tensor", () => {
    requireOptions(options);
    return arranged(fromValue(value, options.dtype ?? "float32"), options);
  });
}

function place(tensor: Tensor, storage: Storage, layout: Layout, offset: number): void {
  requireWithin(storage, layout, offset);
  rebind(tensor, track(handle(storage, layout, offset)));
}
