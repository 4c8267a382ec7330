// Reuses the buffers of temporaries that nobody disposed, in a host whose collector cannot be asked which are dead.
//
// In `x.mul(x).add(1).tanh()` each result dies as soon as the next op has read it, but only the collector could tell.
// So a large result of a pointwise op remembers how it was computed. When memory is short, a later op may evict it, which
// means taking its buffer. If the result is used again after all, it is computed again, with the same bits, and then stays.
import { requiresGrad } from "../autograd/graph.js";
import { mode } from "../autograd/mode.js";
import { undeferred } from "../runtime/deferral.js";
import { type Inputs, planLayouts } from "../runtime/frame.js";
import { canCollect } from "../runtime/heap.js";
import type { Primitive } from "../runtime/primitive.js";
import type { Layout } from "../tensor/layout.js";
import { handle, Tensor } from "../tensor/tensor.js";
import { queueOp } from "./call.js";
import type { Evictable } from "./pool.js";
import { Contents, type Eviction, GpuStorage } from "./storage.js";

/** Smaller results are left to the collector. */
export const MIN_EVICTED_BYTES = 2 ** 20;
/** The most ops that computing one result again may take. */
const MAX_COST = 32;

/** An input that is a tensor. */
interface Source {
  readonly contents: Contents;
  readonly layout: Layout;
  readonly offset: number;
}

type Ingredient = Source | Exclude<Inputs[number], Tensor>;

/** How a result was computed. */
class Recipe implements Evictable, Eviction {
  readonly bytes: number;
  private readonly op: Primitive;
  private readonly inputs: readonly Ingredient[];
  private readonly attributes: readonly unknown[];
  private readonly sources: readonly Contents[];
  private readonly result: Contents;
  private hasEvicted = false;

  constructor(op: Primitive, inputs: readonly Ingredient[], attributes: readonly unknown[], storage: GpuStorage) {
    this.bytes = storage.bytes;
    this.op = op;
    this.inputs = inputs;
    this.attributes = attributes;
    this.sources = inputs.flatMap((input) => (typeof input === "object" ? input.contents : []));
    this.result = new Contents(storage);
    storage.contents = this.result;
  }

  get cost(): number {
    return this.sources.reduce((sum, { cost }) => sum + cost, 1);
  }

  isCurrent(): boolean {
    return !this.hasEvicted && this.result.storage !== null && this.sources.every(({ storage }) => storage !== null);
  }

  evict(spared: readonly unknown[]): boolean {
    const storage = this.result.storage as GpuStorage;
    if (!this.result.isRead || spared.some((input) => input instanceof Tensor && input._storage === storage))
      return false;
    for (const source of this.sources) source.pin();
    this.hasEvicted = true;
    storage.evict(this);
    return true;
  }

  recompute(target: GpuStorage): void {
    const { op, attributes } = this;
    const handles: Tensor[] = [];
    const view = (storage: GpuStorage, layout: Layout, offset: number): Tensor =>
      handles[handles.push(handle(storage, layout, offset)) - 1];
    const operandOf = (input: Ingredient): Inputs[number] => {
      if (typeof input !== "object") return input;
      const storage = input.contents.storage as GpuStorage;
      if (storage.eviction === null) return view(storage, input.layout, input.offset);
      // An evicted input is most likely dead, so it stays evicted, and a temporary stands in for it.
      const temporary = new GpuStorage(storage.context, storage.length, storage.bytes);
      const operand = view(temporary, input.layout, input.offset);
      storage.eviction.recompute(temporary);
      return operand;
    };
    // Writes that are waiting inside `jit` come after these ops.
    undeferred(() => {
      try {
        const inputs = this.inputs.map(operandOf);
        const [layout] = planLayouts(op, inputs, attributes, false);
        queueOp(target.context, op, inputs, [view(target, layout, 0)], 0);
      } finally {
        for (const tensor of handles) tensor.dispose();
      }
    });
  }

  end(): void {
    for (const source of this.sources) source.unpin();
  }
}

/** Makes the result of an op that has just been queued evictable, if it is of a kind that is worth computing again. */
export function offerResult(op: Primitive, inputs: Inputs, attributes: readonly unknown[], result: Tensor): void {
  // Only an op on integers can fault, and a fault must not happen twice.
  if (op.family !== "pointwise" || !result._layout.info.isFloat || canCollect()) return;
  const tensors = inputs.filter((input) => input instanceof Tensor);
  // What autograd records is likely to be read again, and `backward` frees it.
  if (tensors.some((input) => !(input._storage instanceof GpuStorage) || (mode.recording && requiresGrad(input))))
    return;
  const ingredients = inputs.map((input): Ingredient => {
    if (!(input instanceof Tensor)) return input;
    const storage = input._storage as GpuStorage;
    storage.contents ??= new Contents(storage);
    return { contents: storage.contents, layout: input._layout, offset: input._offset };
  });
  const storage = result._storage as GpuStorage;
  const recipe = new Recipe(op, ingredients, attributes, storage);
  if (recipe.cost > MAX_COST) return;
  (storage.contents as Contents).cost = recipe.cost;
  storage.context.pool.offer(recipe);
}
