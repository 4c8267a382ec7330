// What a batching rule is given, and the steps that rules share.
import { mode } from "../autograd/mode.js";
import * as P from "../generated/primitives.js";
import { spliced } from "../ops/dims.js";
import { execute, executeInPlace } from "../runtime/dispatch.js";
import type { Inputs } from "../runtime/frame.js";
import type { Primitive } from "../runtime/primitive.js";
import type { Layout } from "../tensor/layout.js";
import { Tensor } from "../tensor/tensor.js";
import type { Level } from "./batched.js";

/** A call that has passed the op's checks for one sample, and that has elements to compute. */
export interface BatchedCall {
  readonly op: Primitive;
  readonly level: Level;
  /** Those that are batched have the samples along dim 0, as has every one that is written. Some may not be tensors. */
  readonly inputs: readonly Tensor[];
  readonly batched: readonly boolean[];
  /** Each input's dims for one sample. */
  readonly ranks: readonly number[];
  readonly attributes: readonly unknown[];
  /** Each result for one sample; none for a call in place. */
  readonly layouts: readonly Layout[];
}

/** Gives new tensors with the samples' results one after another. Their shape and dtype are put right afterwards. */
export type BatchingRule = (call: BatchedCall) => Tensor | Tensor[];

/** The call's op on other inputs. */
export function run(call: BatchedCall, inputs: Inputs, attributes = call.attributes): Tensor[] {
  const rest: Tensor[] = [];
  if (call.layouts.length > 0) return [execute(call.op, inputs, attributes, rest), ...rest];
  executeInPlace(call.op, inputs, attributes);
  return [];
}

/** The inputs, each tensor with the samples along dim 0. */
export const allBatched = ({ inputs, batched, level }: BatchedCall): Tensor[] =>
  inputs.map((x, at) => (batched[at] || !(x instanceof Tensor) ? x : P.expand(x, [level.size, ...x.shape])));

/** A batch with dims of size 1 after the first, so that its samples have `rank` dims. */
export const padded = (x: Tensor, rank: number): Tensor => (x.ndim > rank ? x : padded(P.unsqueeze(x, 1), rank));

/** The inputs, ready to broadcast as one sample's do with `rank` dims. */
export const aligned = ({ inputs, batched }: BatchedCall, rank: number): Tensor[] =>
  inputs.map((x, at) => (batched[at] ? padded(x, rank) : x));

/** Dims `dim` and `dim + 1` as one. */
export const merged = (x: Tensor, dim = 0): Tensor =>
  P.reshape(x, spliced(x.shape, dim, dim + 2, [x.shape[dim] * x.shape[dim + 1]]));

/**
 * Whether a product of two batched inputs is only wanted as a sum over the samples, which the rule then has to give.
 * That spares a gradient of a shared weight for each sample.
 */
export function takesSum({ level, batched }: BatchedCall): boolean {
  // A checkpoint may run its function again in the middle of a derivative.
  if (level.sums === null || !batched[0] || !batched[1] || mode.saver !== null) return false;
  level.sums++;
  return true;
}

/** For an op that takes any number of leading dims on all its tensors, and counts dims from the end. */
export const leading: BatchingRule = (call) => run(call, allBatched(call));
