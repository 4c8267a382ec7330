// One copy of a model on each rank, kept equal by averaging the gradients.
import { assign, callInPlace } from "../autograd/call.js";
import { peekGrad, storeGrad } from "../autograd/grad-field.js";
import { ShapeError, showShape, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { untracked } from "../nn/gradients.js";
import { ChannelNorm } from "../nn/layers/norms.js";
import { Module } from "../nn/module.js";
import { cast } from "../ops/convert.js";
import { full, zeros } from "../ops/create.js";
import { workingDType } from "../ops/dims.js";
import { cat } from "../ops/join.js";
import { checkOptions } from "../runtime/options.js";
import { onDevice } from "../runtime/placement.js";
import { flatValues } from "../tensor/output.js";
import { requireTensor, type Tensor } from "../tensor/tensor.js";
import { described, SAME_DRAWS } from "./collectives.js";
import { runAsCopy } from "./copies.js";
import { Group, published, world } from "./group.js";
import { realParts, requireReplicas } from "./replicas.js";
import { isSharded } from "./storage.js";
import { Weighting } from "./weighting.js";

const DEFAULT_BUCKET_BYTES = 4 * 2 ** 20;

const DIFFERENT_BATCHES = `passed different batches, but split takes one that every rank has; ${SAME_DRAWS}`;
const DIFFERENT_MODELS =
  "have different parameters; every rank must load the same state and take the same steps, or broadcastState must follow";

export interface DataParallelOptions {
  /** The ranks that hold a copy; `world()`. */
  group?: Group;
  /** Gradients are sent together, up to this many bytes at a time; 4 MiB. A larger one goes by itself. */
  bucketBytes?: number;
}

/** Runs of parameters that share a device and a dtype, each within the size or of one parameter. */
function bucketsOf(parameters: readonly Tensor[], limit: number): Tensor[][] {
  const buckets: Tensor[][] = [];
  const open = new Map<string, { members: Tensor[]; bytes: number }>();
  for (const parameter of parameters) {
    const [kind, { bytes }] = [`${parameter.device} ${parameter.dtype}`, parameter._layout];
    let bucket = open.get(kind);
    if (bucket === undefined || bucket.bytes + bytes > limit) {
      bucket = { members: [], bytes: 0 };
      open.set(kind, bucket);
      buckets.push(bucket.members);
    }
    bucket.members.push(parameter);
    bucket.bytes += bytes;
  }
  return buckets;
}

/**
 * Trains a model on several ranks, each with its own part of every batch. Making it gives every rank the parameters and
 * buffers of rank 0. Call `averageGradients` between `backward` and the optimiser's step.
 */
export class DataParallel<Model extends Module = Module> {
  readonly module: Model;
  readonly group: Group;
  readonly #bucketBytes: number;
  readonly #weighting: Weighting;

  constructor(module: Model, options: DataParallelOptions = {}) {
    published("DataParallel", () => {
      if (!(module instanceof Module)) throw new ValueError(`expected a Module, not ${showValue(module)}`);
      checkOptions(options, ["group", "bucketBytes"]);
      const { group, bucketBytes } = options;
      if (group !== undefined && !(group instanceof Group))
        throw new ValueError(`group must be world() or a mesh's group, not ${showValue(group)}`);
      if (bucketBytes !== undefined && !(typeof bucketBytes === "number" && bucketBytes > 0))
        throw new ValueError(`bucketBytes must be positive, not ${showValue(bucketBytes)}`);
      if (module.parameters().some(isSharded))
        throw new ValueError("the model is sharded; shard the batch over another axis of its mesh instead");
    });
    this.module = module;
    this.group = options.group ?? world();
    this.#bucketBytes = options.bucketBytes ?? DEFAULT_BUCKET_BYTES;
    this.#weighting = new Weighting(module, this.group._team);
    this.broadcastState();
    runAsCopy(module, this.group._team, this.#weighting);
  }

  /** Gives every rank the parameters and buffers of `root`. */
  broadcastState(root = 0): void {
    for (const tensor of [...this.module.parameters(), ...this.module.buffers()])
      untracked(() => void assign(tensor, this.group.broadcast(tensor, root)));
  }

  /**
   * This rank's rows of a batch that every rank has, as a view. The parts' lengths differ by 1 at most. Every rank
   * calls it.
   *
   * @throws {DistributedError} If the ranks' batches differ.
   */
  split(batch: Tensor): Tensor {
    return published("split", () => {
      requireTensor(batch);
      if (batch.ndim === 0) throw new ShapeError(`a batch needs a dim to split, but is ${showShape(batch.shape)}`);
      if (!isSharded(batch)) requireReplicas([batch], described("split", batch), this.group._team, DIFFERENT_BATCHES);
      return this.#weighting.splits.take(batch);
    });
  }

  /**
   * Replaces each gradient of a mean loss by that of the whole batch: the mean over the ranks, weighted by the rows that
   * `split` gave each. For batches that did not come from `split`, the ranks count evenly unless each passes its own
   * `weight`. A parameter that got no gradient on any rank is left without one. Norms' running statistics are averaged too.
   *
   * @throws {DistributedError} If the ranks' parameters differ.
   */
  averageGradients(weight?: number): void {
    published("averageGradients", () => {
      if (weight !== undefined && !(typeof weight === "number" && weight >= 0 && weight < Infinity))
        throw new ValueError(`weight must be a number from 0 up, not ${showValue(weight)}`);
      const trained = this.module.parameters().filter(({ requiresGrad }) => requiresGrad);
      const factor = this.#weighting.settle(weight);
      requireReplicas(trained, "averageGradients", this.group._team, DIFFERENT_MODELS, this.#weighting.takeClaims);
      for (const bucket of bucketsOf(trained, this.#bucketBytes))
        onDevice(bucket[0].device, () => untracked(() => this.#average(bucket, factor)));
      if (this.group.size > 1) untracked(() => this.#averageStatistics());
    });
  }

  /** Each rank's norms have moved their running statistics toward those of its own rows. */
  #averageStatistics(): void {
    const norms = this.module
      .modules()
      .filter((layer) => layer instanceof ChannelNorm && layer.training) as ChannelNorm[];
    const statistics = norms.flatMap(({ runningMean, runningVar }) => [runningMean ?? [], runningVar ?? []].flat());
    for (const bucket of bucketsOf(statistics, this.#bucketBytes)) {
      const means = this.group.allReduce(cat(bucket), "mean");
      let start = 0;
      for (const statistic of bucket) {
        assign(statistic, P.slice(means, 0, start, start + statistic.numel, 1));
        start += statistic.numel;
      }
    }
  }

  #average(bucket: readonly Tensor[], weight: number): void {
    const dtype = workingDType(realParts(bucket[0]));
    const grads = bucket.map(peekGrad);
    // A rank with no rows has a loss of NaN, and sends zeros. After the gradients comes a flag for each: is there one?
    const pieces = grads.map((grad, at) =>
      grad === undefined || weight === 0
        ? zeros([realParts(bucket[at]).numel], dtype)
        : P.reshape(realParts(grad), [realParts(grad).numel]),
    );
    const flags = full([bucket.length], 1, dtype);
    for (const [at, grad] of grads.entries()) if (grad === undefined) assign(P.select(flags, 0, at), 0);
    const packed = cast(cat([...pieces, flags]), dtype);
    const length = packed.numel - bucket.length;
    callInPlace(P.table.mul, [P.slice(packed, 0, 0, length, 1), weight]);
    const total = this.group.allReduce(packed);
    const counts = grads.includes(undefined) ? flatValues(P.slice(total, 0, length, undefined, 1)) : [];
    let start = 0;
    for (const [at, parameter] of bucket.entries()) {
      const mean = P.slice(total, 0, start, start + pieces[at].numel, 1);
      start += mean.numel;
      if (counts[at] === 0) continue;
      if (grads[at] === undefined) storeGrad(parameter, zeros(parameter.shape, parameter.dtype));
      const grad = realParts(peekGrad(parameter) as Tensor);
      assign(grad, P.view(mean, grad.shape));
    }
  }
}
