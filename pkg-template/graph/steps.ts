// The tree of the op sequences that a jitted function has run. Each op of a call is compared with the steps that have
// followed the previous one, and an op that matches none starts a new branch.
//
// A step learns what changes from call to call. A number is a constant until it has been seen to change, and then an
// input of the program. A step whose views or settings change, but not its results' shapes, is left out of the program
// and run by the dispatcher, as a decoder's attention is when its cache grows.

import { backend } from "../runtime/backend.js";
import { type Inputs, planLayouts } from "../runtime/frame.js";
import { placement } from "../runtime/placement.js";
import { copyOfSettings, type Primitive, sameSettings } from "../runtime/primitive.js";
import type { Storage } from "../runtime/storage.js";
import { type Layout, sameShape } from "../tensor/layout.js";
import { Tensor } from "../tensor/tensor.js";
import type { Device, Scalar } from "../types.js";
import type { Trace } from "./trace.js";

/** For each storage of the ops that are waiting, by its `number`: the offset from which its views are measured. */
export type Origins = readonly number[];

/** Whether a program can take the storage's views at another offset than they were compiled for. */
export const canShift = ({ _storage, _layout: { info } }: Tensor): boolean =>
  (_storage as Storage).device === "cpu" && info.bits % 8 === 0;

/** What a program's types depend on in a plain number. The kernels widen their integers for one past 32 bits. */
function kindOf(value: Scalar | undefined): string {
  if (typeof value === "bigint")
    return value >= 2n ** 63n ? "uint64" : Math.abs(Number(value)) < 2 ** 31 ? "bigint" : "int64";
  if (typeof value !== "number") return typeof value;
  if (!Number.isInteger(value) || Math.abs(value) >= 2 ** 63) return "fraction";
  return Math.abs(value) < 2 ** 31 ? "whole" : "long";
}

/** One input of a step, as the latest call had it: a view of a numbered storage, or with no layout a plain value. */
export class Operand {
  readonly storage: number = -1;
  layout: Layout | null = null;
  /** From the storage's origin. */
  offset = 0;
  readonly device: Device = "cpu";
  /** The storage's length where a program depends on that, and else −1. */
  readonly length: number = -1;
  value: Scalar | undefined = undefined;
  /** Whether the value has been seen to change. */
  varies = false;

  constructor(input: Inputs[number], origins: Origins) {
    if (input instanceof Tensor) {
      const storage = input._storage as Storage;
      this.storage = storage.number;
      this.device = storage.device;
      if (!canShift(input)) this.length = storage.length;
      this.takeView(input, origins);
    } else {
      this.value = input;
    }
  }

  takeView(input: Tensor, origins: Origins): void {
    this.layout = input._layout;
    this.offset = input._offset - origins[this.storage];
  }
}

const sameLayout = (a: Layout, b: Layout): boolean => a === b || (a.info === b.info && sameShape(a.dims, b.dims));

/** An op as it is called. Without an op, it makes a tensor with arbitrary elements, whose layout is its one setting. */
export interface Call {
  op: Primitive | null;
  /** The op's inputs, followed by the guards (`webgpu/guards.ts`) that it depends on without reading them. */
  inputs: Inputs;
  guards: number;
  attributes: readonly unknown[];
  /** How many leading inputs it writes. */
  writes: number;
}

/** Checks a call, and gives the layouts and the device of its results. */
function resultsOf({ op, inputs, guards, attributes, writes }: Call): [Layout[], Device] {
  if (op === null) return [attributes as Layout[], placement.device];
  const own = guards === 0 ? inputs : inputs.slice(0, -guards);
  const device = backend.current?.deviceOf(op, own, writes) ?? "cpu";
  return [planLayouts(op, own, attributes, writes > 0), device];
}

// How well a call fits a step.
const DIFFERS = 0;
const OTHER_SHAPES = 1;
const OTHER_OFFSETS = 2;
const SAME = 3;

export class Step {
  readonly parent: Step | null;
  /** The steps that have come next, the latest first. */
  readonly children: Step[] = [];
  /** The traces that end here. They differ in which results are still in use at the end. */
  readonly traces: Trace[] = [];
  readonly op: Primitive | null;
  readonly writes: number;
  readonly guards: number;
  readonly operands: readonly Operand[];
  attributes: readonly unknown[];
  readonly results: readonly Layout[];
  readonly device: Device;
  /** Whether the dispatcher runs it, with the views and the settings of the latest call. */
  isDynamic = false;
  /** Whether it computes in floats, so that a whole number is as good as a fraction. */
  readonly takesAnyNumber: boolean;
  private readonly hasNumbers: boolean;
  /** The device for new tensors at the time of the call. */
  private readonly placed = placement.device;

  constructor(parent: Step | null, call: Call, origins: Origins) {
    const { op, inputs } = call;
    [this.results, this.device] = resultsOf(call);
    this.parent = parent;
    this.op = op;
    this.writes = call.writes;
    this.guards = call.guards;
    this.operands = inputs.map((input) => new Operand(input, origins));
    this.hasNumbers = this.operands.some(({ value }) => value !== undefined);
    this.attributes = copyOfSettings(call.attributes);
    // A draw's place in the stream and Adam's count of steps are sure to change.
    if (op?.name === "random" || op?.name === "adamStep")
      for (const operand of this.operands) operand.varies = operand.layout === null;
    const values = inputs.slice(Number(op?.name === "where"), inputs.length - call.guards);
    this.takesAnyNumber =
      (op?.family === "pointwise" || op?.name === "adamStep") &&
      values.some((input) => input instanceof Tensor && input._layout.info.isFloat);
  }

  /** How many of its numbers and views are known to change. A trace has to be compiled again when that grows. */
  get generality(): number {
    return this.operands.reduce((count, { varies }) => count + Number(varies), Number(this.isDynamic));
  }

  private fit({ op, inputs, guards, attributes, writes }: Call, origins: Origins): number {
    const { operands } = this;
    if (op !== this.op || writes !== this.writes || inputs.length !== operands.length) return DIFFERS;
    if (guards !== this.guards || placement.device !== this.placed) return DIFFERS;
    // Equal layouts are not always one object.
    if (op === null) return sameLayout(attributes[0] as Layout, this.results[0]) ? SAME : DIFFERS;
    const hasNone = attributes.length + this.attributes.length === 0;
    let fit = hasNone || sameSettings(this.attributes, attributes) ? SAME : OTHER_SHAPES;
    for (let at = 0; at < inputs.length; at++) {
      const input = inputs[at];
      const operand = operands[at];
      if (typeof input !== "object") {
        if (operand.layout !== null) return DIFFERS;
        if (input === operand.value) continue;
        const areNumbers = typeof input === "number" && typeof operand.value === "number";
        if (!(areNumbers && this.takesAnyNumber) && kindOf(input) !== kindOf(operand.value)) return DIFFERS;
        continue;
      }
      const storage = input._storage as Storage;
      if (storage.number !== operand.storage || storage.device !== operand.device) return DIFFERS;
      if (operand.length >= 0 && operand.length !== storage.length) return DIFFERS;
      if (!sameLayout(input._layout, operand.layout as Layout)) {
        if (input._layout.info !== operand.layout?.info) return DIFFERS;
        fit = OTHER_SHAPES;
      } else if (fit === SAME && input._offset - origins[operand.storage] !== operand.offset) {
        fit = OTHER_OFFSETS;
      }
    }
    return fit;
  }

  private hasResultsOf(call: Call): boolean {
    const [layouts, device] = resultsOf(call);
    return device === this.device && layouts.every((layout, at) => sameLayout(layout, this.results[at]));
  }

  /** Takes the numbers of a call that fits, and tells whether one of them has changed for the first time. */
  private takeNumbers(call: Call): boolean {
    let isNews = false;
    for (let at = 0; at < call.inputs.length; at++) {
      const input = call.inputs[at];
      const operand = this.operands[at];
      if (typeof input === "object" || Object.is(input, operand.value)) continue;
      // An integer dtype may not hold the new number.
      if (!this.takesAnyNumber) resultsOf(call);
      isNews ||= !operand.varies;
      operand.value = input;
      operand.varies = true;
    }
    return isNews;
  }

  private becomeDynamic({ inputs, attributes }: Call, origins: Origins): void {
    for (const [at, input] of inputs.entries()) if (input instanceof Tensor) this.operands[at].takeView(input, origins);
    this.attributes = copyOfSettings(attributes);
    this.isDynamic = true;
  }

  /** The step for the call that comes after this one, which is made if it is new. A call that is wrong is refused. */
  next(call: Call, origins: Origins, tree: { revision: number }): Step {
    const { children } = this;
    let found: Step | undefined;
    for (let at = 0; at < children.length && found === undefined; at++) {
      if (children[at].fit(call, origins) === SAME) found = children[at];
    }
    found ??= this.loosened(call, origins, tree);
    if (found === undefined) {
      found = new Step(this, call, origins);
      children.unshift(found);
    } else if (children[0] !== found) {
      children.unshift(...children.splice(children.indexOf(found), 1));
    }
    if (found.hasNumbers && found.takeNumbers(call)) tree.revision++;
    return found;
  }

  /** A child that serves a call once it is dynamic. A pointwise op of other shapes is worth a branch, where it can fuse. */
  private loosened(call: Call, origins: Origins, tree: { revision: number }): Step | undefined {
    if (call.op === null) return undefined;
    const least = call.op.family === "pointwise" ? OTHER_OFFSETS : OTHER_SHAPES;
    const found = this.children.find((child) => child.fit(call, origins) >= least && child.hasResultsOf(call));
    if (found !== undefined && !found.isDynamic) tree.revision++;
    found?.becomeDynamic(call, origins);
    return found;
  }

  /** The steps from the root to this one, without the root. */
  path(): Step[] {
    const steps: Step[] = [];
    for (let step: Step = this; step.parent !== null; step = step.parent) steps.push(step);
    return steps.reverse();
  }

  /** Takes out of the tree the steps that lead to this one, and to no trace. */
  prune(): void {
    for (
      let step: Step = this;
      step.parent !== null && step.children.length + step.traces.length === 0;
      step = step.parent
    ) {
      const at = step.parent.children.indexOf(step);
      if (at >= 0) step.parent.children.splice(at, 1);
    }
  }
}

/** The root of a tree, which stands for no op. */
export const rootStep = (): Step => new Step(null, { op: null, inputs: [], guards: 0, attributes: [], writes: 0 }, []);
