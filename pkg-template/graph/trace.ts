// One call of a function on symbols: its ops, and all else that it read or changed. Tracing itself changes no tensor.
import { dropGrad, peekGrad, storeGrad } from "../autograd/grad-field.js";
import { edgeOf, requiresGrad } from "../autograd/graph.js";
import { type Node as GradNode, nextAge } from "../autograd/node.js";
import { ValueError } from "../errors.js";
import type { Storage } from "../runtime/storage.js";
import { dtypeInfo } from "../tensor/dtypes.js";
import { contiguousLayout, type Layout, sameShape } from "../tensor/layout.js";
import { GRAD_SHOWN, handle, REQUIRES_GRAD, storageOf, type Tensor } from "../tensor/tensor.js";
import { UNKNOWN_WHILE_TRACING } from "./evaluate.js";
import { type Node, Slot, type Use } from "./nodes.js";
import { isSymbolic, ownUseOf, Symbolic, symbolicTensor } from "./record.js";
import { type Tracer, untraced, type Watch, watches } from "./state.js";

/** A tensor of the caller's: the leaf of the arguments at a position, or one that the function closed over. */
export type Owner = number | Tensor;

export const ownerIn = (owner: Owner, leaves: readonly unknown[]): Tensor =>
  typeof owner === "number" ? (leaves[owner] as Tensor) : owner;

/** A tensor that each call supplies: an argument, or the gradient that some tensor has when the call begins. */
export class Input implements Use {
  readonly slot: Slot;
  readonly layout: Layout;
  readonly offset: number;
  readonly owner: Owner;
  readonly isGrad: boolean;
  readonly requiresGrad: boolean;
  /** Whether another tensor must also lie at the same offset of as long a storage. */
  isPinned: boolean;

  constructor(trace: Trace, example: Tensor, owner: Owner, isGrad: boolean) {
    const storage = storageOf(example);
    const { bits } = example._layout.info;
    this.slot = new Slot("input", trace, storage);
    this.slot.name = example.name;
    this.slot.view = this;
    this.layout = example._layout;
    this.offset = example._offset;
    this.owner = owner;
    this.isGrad = isGrad;
    this.requiresGrad = requiresGrad(example);
    this.isPinned = bits % 8 !== 0 || storage.length * bits !== storage.bytes * 8;
  }

  accepts(tensor: Tensor): boolean {
    const { layout, slot } = this;
    const storage = tensor._storage;
    return (
      (tensor._layout === layout ||
        (tensor._layout.info === layout.info && sameShape(tensor._layout.dims, layout.dims))) &&
      storage?.device === slot.device &&
      requiresGrad(tensor) === this.requiresGrad &&
      (!this.isPinned || (tensor._offset === this.offset && storage.length === slot.length))
    );
  }
}

export interface Capture {
  readonly slot: Slot;
  readonly watch: Watch;
  readonly changes: number;
  readonly version: number;
}

/** A tensor's gradient as it was before the trace put a symbolic one in its place. */
interface GradField {
  /** The tensor through which it was first reached, and each way to it. */
  readonly holder: Tensor;
  readonly owner: Owner;
  readonly routes: Set<Owner>;
  readonly before: Tensor | undefined;
  readonly wasShown: number;
  readonly guard: Guard | undefined;
  isReplaced: boolean;
}

export type Guard = (leaves: readonly unknown[]) => boolean;

const isSame = (a: unknown, b: unknown): boolean =>
  Array.isArray(a) && Array.isArray(b) ? sameShape(a, b) : Object.is(a, b);

export class Trace implements Tracer {
  readonly nodes: Node[] = [];
  readonly inputs: Input[] = [];
  readonly captures = new Map<Storage, Capture>();
  readonly guards: Guard[] = [];
  readonly actions: (() => void)[] = [];
  readonly undos: (() => void)[] = [];
  readonly kept = new Set<Tensor>();
  readonly freed = new Set<GradNode>();
  /** The tensors that stand in for arguments, with their positions among the leaves. */
  readonly standIns = new Map<Tensor, number>();
  /** The tensors that were bound to another storage, each with a holder of what it had. */
  readonly rebound = new Map<Tensor, Tensor>();
  /** The tensors whose `requiresGrad` the function may depend on. */
  readonly read = new Set<Tensor>();
  isSpent = false;
  private leaves: readonly unknown[];
  private readonly fields = new Map<Tensor, GradField>();
  private readonly known = new Map<object, Set<string>>();
  private readonly firstAge = nextAge();

  constructor(leaves: readonly unknown[]) {
    this.leaves = leaves;
  }

  /** A symbolic tensor that looks like an argument or a gradient. */
  standIn(example: Tensor, owner: Owner, isGrad: boolean): Tensor {
    const input = new Input(this, example, owner, isGrad);
    const tensor = symbolicTensor(input.slot, input.layout, input.offset);
    this.inputs.push(input);
    if (!isGrad) {
      if (input.requiresGrad) tensor._flags |= REQUIRES_GRAD;
      if (example.name !== undefined) tensor.name = example.name;
      this.standIns.set(tensor, owner as number);
    }
    return tensor;
  }

  /** The slot of a tensor that the function closed over. The trace holds its storage until `release`. */
  capture(tensor: Tensor): Slot {
    const storage = storageOf(tensor);
    let capture = this.captures.get(storage);
    if (capture === undefined) {
      const watch = watches.get(storage) ?? { storage, changes: 0 };
      watches.set(storage, watch);
      capture = { slot: new Slot("captured", this, storage), watch, changes: watch.changes, version: storage.version };
      this.captures.set(storage, capture);
      storage.holders++;
    }
    this.read.add(tensor._base ?? tensor);
    return capture.slot.label(tensor);
  }

  guard(holds: Guard): void {
    this.guards.push(holds);
  }

  spend(): void {
    this.isSpent = true;
  }

  repeat(action: () => void, undo?: () => void): void {
    this.actions.push(action);
    if (undo !== undefined) this.undos.unshift(undo);
  }

  variable(read: () => number | bigint): Tensor {
    const slot = new Slot("variable", this, { length: 1, bytes: 8, device: "cpu" });
    const action = (): void => {
      slot.number = read();
    };
    untraced(action);
    this.repeat(action);
    return symbolicTensor(slot, contiguousLayout(dtypeInfo("float64"), []));
  }

  /** Whether this is the first that the trace hears of a field. */
  private isNews(owner: object, key: string): boolean {
    const keys = this.known.get(owner) ?? new Set();
    this.known.set(owner, keys);
    return keys.size < keys.add(key).size;
  }

  observe(owner: object, key: string, value: unknown): void {
    const seen = Array.isArray(value) ? [...value] : value;
    if (this.isNews(owner, key)) this.guard(() => isSame(Reflect.get(owner, key), seen));
  }

  assign(owner: object, key: string, value: unknown): void {
    this.isNews(owner, key);
    this.repeat(() => Reflect.set(owner, key, value));
  }

  touchGrad(tensor: Tensor, replaces: boolean): Tensor {
    const owner = this.standIns.get(tensor) ?? tensor;
    const real = ownerIn(owner, this.leaves);
    let field = this.fields.get(real);
    if (field === undefined && (isSymbolic(real) || real._storage === null)) return tensor;
    field ??= this.takeOverGrad(tensor, owner, replaces);
    // One tensor may be reached as several arguments, or also by closure.
    const first = field.owner;
    if (!field.routes.has(owner)) this.guard((leaves) => ownerIn(owner, leaves) === ownerIn(first, leaves));
    field.routes.add(owner);
    field.isReplaced ||= replaces;
    return field.holder;
  }

  /** Puts a tensor's gradient aside. One that is read before it is replaced becomes an input. */
  private takeOverGrad(holder: Tensor, owner: Owner, replaces: boolean): GradField {
    const real = ownerIn(owner, this.leaves);
    const grad = untraced(() => peekGrad(real));
    const [before, wasShown] = [holder._grad, holder._flags & GRAD_SHOWN];
    let guard: Guard | undefined;
    holder._grad = undefined;
    if (!replaces && grad !== undefined) {
      const standIn = this.standIn(grad, owner, true);
      const input = this.inputs.at(-1) as Input;
      untraced(() => storeGrad(holder, standIn));
      guard = (leaves) => {
        const now = peekGrad(ownerIn(owner, leaves));
        return now !== undefined && input.accepts(now);
      };
    } else if (!replaces) {
      guard = (leaves) => peekGrad(ownerIn(owner, leaves)) === undefined;
    }
    const field = { holder, owner, routes: new Set([owner]), before, wasShown, guard, isReplaced: false };
    this.fields.set(real, field);
    return field;
  }

  rebind(tensor: Tensor): void {
    if (!this.rebound.has(tensor)) this.rebound.set(tensor, handle(storageOf(tensor), tensor._layout, tensor._offset));
  }

  pin({ _storage: storage }: Tensor): void {
    for (const input of this.inputs) input.isPinned ||= storage instanceof Symbolic && storage.slot === input.slot;
  }

  checkRead(tensor: Tensor): void {
    if (!isSymbolic(tensor) || tensor._storage.slot.trace !== this) throw new ValueError(UNKNOWN_WHILE_TRACING);
  }

  /** Whether `backward` could still run from a tensor that the function made. */
  hasHistory(tensor: Tensor): boolean {
    const found = new Set([edgeOf(tensor)]);
    for (const node of found) {
      if (node === null || node.age < this.firstAge) continue;
      if (this.freed.has(node)) return false;
      for (const next of node.next) found.add(next);
    }
    return requiresGrad(tensor);
  }

  /** Gives each tensor the gradient that it had, and returns the ones that a replay sets. `local` tensors have none. */
  restoreGrads(local: ReadonlySet<Tensor>): [Owner, Use | undefined][] {
    const changes: [Owner, Use | undefined][] = [];
    const owners: Owner[] = [];
    for (const { holder: tensor, owner, before, wasShown, guard, isReplaced } of this.fields.values()) {
      const held = tensor._grad;
      const grad = peekGrad(tensor);
      if (typeof owner !== "number" && (local.has(tensor) || tensor._storage === null)) continue;
      owners.push(owner);
      if (guard !== undefined) this.guard(guard);
      if (isReplaced || grad !== held) changes.push([owner, grad && ownUseOf(grad, this)]);
      if (before === undefined) dropGrad(tensor);
      else storeGrad(tensor, before);
      tensor._flags |= wasShown;
    }
    if (owners.some((owner) => typeof owner === "number"))
      this.guard((leaves) => new Set(owners.map((owner) => ownerIn(owner, leaves))).size === owners.length);
    return changes;
  }

  /** Lets go of the call's tensors, as the slots and guards keep this object alive. */
  release(): void {
    for (const storage of this.captures.keys()) storage.release();
    for (const holder of this.rebound.values()) holder.dispose();
    for (const list of [this.captures, this.rebound, this.standIns, this.fields, this.read, this.kept, this.freed])
      list.clear();
    this.leaves = [];
  }
}
