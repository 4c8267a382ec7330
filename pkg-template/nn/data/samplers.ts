// Samplers say which samples a pass of a `DataLoader` takes, and in what order. Any iterable of indices is one.

import { type Arguments, bind } from "../../api/arguments.js";
import { Generator } from "../../api/generator.js";
import { named, showValue, ValueError } from "../../errors.js";
import { clone, detach, to } from "../../ops/convert.js";
import { upload } from "../../ops/from-data.js";
import { randintStatic } from "../../ops/random.js";
import { val } from "../../ops/read.js";
import { multinomial } from "../../ops/sampling.js";
import { onDevice, placement } from "../../runtime/placement.js";
import { keep, scoped } from "../../runtime/scope.js";
import { requireAttached } from "../../tensor/dtypes.js";
import { requirePlain } from "../../tensor/output.js";
import { Tensor } from "../../tensor/tensor.js";
import type { TensorData } from "../../types.js";
import { asDataset, type Dataset, type Indexed, lengthOf, requireSamples } from "./datasets.js";
import { checkedIndices, drawn, type IndexList, permutation } from "./indices.js";
import { type GeneratorState, loadGenerator, type Stateful } from "./saved.js";
import { chunks } from "./streams.js";

/** Indices, or for a batch sampler arrays of them. A loader saves and loads the state of one that has those methods. */
export interface Sampler<Item = number> extends Iterable<Item>, Stateful {
  readonly length?: number | undefined;
}

function requirePositive(name: string, value: number): void {
  if (value < 1) throw new ValueError(`${name} must be positive, not ${value}`);
}

/** A dataset with a sample or more. Only its length matters, so it may be just `{ length }`. */
function sized(source: unknown): Dataset {
  const isBare =
    !Array.isArray(source) && !(source instanceof Tensor) && typeof (source as Dataset)?.length === "number";
  const dataset = isBare ? (source as Dataset) : asDataset(source);
  requireSamples(dataset);
  return dataset;
}

type Sized = Indexed | { readonly length: number };

/** Each index once, in order. */
export class SequentialSampler implements Sampler {
  private readonly dataset: Dataset;

  constructor(dataSource: Sized) {
    this.dataset = named("SequentialSampler", () => sized(dataSource));
  }

  get length(): number {
    return lengthOf(this.dataset);
  }

  *[Symbol.iterator](): IterableIterator<number> {
    for (let [index, length] = [0, this.length]; index < length; index++) yield index;
  }
}

/** A sampler that draws each pass anew, from its generator or else from the default stream. */
export abstract class DrawingSampler implements Sampler {
  declare readonly generator: Generator | undefined;
  abstract readonly length: number;

  /** @internal */
  protected abstract _draw(): Int32Array;

  [Symbol.iterator](): IterableIterator<number> {
    return named(this.constructor.name, () => this._draw()).values();
  }

  /** Where its generator stands. */
  stateDict(): GeneratorState {
    return { generator: this.generator?.getState() };
  }

  loadStateDict(state: GeneratorState): void {
    named("loadStateDict", () => loadGenerator(this.generator, state));
  }
}

const RANDOM = "replacement:boolean=false, numSamples?:Int, generator?:Generator";

/** `numSamples` random indices, by default as many as there are samples. Without `replacement`, none repeats until all have come. */
export class RandomSampler extends DrawingSampler {
  declare readonly replacement: boolean;
  declare private readonly numSamples: number | undefined;
  private readonly dataset: Dataset;

  constructor(dataSource: Sized, ...args: Arguments<typeof RANDOM>) {
    super();
    const settings = bind("RandomSampler", RANDOM, args);
    named("RandomSampler", () => requirePositive("numSamples", settings.numSamples ?? 1));
    this.dataset = named("RandomSampler", () => sized(dataSource));
    Object.assign(this, settings);
  }

  get length(): number {
    return this.numSamples ?? lengthOf(this.dataset);
  }

  /** @internal */
  protected _draw(): Int32Array {
    requireSamples(this.dataset);
    const [{ length, generator }, count] = [this, this.dataset.length];
    if (this.replacement) return drawn(generator, () => randintStatic([length], 0, count));
    requirePlain(length);
    const indices = new Int32Array(length);
    for (let at = 0; at < length; at += count) indices.set(permutation(count, generator).subarray(0, length - at), at);
    return indices;
  }
}

/** Some indices, in a random order. */
export class SubsetRandomSampler extends DrawingSampler {
  readonly indices: readonly number[];

  constructor(indices: IndexList, ...args: Arguments<"generator?:Generator">) {
    super();
    Object.assign(this, bind("SubsetRandomSampler", "generator?:Generator", args));
    this.indices = named("SubsetRandomSampler", () => Array.from(checkedIndices(indices, 2 ** 31)));
  }

  get length(): number {
    return this.indices.length;
  }

  /** @internal */
  protected _draw(): Int32Array {
    return permutation(this.length, this.generator).map((at) => this.indices[at]);
  }
}

const WEIGHTED = "numSamples:Int, replacement:boolean=true, generator?:Generator";

/** `numSamples` indices, each drawn with a chance in proportion to its weight. */
export class WeightedRandomSampler extends DrawingSampler {
  /** In float64, on the CPU. */
  readonly weights: Tensor;
  declare readonly numSamples: number;
  declare readonly replacement: boolean;

  constructor(weights: Tensor | ArrayLike<number>, ...args: Arguments<typeof WEIGHTED>) {
    super();
    const { numSamples, replacement } = Object.assign(this, bind("WeightedRandomSampler", WEIGHTED, args));
    const checked = (): Tensor => {
      requirePositive("numSamples", numSamples);
      const vector =
        weights instanceof Tensor
          ? clone(to(detach(weights), "cpu", "float64"))
          : upload(weights as TensorData, { dtype: "float64" });
      const values = vector.ndim === 1 ? (val(vector) as number[]) : [];
      const choices = values.filter((weight) => weight > 0).length;
      if (choices === 0 || !values.every((weight) => weight >= 0 && weight < Infinity))
        throw new ValueError("weights must be a vector of finite numbers from 0 up, and one must be positive");
      if (!replacement && choices < numSamples)
        throw new ValueError(
          `numSamples is ${numSamples}, but without replacement only ${choices} weights are positive`,
        );
      return keep(vector);
    };
    this.weights = named("WeightedRandomSampler", () => onDevice("cpu", () => scoped(checked)));
  }

  get length(): number {
    return this.numSamples;
  }

  /** @internal */
  protected _draw(): Int32Array {
    return drawn(this.generator, () => multinomial(this.weights, this.numSamples, this.replacement));
  }
}

const BATCH = "batchSize:Int, dropLast:boolean=false";

/** Arrays of `batchSize` indices from another sampler, for a loader's `batchSampler`. */
export class BatchSampler implements Sampler<number[]> {
  readonly sampler: Sampler;
  declare readonly batchSize: number;
  declare readonly dropLast: boolean;

  constructor(sampler: Sampler, ...args: Arguments<typeof BATCH>) {
    const { batchSize } = Object.assign(this, bind("BatchSampler", BATCH, args));
    named("BatchSampler", () => requirePositive("batchSize", batchSize));
    if (typeof sampler?.[Symbol.iterator] !== "function")
      throw new ValueError(`sampler must be an iterable of indices, not ${showValue(sampler)}`, "BatchSampler");
    if (ArrayBuffer.isView(sampler)) named("BatchSampler", () => requireAttached(sampler));
    this.sampler = sampler;
  }

  get length(): number | undefined {
    const { length } = this.sampler;
    return length === undefined ? undefined : (this.dropLast ? Math.floor : Math.ceil)(length / this.batchSize);
  }

  [Symbol.iterator](): IterableIterator<number[]> {
    return chunks(this.sampler, this.batchSize, this.dropLast);
  }

  stateDict(): unknown {
    return this.sampler.stateDict?.();
  }

  loadStateDict(state: unknown): void {
    this.sampler.loadStateDict?.(state as never);
  }
}

const DISTRIBUTED = "numReplicas?:Int, rank?:Int, shuffle:boolean=true, seed:Int=0, dropLast:boolean=false";

/**
 * One rank's share of the samples. Each rank gets as many: the first ones repeat, or with `dropLast` the last are left
 * out. The order follows from `seed` and the epoch, so call `setEpoch` before each pass.
 */
export class DistributedSampler implements Sampler {
  /** By default these two are the size and the rank of `world()`, once `margay/distributed` is imported. */
  readonly numReplicas: number;
  readonly rank: number;
  declare readonly shuffle: boolean;
  declare readonly seed: number;
  declare readonly dropLast: boolean;
  epoch = 0;
  private readonly dataset: Dataset;

  constructor(dataset: Sized, ...args: Arguments<typeof DISTRIBUTED>) {
    const {
      numReplicas = placement.world?.().size,
      rank = placement.world?.().rank,
      ...settings
    } = bind("DistributedSampler", DISTRIBUTED, args);
    const refuse = (message: string): never => {
      throw new ValueError(message, "DistributedSampler");
    };
    Object.assign(this, settings);
    this.numReplicas = numReplicas ?? refuse('it needs numReplicas, or an import of "margay/distributed"');
    this.rank = rank ?? refuse('it needs rank, or an import of "margay/distributed"');
    if (this.rank < 0 || this.rank >= this.numReplicas)
      refuse(`rank must be from 0 to below numReplicas, ${numReplicas}, not ${rank}`);
    this.dataset = named("DistributedSampler", () => sized(dataset));
  }

  get length(): number {
    return (this.dropLast ? Math.floor : Math.ceil)(lengthOf(this.dataset) / this.numReplicas);
  }

  setEpoch(epoch: number): void {
    this.epoch = bind("setEpoch", "epoch:Int", [epoch]).epoch;
  }

  [Symbol.iterator](): IterableIterator<number> {
    const count = lengthOf(this.dataset);
    const order = this.shuffle ? permutation(count, new Generator().manualSeed(this.seed + this.epoch)) : undefined;
    const places = new Int32Array(this.length).map((_, at) => (at * this.numReplicas + this.rank) % count);
    return places.map((place) => order?.[place] ?? place).values();
  }

  stateDict(): { epoch: number } {
    return { epoch: this.epoch };
  }

  loadStateDict(state: { epoch: number }): void {
    this.setEpoch(state?.epoch);
  }
}
