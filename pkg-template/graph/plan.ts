// Recorded nodes that can be run on real storages, as often as wanted: by a compiled program, or one by one.

import { blame, ShapeError, showShape } from "../errors.js";
import { backend, requireBackend } from "../runtime/backend.js";
import { isIntercepted, runner } from "../runtime/dispatch.js";
import { onDevice } from "../runtime/placement.js";
import { closeScope, openScope, track } from "../runtime/scope.js";
import type { Storage } from "../runtime/storage.js";
import { type Layout, sameShape } from "../tensor/layout.js";
import { handle, storageOf, type Tensor } from "../tensor/tensor.js";
import type { Compiled } from "./compiled.js";
import { CpuProgram } from "./cpu.js";
import { type Node, type Slot, slotsOf, type Use, writesOf } from "./nodes.js";

/** For each slot of a plan, its storage in one run, and how many elements its views have moved since they were recorded. */
export interface Bindings {
  readonly storages: Storage[];
  /** The slots past its end have not moved. */
  readonly shifts: number[];
}

/** A new tensor's storage, with a holder of its own. */
export function held(tensor: Tensor): Storage {
  const storage = storageOf(tensor);
  storage.holders++;
  return storage;
}

/** A user's rules may change their answer, but the nodes that follow read the result as it was recorded. */
function requireAsRecorded(found: Layout, recorded: Layout): void {
  if (found.info === recorded.info && sameShape(found.shape, recorded.shape)) return;
  const [now, before] = [found, recorded].map(({ info, shape }) => `${info.name} ${showShape(shape)}`);
  throw new ShapeError(`its rules give ${now}, but gave ${before} when the call was recorded`);
}

export class Plan {
  readonly nodes: readonly Node[];
  /** The ones that the caller binds or reads come first. */
  readonly slots: readonly Slot[];
  readonly seen: ReadonlySet<Slot>;
  readonly ids: ReadonlyMap<Slot, number>;
  /** The slots that have storage before a run, and those of them that it writes. */
  readonly given: readonly number[];
  readonly written: readonly number[];
  /** The node at which the last run failed, if that is known. */
  failed: Node | undefined = undefined;
  private readonly callsOut: boolean;
  private compiled: Compiled | null = null;

  constructor(nodes: readonly Node[], seen: ReadonlySet<Slot>) {
    const changed = new Set(nodes.flatMap((node) => writesOf(node).map(({ slot }) => slot)));
    this.nodes = nodes;
    this.slots = slotsOf(nodes, seen);
    this.seen = seen;
    this.ids = new Map(this.slots.map((slot, id) => [slot, id]));
    this.given = this.where(({ kind }) => kind !== "value" && kind !== "variable");
    this.written = this.where((slot) => slot.kind !== "value" && changed.has(slot));
    this.callsOut = nodes.some(({ op }) => op.script !== null);
  }

  where(test: (slot: Slot) => boolean): number[] {
    return [...this.slots.keys()].filter((id) => test(this.slots[id]));
  }

  compile(): Compiled {
    if (this.compiled?.isUsable()) return this.compiled;
    this.dispose();
    this.compiled = this.slots.every(({ device }) => device === "cpu")
      ? CpuProgram.of(this)
      : requireBackend().compile(this);
    return this.compiled;
  }

  /**
   * Runs the nodes. The caller has bound the slots that are no values and have no storage of their own. It finds the
   * values that it sees in `bindings` too, and calls `release` when it has taken them. Unless it `compiles`, the nodes
   * run one by one. No version changes, since a write is counted when it is recorded.
   */
  run(bindings: Bindings, compiles: boolean): void {
    const { storages } = bindings;
    const { given, slots } = this;
    this.failed = undefined;
    for (let at = 0; at < given.length; at++) storages[given[at]] ??= slots[given[at]].storage as Storage;
    const isSwapped = isIntercepted("kernels");
    // A user's kernel may dispose an input that later nodes still read.
    const lent = this.callsOut || isSwapped ? given.map((id) => storages[id]) : undefined;
    if (lent !== undefined) for (const storage of lent) storage.holders++;
    try {
      if (!compiles || isSwapped || !this.compile().run(bindings)) this.interpret(bindings);
    } catch (error) {
      this.release(bindings);
      throw error;
    } finally {
      if (lent !== undefined) for (const storage of lent) storage.release();
    }
  }

  private interpret(bindings: Bindings): void {
    const lastUse = new Map<Slot, Node>();
    const slotsUsedBy = (node: Node): Slot[] => slotsOf([node], []);
    for (const node of this.nodes) for (const slot of slotsUsedBy(node)) lastUse.set(slot, node);
    for (const node of this.nodes) {
      this.dispatch(node, bindings);
      for (const slot of slotsUsedBy(node)) {
        if (slot.kind !== "value" || this.seen.has(slot) || lastUse.get(slot) !== node) continue;
        const id = this.ids.get(slot) as number;
        bindings.storages[id].release();
        delete bindings.storages[id];
      }
    }
    for (const slot of this.seen) this.storageFor(slot, bindings);
  }

  /** A slot's storage, which for a value that no op has made is made now. */
  storageFor(slot: Slot, { storages }: Bindings): Storage {
    const id = this.ids.get(slot) as number;
    if (storages[id] === undefined) {
      const tensor = onDevice(slot.device, () => runner().create(slot.layout as Layout));
      storages[id] = held(tensor);
      tensor.dispose();
    }
    return storages[id];
  }

  /** Runs one node as an eager op. */
  dispatch(node: Node, bindings: Bindings): void {
    const { op, inputs, results, attributes } = node;
    const mark = openScope();
    try {
      for (const guard of node.guards)
        if (bindings.storages[this.ids.get(guard.slot) as number])
          backend.current?.dependOn(track(this.tensorOf(guard, bindings)));
      const operands = inputs.map((use) => {
        if (typeof use !== "object") return use;
        if (use.slot.kind === "variable") return use.slot.number;
        this.storageFor(use.slot, bindings);
        return track(this.tensorOf(use, bindings));
      });
      if (results.length === 0) {
        runner().executeInPlace(op, operands, attributes);
        for (const target of operands.slice(0, op.written || 1)) storageOf(target as Tensor).version--;
        return;
      }
      const rest: Tensor[] = [];
      const first = onDevice(results[0].slot.device, () => runner().execute(op, operands, attributes, rest));
      if (op.script !== null) requireAsRecorded(first._layout, results[0].layout);
      for (const [at, tensor] of [first, ...rest].entries())
        bindings.storages[this.ids.get(results[at].slot) as number] = held(tensor);
    } catch (error) {
      this.failed = node;
      throw blame(error, op.name);
    } finally {
      closeScope(mark);
    }
  }

  /** A new tensor over what a view names in a run. */
  tensorOf({ slot, layout, offset }: Use, { storages, shifts }: Bindings): Tensor {
    const id = this.ids.get(slot) as number;
    return handle(storages[id], layout, offset + (id < shifts.length ? shifts[id] : 0));
  }

  /** Frees the values of a run that no tensor holds. */
  release({ storages }: Bindings): void {
    for (let id = storages.length - 1; id >= 0; id--) if (this.slots[id].kind === "value") storages[id]?.release();
  }

  /** Frees the program and its constants. A later run compiles it again. */
  dispose(): void {
    this.compiled?.dispose();
    this.compiled = null;
  }
}
