// `vmap`

import { flatten, flattenLike, type Structure, unflatten } from "../api/tree.js";
import { recordsWrite, recordWrite } from "../autograd/call.js";
import { gradFnOf } from "../autograd/graph.js";
import { IndexError, named, ShapeError, showShape, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { wrapDim } from "../ops/dims.js";
import { cat } from "../ops/join.js";
import { moveStreams, notingStarts, type Places } from "../ops/stream.js";
import { movedim } from "../ops/views.js";
import { onDevice } from "../runtime/placement.js";
import { synchronous } from "../runtime/synchronous.js";
import type { Tensor } from "../tensor/tensor.js";
import { requireTensor, settingsOf, type Transformable } from "./arguments.js";
import { isBatched, type Randomness } from "./batched.js";
import { enclosingLevels, newLevel } from "./batching.js";
import { enter, leave, within } from "./boundary.js";

/** The dim that holds the samples, or `null` for none: one for all of a nested value, or nested as that is. */
export type BatchDims = number | null | readonly BatchDims[] | { readonly [key: string]: BatchDims };

export interface VmapOptions {
  /** For all the arguments, or a list with an item for each; 0. */
  inDims?: BatchDims | undefined;
  /** For the result; 0. */
  outDims?: BatchDims | undefined;
  /** Whether a random draw is an error, is shared by the samples, or is made for each; `"error"`. */
  randomness?: "error" | "same" | "different" | undefined;
  /** The most samples to run at once, to bound memory; all. */
  chunkSize?: number | undefined;
}

function checkedDim(what: string, dim: unknown, { shape }: Tensor, rank: number): number {
  if (!Number.isInteger(dim)) throw new ValueError(`${what} must have dims or null, not ${showValue(dim)}`);
  if (rank === 0 || (dim as number) < -rank || (dim as number) >= rank) {
    throw new IndexError(`dim ${dim} of ${what} is out of range for a tensor of shape ${showShape(shape)}`);
  }
  return wrapDim(dim as number, rank);
}

const moved = (x: Tensor, from: number, to: number): Tensor => (from === to ? x : movedim(x, from, to));

/** The mapped tensors with their samples along dim 0, and a way to put others in their places among the arguments. */
function mappedIn(args: readonly unknown[], inDims: unknown): [Tensor[], (samples: Tensor[]) => unknown[]] {
  const perArgument = flattenLike({ keys: null, children: args.map(() => null) }, inDims, "inDims", true);
  const batches: Tensor[] = [];
  const builders = args.map((arg, position) => {
    // It may be a model, which has to stay the same object.
    if (perArgument[position] === null) return () => arg;
    const [leaves, structure] = flatten(arg);
    const places = flattenLike(structure, perArgument[position], `inDims[${position}]`, true).map((dim, at) => {
      if (dim === null) return -1;
      const tensor = requireTensor(`argument ${position}, unless its inDims is null,`, leaves[at]);
      return batches.push(moved(tensor, checkedDim("inDims", dim, tensor, tensor.ndim), 0)) - 1;
    });
    return (samples: Tensor[]) =>
      unflatten(
        structure,
        places.map((place, at) => samples[place] ?? leaves[at]),
      );
  });
  const sizes = [...new Set(batches.map(({ shape }) => shape[0]))];
  if (sizes.length === 0) throw new ValueError("there is no tensor to map over");
  if (sizes.length > 1) throw new ShapeError(`the mapped dims must have one size, but have ${sizes.join(" and ")}`);
  return [batches, (samples) => builders.map((build) => build(samples))];
}

interface Mapped {
  readonly leaves: unknown[];
  readonly dims: (number | null)[];
  readonly structure: Structure;
}

function mapOver(batches: Tensor[], body: (samples: Tensor[]) => unknown, outDims: unknown, how: Randomness): Mapped {
  const level = newLevel(batches[0].shape[0], how);
  try {
    return within([...enclosingLevels(), level], () => {
      const samples = batches.map((batch) => enter(batch, level));
      const nodes = samples.map(gradFnOf);
      const [results, structure] = flatten(synchronous(body(samples)));
      for (const [at, sample] of samples.entries()) {
        // The function wrote into an argument, whose history has to follow.
        if (gradFnOf(sample) === nodes[at] || !recordsWrite(batches[at], [sample])) continue;
        recordWrite(batches[at], leave(sample, level), () => {});
      }
      const dims = flattenLike(structure, outDims, "outDims", true).map((dim, at) => {
        if (dim === null && isBatched(results[at], level)) {
          throw new ValueError("outDims is null for a result that differs between the samples");
        }
        if (dim === null || results[at] == null) return null;
        const result = requireTensor("the result, unless its outDims is null,", results[at]);
        return checkedDim("outDims", dim, result, result.ndim + 1);
      });
      const leaves = dims.map((dim, at) =>
        dim === null ? results[at] : moved(leave(results[at] as Tensor, level), 0, dim),
      );
      return { leaves, dims, structure };
    });
  } finally {
    level.open = false;
  }
}

/**
 * Turns a function of one sample into a function of a batch. It calls `fn` once, and each op in it runs on all the
 * samples together. Arguments and results may be nested arrays and objects of tensors.
 */
export function vmap<F extends Transformable>(fn: F, options?: VmapOptions): F;
export function vmap<F extends Transformable>(fn: F, inDims: BatchDims, options?: VmapOptions): F;
export function vmap<F extends Transformable>(fn: F, inDims: BatchDims, outDims: BatchDims, options?: VmapOptions): F;
export function vmap(fn: Transformable, ...given: unknown[]): Transformable {
  const settings = settingsOf("vmap", fn, given, ["inDims", "outDims", "randomness", "chunkSize"]);
  const [inDims = 0, outDims = 0, randomness = "error", chunkSize] = settings as [
    unknown,
    unknown,
    Randomness?,
    number?,
  ];
  return (...args) =>
    named("vmap", () => {
      const [batches, argumentsWith] = mappedIn(args, inDims);
      const map = (part: Tensor[]): Mapped =>
        mapOver(part, (samples) => fn(...(argumentsWith(samples) as never[])), outDims, randomness);
      const size = batches[0].shape[0];
      if (chunkSize === undefined || size <= chunkSize) {
        const { structure, leaves } = map(batches);
        return unflatten(structure, leaves);
      }
      const streams: Places = new Map();
      const chunks = Array.from({ length: Math.ceil(size / chunkSize) }, (_, at) => {
        if (randomness === "same") moveStreams(streams);
        const part = batches.map((batch) => P.slice(batch, 0, at * chunkSize, (at + 1) * chunkSize, 1));
        return notingStarts(streams, () => map(part));
      });
      const joined = chunks[0].dims.map((dim, at) => {
        const parts = chunks.map(({ leaves }) => leaves[at] as Tensor);
        return dim === null ? parts[0] : onDevice(parts[0].device, () => cat(parts, dim));
      });
      return unflatten(chunks[0].structure, joined);
    });
}
