// Works out what a rank's gradients count for, so that their weighted sum over the ranks is the whole batch's gradient.
//
// A model's `forward` marks its outputs with the batch of its inputs, and a backward pass finds the marks in the graph.
// When a pass adds to the gradients of a batch of which this rank had another fraction, those are rescaled first.
import { assign, callInPlace } from "../autograd/call.js";
import { peekGrad } from "../autograd/grad-field.js";
import { edgeOf } from "../autograd/graph.js";
import { mode } from "../autograd/mode.js";
import { Accumulator, type Node } from "../autograd/node.js";
import { type BackwardEvent, events } from "../backward/events.js";
import { ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { untracked } from "../nn/gradients.js";
import type { Module } from "../nn/module.js";
import { clone } from "../ops/convert.js";
import { tensorsIn } from "../runtime/scope.js";
import type { Tensor } from "../tensor/tensor.js";
import { type Claims, fingerprintOf } from "./replicas.js";
import { type Batch, EVEN, job, Splits } from "./splits.js";
import type { Team } from "./transport.js";

const BY_HAND = "multiply each mean loss by this rank's fraction of its batch, and call averageGradients(1)";

const marks = new WeakMap<Node, readonly [Weighting, Batch]>();
const owners = new WeakMap<Tensor, Weighting>();
/** The models that the backward pass in progress reaches, and through which batches. */
const inPass = new Map<Weighting, Set<Batch>>();

/** A pass with several roots sends an event for each. */
function beforeBackward({ root }: BackwardEvent): void {
  if (!job.hasUneven) return;
  const nodes = new Set([edgeOf(root)]);
  for (const node of nodes) {
    if (node === null) continue;
    for (const next of node.next) nodes.add(next);
    const [model, batch] = node instanceof Accumulator ? [owners.get(node.leaf)] : (marks.get(node) ?? []);
    if (model === undefined) continue;
    if (!inPass.has(model)) inPass.set(model, new Set());
    if (batch !== undefined) inPass.get(model)?.add(batch);
  }
  for (const [model, batches] of inPass) model.beforeBackward(batches);
}

function afterBackward(): void {
  for (const model of inPass.keys()) model.afterBackward();
  inPass.clear();
}

/** What has happened since the gradients were last averaged. */
interface State {
  /** The batch of the latest `forward`, and of the latest backward pass. */
  forwarded: Batch | undefined;
  batch: Batch | undefined;
  /** The batch whose fraction, times the gradients, is what this rank adds to the total. */
  unit: Batch;
  hasRescaled: boolean;
  hasMixedLoss: boolean;
}

const FRESH: State = { forwarded: undefined, batch: undefined, unit: EVEN, hasRescaled: false, hasMixedLoss: false };

export class Weighting {
  readonly splits: Splits;
  readonly #module: Module;
  /** `isManual` tells that the caller passed a weight last time, and so is taken to do the weighting. */
  readonly #state = { ...FRESH, isManual: false };
  /** A hash of the batches that gradients were rescaled for and averaged for, on which the ranks must agree. */
  #history = 0;
  /** Copies of the gradients, during a pass over no rows that must add nothing to them. */
  #held: Map<Tensor, Tensor | undefined> | undefined;

  constructor(module: Module, team: Team) {
    this.splits = Splits.of(team);
    this.#module = module;
    if (team.members.length === 1) return;
    for (const parameter of module.parameters()) owners.set(parameter, this);
    events.addEventListener("beforeBackward", beforeBackward);
    events.addEventListener("afterBackward", afterBackward);
  }

  afterForward(inputs: unknown[], output: unknown): void {
    if (!mode.recording) return;
    const forwarded = this.splits.behind([...tensorsIn(inputs)]);
    this.#state.forwarded = forwarded;
    for (const node of [...tensorsIn(output)].map(edgeOf)) if (node !== null) marks.set(node, [this, forwarded]);
  }

  /** For gradients that no mark explains, as when the model is used through another method. */
  #likelyBatch(): Batch {
    return this.#state.forwarded ?? this.splits.latest;
  }

  #note(batch: Batch): void {
    this.#history = fingerprintOf([this.#history, batch]);
  }

  beforeBackward(batches: ReadonlySet<Batch>): void {
    const state = this.#state;
    const [batch = this.#likelyBatch()] = batches;
    const [previous, unit] = [state.batch ?? EVEN, state.unit];
    Object.assign(state, batches.size > 1 ? { batch, hasMixedLoss: true } : { batch });
    if (batch === unit && batch === previous) return;
    const parameters = state.isManual ? [] : this.#module.parameters();
    const grads = parameters.flatMap((parameter) => peekGrad(parameter) ?? []);
    if (grads.length > 0 && batch !== previous) {
      state.hasRescaled = true;
      this.#note(previous);
    }
    const [from, to] = [unit, batch].map((rows) => this.splits.fraction(rows));
    untracked(() => {
      if (to === 0 && from > 0 && grads.length > 0) {
        const copyOf = (grad: Tensor | undefined) => grad && clone(grad);
        this.#held ??= new Map(parameters.map((parameter) => [parameter, copyOf(peekGrad(parameter))]));
        return this.#held;
      }
      // A loss over no rows is NaN, and so its gradients may be.
      for (const grad of grads) from === 0 ? assign(grad, 0) : callInPlace(P.table.mul, [grad, from / to]);
      state.unit = batch;
      return undefined;
    });
  }

  afterBackward(): void {
    for (const [parameter, before] of this.#held ?? []) {
      const grad = peekGrad(parameter);
      if (grad !== undefined) untracked(() => assign(grad, before ?? 0));
      before?.dispose();
    }
    this.#held = undefined;
  }

  /** The factor on this rank's gradients, unless one is given. It starts the next round. */
  settle(given: number | undefined): number {
    const state = this.#state;
    try {
      if (!job.hasUneven) return given ?? this.splits.fraction(EVEN);
      const seen = state.batch;
      const batch = seen ?? this.#likelyBatch();
      const weight = this.splits.fraction(seen === undefined ? batch : state.unit);
      if (given === undefined && state.hasMixedLoss)
        throw new ValueError(`one loss came from batches that the ranks divide differently; ${BY_HAND}`);
      if (given !== undefined && state.hasRescaled && Math.abs(given - weight) > 1e-9)
        throw new ValueError("the accumulated gradients are already weighted by their batches' rows; pass no weight");
      if (given === undefined) this.#note(batch);
      return given ?? weight;
    } finally {
      Object.assign(state, { ...FRESH, isManual: given !== undefined });
      this.splits.afterAverage();
      inPass.clear();
    }
  }

  /** What the ranks must agree on, for the round that has been settled. */
  readonly takeClaims = (): Claims => {
    const history = this.#history;
    this.#history = 0;
    return [[history, `cannot tell which split batches these gradients come from; ${BY_HAND}`]];
  };
}
