// Loss scaling, which keeps float16 gradients from underflowing. The scale and its counter are tensors beside the loss,
// so that no step has to read them.
import { type Arguments, bind } from "../api/arguments.js";
import { assign, callInPlace } from "../autograd/call.js";
import { DTypeError, named, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { gradsOf, untracked } from "../nn/gradients.js";
import { matchKeys } from "../nn/state.js";
import { isfinite } from "../ops/compare.js";
import { clone, to } from "../ops/convert.js";
import { stack } from "../ops/join.js";
import { item } from "../ops/read.js";
import { all } from "../ops/reduce.js";
import { undoLog } from "../runtime/deferral.js";
import { onDevice } from "../runtime/placement.js";
import { keep, scoped } from "../runtime/scope.js";
import { isComplexTensor, pairsOf } from "../tensor/complex.js";
import { fromBytes } from "../tensor/input.js";
import { Tensor } from "../tensor/tensor.js";
import type { Device } from "../types.js";
import { type Steppable, stepUnless } from "./conditional-step.js";

/** A snapshot of a scaler. The scale and the counter are 0-d tensors if they are on the GPU. */
export interface GradScalerState {
  scale: number | Tensor;
  growthFactor: number;
  backoffFactor: number;
  growthInterval: number;
  /** The steps in a row that have not overflowed, since the scale last changed. */
  growthTracker: number | Tensor;
}

/** What has happened to an optimiser since the last `update`. */
interface Progress {
  /** Whether any of its gradients is infinite or NaN. */
  readonly overflowed: Tensor;
  hasStepped: boolean;
}

const SETTINGS =
  "initScale:number=65536, growthFactor:number=2, backoffFactor:number=0.5, growthInterval:Int=2000, enabled:boolean=true";
const SAVED = ["scale", "growthFactor", "backoffFactor", "growthInterval", "growthTracker"] as const;

/** What each number must be, in words and as a test. */
const RANGES: Record<(typeof SAVED)[number], [string, (value: number) => boolean]> = {
  scale: ["a positive number in float32's range", (value) => Math.fround(value) > 0 && Math.fround(value) < Infinity],
  growthFactor: ["a number above 1", (value) => value > 1 && value < Infinity],
  backoffFactor: ["a number between 0 and 1", (value) => value > 0 && value < 1],
  growthInterval: ["a whole number from 1 up", (value) => Number.isInteger(value) && value >= 1],
  growthTracker: ["a whole number from 0 up", (value) => Number.isInteger(value) && value >= 0],
};

function checked<T>(name: (typeof SAVED)[number], value: T): T {
  const [wanted, holds] = RANGES[name];
  const mayBeTensor = name === "scale" || name === "growthTracker";
  if (typeof value === "number" ? holds(value) : mayBeTensor && value instanceof Tensor && value.numel === 1)
    return value;
  throw new ValueError(`${name} must be ${wanted}, not ${showValue(value)}`);
}

/** A new 0-d tensor that outlives every scope. A number goes to the CPU, and a tensor's copy to its device. */
function held(value: number | Tensor, dtype: "float32" | "int32"): Tensor {
  if (value instanceof Tensor) return untracked(() => keep(P.cast(P.reshape(value, []), dtype)));
  const bytes = (dtype === "float32" ? Float32Array : Int32Array).of(value);
  return keep(onDevice("cpu", () => fromBytes(bytes, [], dtype)));
}

/** A number that is finite only if all of a gradient is. */
function total(grad: Tensor): Tensor {
  const parts = isComplexTensor(grad) ? pairsOf(grad) : grad;
  return P.sum(parts, [...parts.shape.keys()], false, "float32");
}

/**
 * Multiplies a loss by a large scale before `backward`, and divides the gradients by it before a step. A step whose
 * gradients have overflowed is skipped, and the scale shrinks by `backoffFactor`. After `growthInterval` steps without
 * that, it grows by `growthFactor`. Without `enabled` it scales nothing, and always steps.
 */
export class GradScaler {
  #scale: Tensor;
  #tracker: Tensor;
  #growthFactor: number;
  #backoffFactor: number;
  #growthInterval: number;
  readonly #enabled: boolean;
  readonly #progress = new Map<Steppable, Progress>();

  constructor(...args: Arguments<typeof SETTINGS>) {
    const { initScale, growthFactor, backoffFactor, growthInterval, enabled } = bind("GradScaler", SETTINGS, args);
    const check = (name: (typeof SAVED)[number], value: number) => named("GradScaler", () => checked(name, value));
    this.#growthFactor = check("growthFactor", growthFactor);
    this.#backoffFactor = check("backoffFactor", backoffFactor);
    this.#growthInterval = check("growthInterval", growthInterval);
    this.#scale = held(check("scale", initScale), "float32");
    this.#tracker = held(0, "int32");
    this.#enabled = enabled;
  }

  /** The scale moves to the GPU with the first tensor that it meets there, and stays. */
  #scaleOn(device: Device): Tensor {
    if (device !== "cpu" && this.#scale.device !== device) {
      const [scale, tracker] = [this.#scale, this.#tracker];
      [this.#scale, this.#tracker] = [scale, tracker].map((tensor) => keep(to(tensor, device)));
      undoLog()?.onFailure(() => {
        [this.#scale, this.#tracker] = [scale, tracker];
      });
    }
    return to(this.#scale, device);
  }

  /** A loss, or each of several, times the scale. */
  scale<T extends Tensor | readonly Tensor[]>(outputs: T): T {
    const times = (output: unknown): unknown => {
      if (Array.isArray(output)) return output.map(times);
      if (!(output instanceof Tensor))
        throw new ValueError(`expected a tensor or an array of them, not ${showValue(output)}`);
      // The product saves a copy, as the graph may outlive the next `update`.
      return this.#enabled ? P.mul(output, clone(this.#scaleOn(output.device))) : output;
    };
    return named("scale", () => scoped(() => times(outputs))) as T;
  }

  /** Divides an optimiser's gradients by the scale, so that they can be clipped or inspected. `step` does it otherwise. */
  unscale_(optimizer: Steppable): void {
    named("unscale_", () => {
      if (this.#progress.has(optimizer))
        throw new ValueError("this optimiser's gradients are unscaled already; call update() after each step()");
      if (this.#enabled) this.#unscale(optimizer);
    });
  }

  #unscale(optimizer: Steppable): Progress {
    if (!Array.isArray(optimizer?.paramGroups))
      throw new ValueError(`expected an optimiser, not ${showValue(optimizer)}`);
    const grads = gradsOf(
      "step",
      optimizer.paramGroups.flatMap(({ params }) => params),
    );
    if (grads.length === 0) throw new ValueError("no parameter has a gradient; call scale(loss).backward() first");
    if (grads.some(({ dtype }) => dtype === "float16"))
      throw new DTypeError("float16 gradients would underflow as they are unscaled; keep the parameters in float32");
    const overflowed = untracked(() => {
      const devices = new Set<Device>(grads.map(({ device }) => device));
      const inverses = new Map([...devices].map((device) => [device, P.reciprocal(this.#scaleOn(device))]));
      const totals = grads.map((grad) => total(callInPlace(P.table.mul, [grad, inverses.get(grad.device) as Tensor])));
      const { device } = this.#scale;
      return onDevice(device, () => keep(P.logicalNot(all(isfinite(stack(totals.map((sum) => to(sum, device))))))));
    });
    const progress = { overflowed, hasStepped: false };
    this.#progress.set(optimizer, progress);
    undoLog()?.onFailure(() => this.#progress.delete(optimizer));
    return progress;
  }

  /** Unscales the gradients unless `unscale_` has, and steps the optimiser unless any is infinite or NaN. */
  step(optimizer: Steppable): void {
    named("step", () => {
      if (!this.#enabled) return void optimizer.step();
      const progress = this.#progress.get(optimizer) ?? this.#unscale(optimizer);
      if (progress.hasStepped)
        throw new ValueError("this optimiser has stepped already; call update() after each step()");
      stepUnless(optimizer, progress.overflowed);
      progress.hasStepped = true;
    });
  }

  /** Ends an iteration: adjusts the scale to what the steps have found, or sets it to `newScale`. */
  update(newScale?: number | Tensor): void {
    if (!this.#enabled) return;
    const flags = [...this.#progress.values()].map(({ overflowed }) => overflowed);
    named("update", () =>
      untracked(() => {
        if (newScale !== undefined) this.#setScale(checked("scale", newScale));
        else if (flags.length === 0) throw new ValueError("no optimiser has stepped since the last update()");
        else this.#adjust(flags.reduce((a, b) => P.logicalOr(a, b)));
      }),
    );
    for (const flag of flags) flag.dispose();
    this.#progress.clear();
  }

  #setScale(scale: number | Tensor): void {
    if (scale instanceof Tensor && scale.device !== "cpu") this.#scaleOn(scale.device);
    assign(this.#scale, scale instanceof Tensor ? P.reshape(scale, []) : scale);
  }

  #adjust(overflowed: Tensor): void {
    const scale = this.#scale;
    const [streak, grown] = [P.where(overflowed, 0, P.add(this.#tracker, 1)), P.mul(scale, this.#growthFactor)];
    const grows = P.ge(streak, this.#growthInterval);
    const next = P.where(P.logicalAnd(grows, isfinite(grown)), grown, scale);
    assign(scale, P.where(overflowed, P.mul(scale, this.#backoffFactor), next));
    assign(this.#tracker, P.where(grows, 0, streak));
  }

  /** The scale. On the GPU this is a synchronous read; in Node, await the `data()` of `stateDict().scale` instead. */
  getScale(): number {
    return this.#enabled ? named("getScale", () => Number(item(this.#scale))) : 1;
  }

  getGrowthFactor(): number {
    return this.#growthFactor;
  }

  setGrowthFactor(newFactor: number): void {
    this.#growthFactor = named("setGrowthFactor", () => checked("growthFactor", newFactor));
  }

  getBackoffFactor(): number {
    return this.#backoffFactor;
  }

  setBackoffFactor(newFactor: number): void {
    this.#backoffFactor = named("setBackoffFactor", () => checked("backoffFactor", newFactor));
  }

  getGrowthInterval(): number {
    return this.#growthInterval;
  }

  setGrowthInterval(newInterval: number): void {
    this.#growthInterval = named("setGrowthInterval", () => checked("growthInterval", newInterval));
  }

  isEnabled(): boolean {
    return this.#enabled;
  }

  /** A copy of the scale, the settings and the counter. */
  stateDict(): GradScalerState {
    const copy = (tensor: Tensor): number | Tensor => (tensor.device === "cpu" ? Number(item(tensor)) : clone(tensor));
    return {
      scale: copy(this.#scale),
      growthFactor: this.#growthFactor,
      backoffFactor: this.#backoffFactor,
      growthInterval: this.#growthInterval,
      growthTracker: copy(this.#tracker),
    };
  }

  /** Takes the state of another scaler, or of PyTorch's. A scaler that is not enabled ignores it. */
  loadStateDict(saved: Readonly<GradScalerState> | Readonly<Record<string, number | Tensor>>): void {
    if (!this.#enabled) return;
    named("loadStateDict", () => {
      const keys = matchKeys(SAVED, Object(saved));
      if (keys.includes(undefined))
        throw new ValueError(`expected what a scaler's stateDict gives, not ${showValue(saved)}`);
      const [scale, growth, backoff, interval, tracker] = SAVED.map((name, at) =>
        checked(name, Reflect.get(saved, keys[at] as string)),
      );
      const loaded = [held(scale, "float32"), held(tracker, "int32")];
      const device = loaded.some((tensor) => tensor.device === "webgpu") ? "webgpu" : "cpu";
      [this.#scale, this.#tracker] = loaded.map((tensor) => keep(to(tensor, device)));
      [this.#growthFactor, this.#backoffFactor, this.#growthInterval] = [growth, backoff, interval];
      this.#progress.clear();
    });
  }
}
