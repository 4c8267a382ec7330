// `margay.Optim.swaUtils`: a copy of a model whose weights are an average over training.

import { type Arguments, bind } from "../api/arguments.js";
import { assign, callInPlace } from "../autograd/call.js";
import { named, ShapeError, showShape, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { deepCopy } from "../nn/copy.js";
import { untracked } from "../nn/gradients.js";
import { requireModule } from "../nn/layers/containers.js";
import { BatchNorm } from "../nn/layers/norms.js";
import { type InputsOf, Module, type OutputOf } from "../nn/module.js";
import { cast, detach, to } from "../ops/convert.js";
import { zeros } from "../ops/create.js";
import { isInexact } from "../ops/dims.js";
import { item } from "../ops/read.js";
import { deferral } from "../runtime/deferral.js";
import { onDevice } from "../runtime/placement.js";
import { synchronous } from "../runtime/synchronous.js";
import { sameShape } from "../tensor/layout.js";
import { requireTensor, type Tensor } from "../tensor/tensor.js";
import type { Device } from "../types.js";
import { BaseScheduler, type OptimizerWithLR } from "./schedule.js";
import { LAST, requireChoice, requireCount, requireSetting } from "./settings.js";

/** Gives the new average of one tensor. `numAveraged` counts the models that are in `averaged`. */
export type AvgFn = (averaged: Tensor, current: Tensor, numAveraged: Tensor) => Tensor;
/** Updates the averages of a list of tensors in place. */
export type MultiAvgFn = (averaged: Tensor[], current: Tensor[], numAveraged: Tensor) => void;

export interface AveragedModelOptions {
  /** Where the copy is kept; else where the model is. */
  device?: Device | undefined;
  /** The rule, in one of two forms. By default all models count equally. */
  avgFn?: AvgFn | undefined;
  multiAvgFn?: MultiAvgFn | undefined;
  /** Whether buffers are averaged too, rather than copied. */
  useBuffers?: boolean | undefined;
}

/** The share of the way that each update moves an average, which may depend on the count and the tensor's dtype. */
type Share = (numAveraged: Tensor, averaged: Tensor) => Tensor | number;

const equalShare: Share = (count, { dtype }) =>
  P.reciprocal(P.add(cast(count, dtype === "float64" || dtype === "complex128" ? "float64" : "float32"), 1));

function fixedShare(op: string, args: readonly unknown[]): Share {
  const { decay } = bind(op, "decay:number=0.999", args);
  named(op, () => requireSetting("decay", decay, decay >= 0 && decay <= 1, "a number from 0 to 1"));
  return () => 1 - decay;
}

const avgFnOf =
  (share: Share): AvgFn =>
  (averaged, current, count) =>
    untracked(() => P.addScaled(averaged, P.sub(current, averaged), share(count, averaged)));

const multiAvgFnOf =
  (share: Share): MultiAvgFn =>
  (averages, currents, count) => {
    for (const [at, averaged] of averages.entries()) {
      untracked(() => {
        if (isInexact(averaged)) callInPlace(P.table.lerp, [averaged, currents[at], share(count, averaged)]);
        else assign(averaged, avgFnOf(share)(cast(averaged, "float32"), currents[at], count));
      });
    }
  };

/** An average in which all models count equally. */
export const getSwaAvgFn = (): AvgFn => avgFnOf(equalShare);
export const getSwaMultiAvgFn = (): MultiAvgFn => multiAvgFnOf(equalShare);

/** An exponential moving average, of which each update keeps the share `decay`, 0.999. */
export const getEmaAvgFn = (...args: Arguments<"decay:number=0.999">): AvgFn =>
  avgFnOf(fixedShare("getEmaAvgFn", args));
export const getEmaMultiAvgFn = (...args: Arguments<"decay:number=0.999">): MultiAvgFn =>
  multiAvgFnOf(fixedShare("getEmaMultiAvgFn", args));

/** The model's tensors, where the averages are. */
function matched(averages: readonly Tensor[], currents: readonly Tensor[]): Tensor[] {
  if (averages.length !== currents.length)
    throw new ValueError(`the average has ${averages.length} tensors where the model has ${currents.length}`);
  return averages.map(({ shape, device }, at) => {
    if (sameShape(shape, currents[at].shape)) return to(detach(currents[at]), device);
    throw new ShapeError(
      `the average has shape ${showShape(shape)} where the model has ${showShape(currents[at].shape)}`,
    );
  });
}

/** Holds a copy of a model in `module`, and averages into it each model that `updateParameters` is given. */
export class AveragedModel<Model extends Module = Module> extends Module {
  /** How many models have been averaged. */
  declare nAveraged: Tensor;
  module: Model;
  avgFn: AvgFn | undefined;
  multiAvgFn: MultiAvgFn | undefined;
  useBuffers: boolean;

  constructor(model: Model, options?: AveragedModelOptions);
  constructor(model: Model, ...args: unknown[]) {
    super();
    requireModule(model, "AveragedModel");
    const signature = "device?:Device, avgFn?:function, multiAvgFn?:function, useBuffers:boolean=false";
    const { device, avgFn, multiAvgFn, useBuffers } = bind("AveragedModel", signature, args);
    if (avgFn !== undefined && multiAvgFn !== undefined)
      throw new ValueError("give avgFn or multiAvgFn, not both", "AveragedModel");
    const place = device ?? model.parameters()[0]?.device ?? "cpu";
    this.registerBuffer(
      "nAveraged",
      onDevice(place, () => zeros([], "int64")),
    );
    this.module = deepCopy(model);
    if (device !== undefined) this.module.to(device);
    this.avgFn = avgFn;
    this.multiAvgFn = multiAvgFn as unknown as MultiAvgFn | undefined;
    this.useBuffers = useBuffers;
  }

  /** @internal */
  override _isPyTorchs(field: string): boolean {
    return field === "nAveraged";
  }

  forward(...inputs: InputsOf<Model>): OutputOf<Model> {
    return (this.module as Module).forward(...inputs);
  }

  private average(averages: Tensor[], currents: Tensor[]): void {
    const { avgFn, multiAvgFn = getSwaMultiAvgFn(), nAveraged } = this;
    if (avgFn === undefined) synchronous(multiAvgFn(averages, currents, nAveraged));
    else
      for (const [at, averaged] of averages.entries())
        untracked(() => assign(averaged, requireTensor(synchronous(avgFn(averaged, currents[at], nAveraged)))));
  }

  /** Adds a model to the average. The first is copied. */
  updateParameters(model: Model): void {
    requireModule(model, "updateParameters");
    const { module, nAveraged: count, useBuffers } = this;
    const averagedOf = (one: Module): Tensor[] => [...one.parameters(), ...(useBuffers ? one.buffers() : [])];
    const update = (): void => {
      const [averages, buffers] = [averagedOf(module).map(detach), useBuffers ? [] : module.buffers()];
      const [currents, copies] = [
        matched(averages, averagedOf(model)),
        matched(buffers, useBuffers ? [] : model.buffers()),
      ];
      // On a GPU and inside `jit`, reading the count would stall the work, so a `where` picks the first model instead.
      const isFirst = count.device === "cpu" && deferral.current === null ? item(count) === 0 : P.eq(count, 0);
      if (isFirst !== true) this.average(averages, currents);
      for (const [at, averaged] of isFirst === false ? [] : averages.entries())
        untracked(() => assign(averaged, isFirst === true ? currents[at] : P.where(isFirst, currents[at], averaged)));
      for (const [at, buffer] of buffers.entries()) assign(buffer, copies[at]);
      callInPlace(P.table.add, [count, 1]);
    };
    named("updateParameters", () => untracked(update));
  }
}

type Batch = Tensor | readonly [Tensor, ...unknown[]] | readonly Tensor[];

/**
 * Computes the statistics of a model's batch norms anew, as the even average over a loader's batches, since averaged
 * weights have none of their own. Of a batch that is an array, the first item is the input. For a loader that is only
 * async iterable, the result is a promise.
 */
export function updateBn(loader: Iterable<Batch>, model: Module, device?: Device | { device?: Device }): void;
export function updateBn(
  loader: AsyncIterable<Batch>,
  model: Module,
  device?: Device | { device?: Device },
): Promise<void>;
export function updateBn(loader: Iterable<Batch> | AsyncIterable<Batch>, model: Module, ...args: unknown[]): unknown {
  requireModule(model, "updateBn");
  const { device } = bind("updateBn", "device?:Device", args);
  const isSynchronous = Symbol.iterator in Object(loader);
  if (!isSynchronous && !(Symbol.asyncIterator in Object(loader)))
    throw new ValueError(`expected a loader, not ${showValue(loader)}`, "updateBn");
  const modules = model.modules();
  const norms = modules.filter((module) => module instanceof BatchNorm);
  if (norms.length === 0) return isSynchronous ? undefined : Promise.resolve();
  const [modes, momenta] = [modules.map(({ training }) => training), norms.map(({ momentum }) => momentum)];
  // Call `n` of a layer moves its statistics by `1 / n`. Counting here spares a read of the layer's own count.
  const hooks = norms.map((norm) => {
    let calls = 0;
    return norm.registerForwardPreHook(() => {
      norm.momentum = 1 / ++calls;
    });
  });
  const restore = (): void => {
    for (const hook of hooks) hook.remove();
    for (const [at, module] of modules.entries()) module.training = modes[at];
    for (const [at, norm] of norms.entries()) norm.momentum = momenta[at];
  };
  const feed = (batch: Batch): void =>
    untracked(() => void model.forward(to(requireTensor(Array.isArray(batch) ? batch[0] : batch, "updateBn"), device)));
  model.train();
  for (const norm of norms) norm.resetRunningStats();
  if (!isSynchronous) {
    return (async () => {
      for await (const batch of loader) feed(batch);
    })().finally(restore);
  }
  try {
    for (const batch of loader as Iterable<Batch>) feed(batch);
  } finally {
    restore();
  }
  return undefined;
}

const SWA = `swaLr:number|number[], annealEpochs:Int=10, annealStrategy:"cos"|"linear"="cos", ${LAST}` as const;

/** Takes the rate from where it is to `swaLr` over `annealEpochs` epochs, and keeps it there. */
export class SWALR extends BaseScheduler {
  static override readonly kind: string = "SWALR";
  declare swaLr: number | readonly number[];
  declare annealEpochs: number;
  declare annealStrategy: "cos" | "linear";

  constructor(optimizer: OptimizerWithLR, ...args: Arguments<typeof SWA>) {
    super(optimizer);
    const { lastEpoch, ...settings } = bind("SWALR", SWA, args);
    Object.assign(this, settings);
    this.start(lastEpoch);
  }

  /** @internal */
  protected override _checkSettings({ swaLr, annealEpochs, annealStrategy }: SWALR): void {
    this._requirePerGroup("swaLr", swaLr);
    requireCount("annealEpochs", annealEpochs, 0);
    requireChoice("annealStrategy", annealStrategy, ["cos", "linear"]);
  }

  /** The share of the distance to `swaLr` that is left at an epoch. */
  private left(epoch: number): number {
    if (epoch >= this.annealEpochs) return 0;
    const progress = Math.max(epoch, 0) / this.annealEpochs;
    return this.annealStrategy === "linear" ? 1 - progress : (1 + Math.cos(Math.PI * progress)) / 2;
  }

  protected rateAt(epoch: number, base: number, group: number): number {
    return base * this.left(epoch) + this._ofGroup(this.swaLr, group) * (1 - this.left(epoch));
  }

  protected override nextRate(epoch: number, lr: number, _base: number, group: number): number {
    const [target, left] = [this._ofGroup(this.swaLr, group), this.left(epoch)];
    return left === 0 ? target : target + ((lr - target) * left) / this.left(epoch - 1);
  }

  /** @internal */
  protected override _resumedRate(_epoch: number, lr: number): number {
    return lr;
  }
}
