// biome-ignore lint/style/noRestrictedImports: only a type, which loads no code.
import type { Node } from "../autograd/node.js";
import { DisposedError, showValue, ValueError } from "../errors.js";
// biome-ignore lint/style/noRestrictedImports: only a type, which loads no code.
import type { TensorMethods, TensorStatics } from "../generated/ops.js";
// biome-ignore lint/suspicious/noImportCycles: a new tensor joins a scope, and a scope looks for tensors.
import { track } from "../runtime/scope.js";
import { Storage } from "../runtime/storage.js";
import type { Callable, Device, GradFn, TensorData, TensorJSON, TensorOptions } from "../types.js";
import type { DType, NumberArray, TypedArray } from "./dtypes.js";
import { addLabel, dropLabel, type Label } from "./labels.js";
import type { Layout } from "./layout.js";

/** @internal It is a leaf that wants a gradient, or it has a node. */
export const REQUIRES_GRAD = 1;
/** @internal No scope may dispose it. */
export const KEPT = 2;
/** @internal A user may hold its `grad`. */
export const GRAD_SHOWN = 4;

/** @internal What few tensors need, kept apart so that the rest stay small. */
export interface Extras {
  id?: number;
  label?: Label | undefined;
  /** The array that `value` gives. */
  value?: TypedArray | undefined;
  /** A leaf's node. */
  accumulator?: Node;
}

type Body = (...values: never[]) => unknown;

let lastId = 0;

/** @internal The jobs that the class leaves to the layers above it. `api/members.ts` supplies the first two. */
export const tensorHooks = {} as {
  /** Makes the tensor whose storage `new Tensor(data, options)` takes over. */
  fromData(data: TensorData, options: TensorOptions | undefined): Tensor;
  /** Releases the gradient of a tensor that is being disposed. */
  dropGrad(tensor: Tensor): void;
  /** Set once a sparse tensor exists: the function that a public op runs on some arguments. */
  overloaded?: (name: string, ordinary: Body, values: readonly unknown[]) => Body;
};

/**
 * The members that need autograd or ops, which `api/members.ts` installs. Every op whose first argument is a tensor is
 * also a method.
 */
export interface Tensor extends TensorMethods {
  /** The size of dim 0, which is how many views iteration gives. A 0-d tensor has none. */
  get length(): number;

  /** A view with all the dims reversed. */
  get T(): Tensor;

  /** A view with the last two dims swapped. */
  get mT(): Tensor;

  /** `adjoint()`: `mT`, conjugated. */
  get mH(): Tensor;

  /**
   * A contiguous tensor's elements, without a copy; raw bits for half and packed types. Writes are seen by later ops, and
   * autograd does not record them. Neither the array nor any view made from it ever shows another tensor's bytes. The
   * elements of `int64` and `uint64` are BigInts, although they are typed as numbers.
   */
  get value(): NumberArray;

  /**
   * Calls `fn` with a contiguous tensor's elements as a writable TypedArray, without a copy, and gives its result. The
   * array is valid only during the call. Unlike `value`, this leaves no lasting hold on the tensor's memory.
   */
  borrow<T>(fn: (elements: NumberArray) => T): T;

  /** Whether ops on this tensor are recorded. It can be set on a floating-point leaf. */
  get requiresGrad(): boolean;

  set requiresGrad(wanted: boolean);

  /** The gradient that `backward` has accumulated. Clear it by assigning `undefined`, or with `delete`. */
  get grad(): Tensor | undefined;

  set grad(grad: Tensor | null | undefined);

  /** The recorded op that computed this tensor. */
  get gradFn(): GradFn | undefined;

  /** Whether no recorded op computed this tensor. */
  get isLeaf(): boolean;

  /** The views along dim 0. */
  [Symbol.iterator](): IterableIterator<Tensor>;

  /** Folds the elements in row-major order, each with its index. Without `initial`, the first element is the start. */
  reduce(fn: (total: number, value: number, index: number) => number, initial?: number): number;
  reduce<T>(fn: (total: T, value: number, index: number) => T, initial: T): T;

  /** Passes the tensor through each function, or object with a `forward` method, in turn. */
  sequential(callables: readonly Callable[]): Tensor;

  /** The elements in PyTorch's layout, rounded and elided as `setPrintoptions` says. `console.log` shows the same. */
  toString(): string;

  /**
   * Where JavaScript wants a number, as in `Number(t)` and `t < 1`, this is `item()`. Elsewhere it is the text. A tensor
   * that a backward pass may still reach is refused as a number outside `noGrad`, since `0.5 * t` would leave the graph.
   */
  [Symbol.toPrimitive](hint: string): number | string;

  /** The dtype, the shape and the exact elements, for `JSON.stringify`. `fromJSON` is the inverse. */
  toJSON(): TensorJSON;
}

/** An n-dimensional array that can record how it was computed. It never needs disposing. */
// biome-ignore lint/suspicious/noUnsafeDeclarationMerging: `api` installs the members that the interface lists.
export class Tensor {
  /** @internal `null` once disposed. */
  declare _storage: Storage | null;
  /** @internal */
  declare _layout: Layout;
  /** @internal */
  declare _offset: number;
  /** @internal */
  declare _flags: number;
  /** @internal The node that computed it, and which of that node's results it is. */
  declare _node: Node | null;
  /** @internal */
  declare _resultIndex: number;
  /** @internal For a view: the tensor that owns the history, and its node when this one's was made. */
  declare _base: Tensor | null;
  /** @internal */
  declare _baseNode: Node | null;
  /** @internal */
  declare _grad: Tensor | undefined;
  /** @internal */
  declare _extras: Extras | null;

  /** A tensor from a number, nested arrays or a TypedArray, which is copied. Plain numbers make `float32`. */
  constructor(data: TensorData, options?: TensorOptions);
  /** @internal */
  constructor(storage: Storage, layout: Layout);
  constructor(data: TensorData | Storage, second?: TensorOptions | Layout) {
    const source =
      data instanceof Storage ? undefined : tensorHooks.fromData(data, second as TensorOptions | undefined);
    const storage = source === undefined ? (data as Storage) : storageOf(source);
    storage.holders++;
    this._storage = storage;
    this._layout = source === undefined ? (second as Layout) : source._layout;
    this._offset = 0;
    this._flags = source === undefined ? 0 : source._flags;
    this._node = null;
    this._resultIndex = 0;
    this._base = null;
    this._baseNode = null;
    this._grad = undefined;
    this._extras = source === undefined ? null : source._extras;
    if (source !== undefined) {
      source._extras = null;
      source.dispose();
      track(this);
    }
  }

  /** The size of each dim. The array is frozen. */
  get shape(): readonly number[] {
    return this._layout.shape;
  }

  /** The step along each dim, in elements. */
  get strides(): readonly number[] {
    return this._layout.strides;
  }

  /** Where the first element lies in the storage. */
  get offset(): number {
    return this._offset;
  }

  /** The number of dims. */
  get ndim(): number {
    return this._layout.rank;
  }

  /** The number of elements. */
  get numel(): number {
    return this._layout.numel;
  }

  get dtype(): DType {
    return this._layout.info.name;
  }

  get device(): Device {
    return this._storage?.device ?? "cpu";
  }

  /** Whether it stores only some entries, with their indices. */
  get isSparse(): boolean {
    return false;
  }

  /** A number that no other tensor in the process has. */
  get id(): number {
    const extras = extrasOf(this);
    extras.id ??= ++lastId;
    return extras.id;
  }

  /** A label for printing, errors and `memory({ tensors: true })`. */
  get name(): string | undefined {
    return this._extras?.label?.name;
  }

  set name(name: string | undefined) {
    if (name != null && typeof name !== "string")
      throw new ValueError(`expected a string, not ${showValue(name)}`, "name");
    const extras = extrasOf(this);
    if (extras.label !== undefined) dropLabel(extras.label);
    const isLive = this._storage !== null;
    extras.label = name == null ? undefined : { id: this.id, name, layout: this._layout, isLive };
    if (extras.label?.isLive) addLabel(extras.label);
  }

  /** Whether the elements can be read: not once it is disposed, nor while a placeholder behind it is unbound. */
  get hasData(): boolean {
    return this._storage?.hasData() ?? false;
  }

  /** Returns the memory now, once no view or saved copy needs it. Using the tensor afterwards is an error. */
  dispose(): void {
    if (this._storage === null) return;
    this._storage.release();
    this._storage = null;
    if (this._extras !== null) {
      this._extras.value = undefined;
      if (this._extras.label !== undefined) dropLabel(this._extras.label);
    }
    if (this._grad !== undefined) tensorHooks.dropGrad(this);
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  // The creation statics, which take the shape first.
  declare static readonly zeros: TensorStatics["zeros"];
  declare static readonly ones: TensorStatics["ones"];
  declare static readonly full: TensorStatics["full"];
  declare static readonly rand: TensorStatics["rand"];
  declare static readonly randn: TensorStatics["randn"];
  declare static readonly uniform: TensorStatics["uniform"];
  declare static readonly normal: TensorStatics["normal"];
  declare static readonly randint: TensorStatics["randint"];
  declare static readonly zerosLike: TensorStatics["zerosLike"];
  declare static readonly onesLike: TensorStatics["onesLike"];
  declare static readonly fullLike: TensorStatics["fullLike"];
  declare static readonly randLike: TensorStatics["randLike"];
  declare static readonly randnLike: TensorStatics["randnLike"];
  declare static readonly randintLike: TensorStatics["randintLike"];
  declare static readonly randperm: TensorStatics["randperm"];
  declare static readonly arange: TensorStatics["arange"];
  declare static readonly linspace: TensorStatics["linspace"];
  declare static readonly eye: TensorStatics["eye"];
}

/** @internal */
export function extrasOf(tensor: Tensor): Extras {
  tensor._extras ??= {};
  return tensor._extras;
}

/** @internal */
export function storageOf(tensor: Tensor): Storage {
  return tensor._storage ?? refuseDisposed(tensor);
}

/** @internal Whether a tensor's elements are all of its storage, in row-major order. */
export function fillsStorage(tensor: Tensor): boolean {
  return tensor._layout.contiguous && tensor._offset === 0 && tensor._layout.numel === storageOf(tensor).length;
}

/** @internal */
export function requireTensor(value: unknown, op?: string): Tensor {
  if (value instanceof Tensor) return value;
  throw new ValueError(`expected a tensor, not ${showValue(value)}`, op);
}

function refuseDisposed({ name, dtype, shape, isSparse }: Tensor): never {
  if (isSparse) throw new ValueError("not defined for a sparse tensor; call toDense() on it first");
  const label = name === undefined ? "" : ` "${name}"`;
  throw new DisposedError(
    `the ${dtype} tensor${label} of shape [${shape.join(", ")}] has been disposed, by dispose, using or tidy, or by the jit that made it; return it, or pass it to keep`,
  );
}

/** @internal A new tensor over an existing storage. It has no autograd history, and no scope disposes it. */
export function handle(storage: Storage, layout: Layout, offset: number): Tensor {
  const tensor = new Tensor(storage, layout);
  tensor._offset = offset;
  return tensor;
}

/** @internal A tensor with arbitrary elements and a row-major layout. */
export function emptyTensor(layout: Layout): Tensor {
  return track(new Tensor(new Storage(layout.numel, layout.bytes), layout));
}
