// A batched tensor is one sample to all that sees it: its layout is the first sample's. Its storage knows the step from
// each sample to the next, so views, composites and autograd work on it unchanged.

import { ShapeError, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { deferral } from "../runtime/deferral.js";
import { track } from "../runtime/scope.js";
import { Storage } from "../runtime/storage.js";
import { contiguousLayout, internLayout } from "../tensor/layout.js";
import { handle, storageOf, Tensor } from "../tensor/tensor.js";
import type { Device } from "../types.js";

/** What a random draw does inside `vmap`: it is refused, shared by the samples, or made for each. */
export type Randomness = "error" | "same" | "different";

/** One call of `vmap`. */
export interface Level {
  /** A later call has a greater one. */
  readonly id: number;
  readonly size: number;
  readonly randomness: Randomness;
  /** Whether its function is still running. */
  open: boolean;
  /**
   * While a gradient is computed that is only wanted as a sum over the samples, how many products have given theirs so.
   * A complex product is several real ones.
   */
  sums: number | null;
}

/** For each level, the step between samples in the storage. None is negative. */
type Steps = ReadonlyMap<Level, number>;

/** The elements that one sample may reach, so that a view which is in bounds for the first is so for all. */
function reach(inner: Storage, steps: Steps): number {
  let length = inner.length;
  for (const [{ size }, step] of steps) length -= size === 0 ? -Infinity : (size - 1) * step;
  return Math.min(length, 2 ** 31 - 1);
}

class BatchedStorage extends Storage {
  declare inner: Storage;
  declare steps: Steps;

  constructor(inner: Storage, steps: Steps) {
    super(reach(inner, steps), inner.bytes);
    this.hold(inner, steps);
  }

  hold(inner: Storage, steps: Steps): void {
    inner.holders++;
    this.inner = inner;
    this.steps = steps;
  }

  override get device(): Device {
    return this.inner.device;
  }

  protected override allocate(): void {}

  protected override free(): void {
    this.inner.release();
  }

  override canReadNow(): boolean {
    return false;
  }

  override view(): never {
    throw new ValueError(
      [...this.steps.keys()].every(({ open }) => open)
        ? "a tensor inside vmap has a value for each sample, so it cannot be read, or decide a shape; use where, or return it"
        : "a tensor from inside vmap is used after that call ended; return it from the function instead of storing it",
    );
  }

  override address(): never {
    return this.view();
  }

  override expose(): never {
    return this.view();
  }
}

// A write through any storage over the same bytes has to be seen by all that saved them.
Object.defineProperty(BatchedStorage.prototype, "version", {
  get(this: BatchedStorage) {
    return this.inner.version;
  },
  set(this: BatchedStorage, version: number) {
    if (this.inner !== undefined) this.inner.version = version;
  },
});

const NO_STEPS: Steps = new Map();

function stepsOf(value: unknown): Steps {
  return value instanceof Tensor && value._storage instanceof BatchedStorage ? value._storage.steps : NO_STEPS;
}

const innerOf = (storage: Storage): Storage => (storage instanceof BatchedStorage ? storage.inner : storage);

export const levelsOf = (value: unknown): Level[] => [...stepsOf(value).keys()];
export const isBatched = (value: unknown, level: Level): boolean => stepsOf(value).has(level);

/** The storage's elements in each of a tensor's: a complex number takes two. */
const widthOf = ({ dtype }: Tensor): number => (dtype.startsWith("complex") ? 2 : 1);

/** Whether the samples lie a whole number of elements apart, as they may not in a complex view of real numbers. */
export const hasWholeStep = (tensor: Tensor, level: Level): boolean =>
  (stepsOf(tensor).get(level) as number) % widthOf(tensor) === 0;

const words = new Int32Array(128);

function over(tensor: Tensor, steps: Steps, shape: number[], strides: number[]): Tensor {
  const [inner, { info }] = [innerOf(storageOf(tensor)), tensor._layout];
  if (shape.length > 64) throw new ShapeError("a batch of these samples has more than the limit of 64 dims");
  words.set(shape);
  words.set(strides, 64);
  const storage = steps.size === 0 ? inner : new BatchedStorage(inner, steps);
  return track(handle(storage, internLayout(info, shape.length, words, 0, 64), tensor._offset));
}

/** A tensor's dim 0, whose stride is not negative, as the samples of a level. Nothing is copied or recorded. */
export function hideDim(tensor: Tensor, level: Level): Tensor {
  const steps = new Map(stepsOf(tensor)).set(
    level,
    tensor.numel === 0 ? 0 : Math.abs(tensor.strides[0]) * widthOf(tensor),
  );
  return over(tensor, steps, tensor.shape.slice(1), tensor.strides.slice(1));
}

/** The inverse of `hideDim`. */
export function showDim(tensor: Tensor, level: Level): Tensor {
  const steps = new Map(stepsOf(tensor));
  const step = steps.get(level) as number;
  steps.delete(level);
  return over(tensor, steps, [level.size, ...tensor.shape], [step / widthOf(tensor), ...tensor.strides]);
}

/** Gives each sample its own copy of a tensor's storage. The object stays, so every view of it follows. */
export function batchStorage(tensor: Tensor, level: Level): void {
  const storage = storageOf(tensor);
  const { length } = innerOf(storage);
  const steps = new Map(stepsOf(tensor)).set(level, length);
  const whole = track(handle(innerOf(storage), contiguousLayout(tensor._layout.info, [length]), 0));
  const copies = storageOf(P.cast(P.expand(whole, [level.size, length]), tensor.dtype));
  whole.dispose();
  copies.version = storage.version;
  deferral.current?.giveUp(storage);
  // Whatever kind of storage it was, it gives up its bytes as if its last holder had gone.
  const { holders } = storage;
  storage.holders = 1;
  storage.release();
  storage.holders = holders;
  Reflect.deleteProperty(storage, "version");
  (Object.setPrototypeOf(storage, BatchedStorage.prototype) as BatchedStorage).hold(copies, steps);
}
