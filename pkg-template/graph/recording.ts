// A finished trace, which can be replayed on other tensors for as long as its guards hold.

import { synchronous } from "../api/synchronous.js";
import { flatten, type Structure, unflatten } from "../api/tree.js";
import { dropGrad, peekGrad, storeGrad } from "../autograd/grad-field.js";
import { cutHistory, requiresGrad, setRequiresGrad } from "../autograd/graph.js";
import { ValueError } from "../errors.js";
import { Parameter } from "../nn/parameter.js";
import { rebind } from "../ops/rebind.js";
import { execute } from "../runtime/dispatch.js";
import type { Inputs } from "../runtime/frame.js";
import { closeScope, madeSince, openScope, tensorsIn, track } from "../runtime/scope.js";
import type { Storage } from "../runtime/storage.js";
import { REQUIRES_GRAD, storageOf, Tensor } from "../tensor/tensor.js";
import { nodesBehind, type Slot, type Use } from "./nodes.js";
import { type Bindings, Plan } from "./plan.js";
import { isSymbolic, ownUseOf, startRecording, stopRecording } from "./record.js";
import { tracing, type Watch, watches } from "./state.js";
import { type Capture, type Guard, type Input, type Owner, ownerIn, Trace } from "./trace.js";

/** A leaf of the function's result: a view of a slot, an argument by its position, or the same value each time. */
export interface Result {
  readonly use?: Use;
  readonly leaf?: number;
  readonly value?: unknown;
}

/** A call of a user's function, with its arguments taken apart. */
export interface Call {
  readonly fn: (...args: unknown[]) => unknown;
  readonly self: unknown;
  readonly leaves: readonly unknown[];
  /** `undefined` where the leaves are the arguments. */
  readonly structure: Structure | undefined;
}

/** Whether a tensor has methods of its own, as catniff's have, which a symbolic one would lack. */
export const isSubclassed = (tensor: Tensor): boolean =>
  tensor.constructor !== Tensor && !(tensor instanceof Parameter);

export class Recording {
  readonly plan: Plan;
  readonly inputs: readonly Input[];
  results: readonly Result[] = [];
  /** What the function threw. The recording then holds what it did before. */
  failure: { readonly error: unknown } | undefined;
  /** Whether a result needs what a replay cannot give it: a history for gradients to flow through, or a subclass. */
  runsEagerly = false;
  /** The storages that the first run gave to tensors that the function stored. */
  readonly stored = new Set<Storage>();
  isSpent: boolean;
  private structure: Structure = null;
  private readonly guards: readonly Guard[];
  private readonly actions: readonly (() => void)[];
  private readonly undos: readonly (() => void)[];
  private readonly captures: readonly Capture[];
  private readonly grads: readonly [Owner, Use | undefined][];
  /** The tensors that the function closed over, and whether each required a gradient. */
  private readonly read: readonly (readonly [Tensor, number])[];
  /** Whether the plan writes each captured storage, if it writes any storage of the caller's. */
  private readonly writes: Map<Watch, boolean> | undefined;
  private readonly epoch = tracing.epoch;
  /** Runs a function of one op, which has nothing to gain from a program. */
  private lone: ((leaves: readonly unknown[]) => Tensor) | undefined;
  /** Until the first run: the trace, and the tensors that outlive it, which take their elements from that run. */
  private first: { trace: Trace; stored: [Tensor, Use][] } | undefined;

  /** Traces a call. It must be followed by `replay` or `discard`. */
  constructor(call: Call) {
    const trace = new Trace(call.leaves);
    const mark = openScope();
    try {
      const result = this.follow(trace, call);
      const local = new Set(madeSince(mark));
      try {
        if (this.failure === undefined) this.describe(result, trace, local);
      } catch (error) {
        this.failure = { error };
      }
      this.grads = trace.restoreGrads(local);
      const kept = [...trace.kept].filter(isSymbolic);
      const rebound = [...trace.rebound.keys()].filter((tensor) => !local.has(tensor) || trace.standIns.has(tensor));
      const survivors = [...new Set([...kept, ...rebound])].filter(({ _storage }) => _storage);
      const stored = survivors.map((tensor): [Tensor, Use] => [
        ownerIn(trace.standIns.get(tensor) ?? tensor, call.leaves),
        ownUseOf(tensor, trace),
      ]);
      this.first = { trace, stored };
      this.isSpent = trace.isSpent || rebound.length > 0 || this.failure !== undefined;
    } finally {
      closeScope(mark);
    }
    this.runsEagerly &&= this.failure === undefined && this.grads.length === 0 && !trace.isSpent;
    ({ inputs: this.inputs, guards: this.guards, actions: this.actions, undos: this.undos } = trace);
    this.captures = [...trace.captures.values()];
    this.read = [...trace.read].flatMap((tensor) => (tensor._storage ? [[tensor, tensor._flags & REQUIRES_GRAD]] : []));
    for (const { watch, version } of this.captures) watch.storage.version = version;

    const uses = [
      ...this.results.flatMap(({ use }) => use ?? []),
      ...[...this.grads, ...this.first.stored].flatMap(([, use]) => use ?? []),
    ];
    const seen = [...this.inputs, ...this.captures, ...uses].map(({ slot }): Slot => slot);
    this.plan = new Plan(trace.nodes, new Set(seen));
    const written = new Set(this.plan.written.map((id) => this.plan.slots[id]));
    if (written.size > 0) this.writes = new Map(this.captures.map(({ watch, slot }) => [watch, written.has(slot)]));
    this.findLoneOp();
  }

  private follow(trace: Trace, { fn, self, leaves, structure }: Call): unknown {
    const outer = tracing.current;
    startRecording();
    try {
      const symbols = leaves.map((leaf, at) => (leaf instanceof Tensor ? trace.standIn(leaf, at, false) : leaf));
      tracing.current = trace;
      return fn.apply(self, structure === undefined ? symbols : (unflatten(structure, symbols) as unknown[]));
    } catch (error) {
      this.failure = { error };
      return undefined;
    } finally {
      tracing.current = outer;
      stopRecording();
    }
  }

  private describe(result: unknown, trace: Trace, local: ReadonlySet<Tensor>): void {
    const [leaves, structure] = flatten(synchronous(result, undefined, "await outside it"));
    this.results = leaves.map((value): Result => {
      if (!(value instanceof Tensor)) {
        if (![...tensorsIn(value)].some((tensor) => local.has(tensor))) return { value };
        throw new ValueError("the function must give its tensors in arrays and plain objects, not in other classes");
      }
      const leaf = trace.standIns.get(value);
      if (leaf !== undefined) return { leaf };
      if (!local.has(value) && !isSymbolic(value)) return { value };
      this.runsEagerly ||= trace.hasHistory(value) || isSubclassed(value);
      return { use: ownUseOf(value, trace) };
    });
    this.structure = structure;
  }

  /** Whether the first run will give elements to tensors that the function stored. */
  get storesTensors(): boolean {
    return this.first !== undefined && this.first.stored.length > 0;
  }

  /** Whether the function closed over any of these storages. */
  capturesAny(storages: ReadonlySet<Storage>): boolean {
    return this.captures.some(({ watch }) => storages.has(watch.storage));
  }

  /** Whether a replay would do what the function would, given arguments that the inputs accept. */
  holds(leaves: readonly unknown[]): boolean {
    const { captures, read, guards } = this;
    if (this.isSpent || this.epoch !== tracing.epoch) return false;
    for (let at = 0; at < captures.length; at++) {
      const { watch, changes } = captures[at];
      if (watch.changes !== changes || watch.storage.holders === 0) return false;
    }
    for (let at = 0; at < read.length; at++) {
      const tensor = read[at][0];
      if ((tensor._flags & REQUIRES_GRAD) !== read[at][1] || tensor._storage === null) return false;
    }
    for (let at = 0; at < guards.length; at++) if (!guards[at](leaves)) return false;
    return true;
  }

  /** Whether a storage that is written is also bound to another slot. */
  private overlaps(storages: readonly Storage[], writes: Map<Watch, boolean>): boolean {
    const { inputs, plan } = this;
    for (let id = 0; id < inputs.length; id++) {
      if (writes.get(watches.get(storages[id]) as Watch)) return true;
    }
    if (plan.written[0] >= inputs.length) return false;
    const counts = new Map<Storage, number>();
    for (const storage of storages) counts.set(storage, (counts.get(storage) ?? 0) + 1);
    return plan.written.some((id) => counts.get(storages[id]) !== 1);
  }

  private bind(leaves: readonly unknown[]): Bindings {
    const { inputs, captures } = this;
    const bindings: Bindings = { storages: [], shifts: [] };
    for (let at = 0; at < inputs.length; at++) {
      const { owner, isGrad, offset } = inputs[at];
      const tensor = isGrad ? (peekGrad(ownerIn(owner, leaves)) as Tensor) : (leaves[owner as number] as Tensor);
      bindings.storages.push(storageOf(tensor));
      bindings.shifts.push(tensor._offset - offset);
    }
    for (let at = 0; at < captures.length; at++) bindings.storages.push(captures[at].watch.storage);
    return bindings;
  }

  /** Does what the function would do with these arguments, and gives its result. */
  replay(leaves: readonly unknown[]): unknown {
    const { actions, grads, plan, first, writes } = this;
    if (this.lone !== undefined && first === undefined) return this.lone(leaves);
    const bindings = this.bind(leaves);
    if (first === undefined) for (let at = 0; at < actions.length; at++) actions[at]();
    try {
      plan.run(bindings, writes === undefined || !this.overlaps(bindings.storages, writes));
    } catch (error) {
      this.abandon();
      throw error;
    }
    const results: unknown[] = [];
    for (let at = 0; at < this.results.length; at++) {
      const { use, leaf, value } = this.results[at];
      results.push(use !== undefined ? track(plan.tensorOf(use, bindings)) : leaf !== undefined ? leaves[leaf] : value);
    }
    if (first !== undefined) this.store(first.stored, plan, bindings);
    if (grads.length > 0) this.setGrads(leaves, bindings);
    plan.release(bindings);
    first?.trace.release();
    this.first = undefined;
    return this.structure === null ? results[0] : unflatten(this.structure, results);
  }

  private setGrads(leaves: readonly unknown[], bindings: Bindings): void {
    const { grads, plan } = this;
    // A new gradient may be a view of an old one, so all are held before any is dropped.
    const fresh = grads.map(([, use]) => use && plan.tensorOf(use, bindings));
    for (let at = 0; at < grads.length; at++) {
      const tensor = ownerIn(grads[at][0], leaves);
      if (fresh[at] === undefined) dropGrad(tensor);
      else storeGrad(tensor, fresh[at] as Tensor);
    }
  }

  /** Sets `lone`, if the function is one op on its arguments as they come, and does nothing else. */
  private findLoneOp(): void {
    const { nodes } = this.plan;
    const isAll = (use: Use | undefined, whole: Use | undefined): boolean =>
      use?.slot === whole?.slot && use?.layout === whole?.layout && use?.offset === whole?.offset;
    if (nodes.length !== 1 || this.structure !== null || this.actions.length + this.grads.length > 0) return;
    const [{ op, inputs, attributes, results }] = nodes;
    if (results.length !== 1 || !isAll(this.results[0]?.use, results[0])) return;
    const places = inputs.map((use) =>
      typeof use === "object" ? this.inputs.find((input) => !input.isGrad && isAll(use, input))?.owner : -1,
    ) as number[];
    if (places.some((place) => place === undefined) || places.every((place) => place < 0)) return;
    this.lone = (leaves) => {
      const operands = inputs.slice() as unknown[];
      for (let at = 0; at < places.length; at++) if (places[at] >= 0) operands[at] = leaves[places[at]];
      return execute(op, operands as Inputs, attributes);
    };
  }

  private store(stored: readonly [Tensor, Use][], plan: Plan, bindings: Bindings): void {
    for (const [tensor, use] of stored) {
      const source = plan.tensorOf(use, bindings);
      const isParameter = requiresGrad(tensor) && tensor.isLeaf;
      cutHistory(rebind(tensor, source));
      if (isParameter) setRequiresGrad(tensor, true);
      this.stored.add(storageOf(source));
      source.dispose();
    }
  }

  /** Ends a trace without its run. A cache that the function filled still gets its elements, as the function may need it. */
  discard(leaves: readonly unknown[]): void {
    const { trace, stored } = this.first as NonNullable<typeof this.first>;
    const caches = stored.filter(([tensor]) => isSymbolic(tensor) && !trace.rebound.has(tensor));
    const slots = caches.map(([, { slot }]) => slot);
    const given = [...this.inputs, ...this.captures].map(({ slot }) => slot);
    const plan = new Plan(nodesBehind(slots), new Set([...given, ...slots]));
    try {
      if (plan.written.length > 0) return;
      const bindings = this.bind(leaves);
      plan.run(bindings, false);
      this.store(caches, plan, bindings);
      plan.release(bindings);
    } finally {
      this.abandon();
    }
  }

  /** Takes back what a run that did not happen has counted. What the first would have filled is disposed. */
  private abandon(): void {
    for (const undo of this.undos) undo();
    if (this.first === undefined) return;
    const { trace, stored } = this.first;
    for (const [tensor] of stored) {
      const before = trace.rebound.get(tensor);
      if (before !== undefined && !isSymbolic(before)) rebind(tensor, before);
      else if (isSymbolic(tensor)) tensor.dispose();
    }
    this.isSpent ||= stored.length > 0 && !this.runsEagerly;
    trace.release();
    this.first = undefined;
  }
}
