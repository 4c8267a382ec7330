// A plan's program on WebGPU. What WGSL cannot do, and all that touches the CPU's memory, is left to the dispatcher.
import { typedError } from "../errors.js";
import { GpuGraph, GraphProgram } from "../generated/margay.js";
import { type Context, current, requireContext } from "../gpu/context.js";
import { GpuStorage } from "../gpu/storage.js";
import { clock } from "../runtime/block.js";
import type { Storage } from "../runtime/storage.js";
import { Compiled } from "./compiled.js";
import { DoubtFlow } from "./doubts.js";
import { type Node, type Slot, type Use, writesOf } from "./nodes.js";
import type { Bindings, Plan } from "./plan.js";

/** Whether a view is in a `GPUBuffer`. The elements of float64 tensors stay in the CPU's memory. */
const isInBuffer = ({ slot, layout }: Use): boolean => slot.device === "webgpu" && layout.info.name !== "float64";

const usesOf = ({ inputs, results }: Node): Use[] => [...inputs, ...results].filter((use) => typeof use === "object");

/** Whether a kernel can reach all of a node's operands. Single values may come from the CPU. */
const isQueueable = (node: Node): boolean =>
  !node.isDispatched &&
  writesOf(node).every(isInBuffer) &&
  usesOf(node).every((use) => isInBuffer(use) || use.layout.numel === 1);

export class GpuProgram extends Compiled {
  private readonly context: Context;
  private readonly graph: GpuGraph;
  private readonly doubts: DoubtFlow;
  /** For each segment, the node of the callback that follows it, or −1. The first segment is the prelude. */
  private readonly callbacks: Int32Array;

  static of(plan: Plan): GpuProgram {
    const context = requireContext();
    const callbacks = new Set(plan.nodes.filter((node) => !isQueueable(node)));
    for (;;) {
      const compiled = new GpuProgram(plan, callbacks, context);
      const unsupported = compiled.graph.unsupported();
      if (unsupported.length === 0) return compiled;
      compiled.dispose();
      for (const at of unsupported) callbacks.add(plan.nodes[at]);
    }
  }

  private constructor(plan: Plan, callbacks: ReadonlySet<Node>, context: Context) {
    const onHost = new Set(plan.nodes.flatMap(usesOf).flatMap((use) => (isInBuffer(use) ? [] : use.slot)));
    super(plan, callbacks, (graph) => GraphProgram.forGpu(graph, context.queue), onHost);
    this.context = context;
    this.doubts = new DoubtFlow(plan, context);
    try {
      const singles = Uint8Array.from(plan.slots, (slot) => Number(onHost.has(slot)));
      this.graph = new GpuGraph(this.code.program, context.queue, singles);
    } catch (error) {
      this.dispose();
      throw typedError(error);
    }
    this.code.parts.push(this.graph.free.bind(this.graph));
    this.callbacks = this.graph.callbacks();
  }

  override isUsable(): boolean {
    return super.isUsable() && this.context === current.context;
  }

  protected allocate(bytes: number): Storage {
    const storage = new GpuStorage(this.context, 0, bytes);
    storage.holders++;
    return storage;
  }

  protected allocateValue(slot: Slot, bindings: Bindings): Storage {
    return this.plan.storageFor(slot, bindings);
  }

  private queue(segment: number, { storages, shifts }: Bindings, blocks: readonly Storage[]): void {
    const { context, bound, firstBlock, plan } = this;
    const [ids, buffers] = [new Uint32Array(firstBlock + blocks.length), [] as GPUBuffer[]];
    clock.now++;
    for (let at = 0; at < bound.length + blocks.length; at++) {
      const entry = at < bound.length ? bound[at] : firstBlock + at - bound.length;
      const storage = at < bound.length ? storages[entry] : blocks[entry - firstBlock];
      if (storage instanceof GpuStorage) ({ id: ids[entry], buffer: buffers[entry] } = storage.slot());
      else if (storage !== undefined) this.setEntry(entry, storage, shifts[entry] ?? 0);
    }
    this.setVariables();
    const firstTicket = context.ticket;
    let submission: number;
    try {
      submission = this.graph.run(this.code.program, context.queue, segment, ids, buffers);
    } catch (error) {
      throw typedError(error);
    } finally {
      context.ticket = context.queue.ticket();
      context.schedule();
      for (const id of bound) if (storages[id]?.external) storages[id].unstage(false);
    }
    this.doubts.raise(segment, firstTicket);
    // The nodes of the prelude are passed where they were recorded.
    if (segment > 0) this.doubts.passUpTo(this.callbacks[segment], storages);
    for (const id of bound)
      (storages[id] as Partial<GpuStorage> | undefined)?.touch?.(submission, plan.slots[id].kind === "value");
    for (const id of plan.written) (storages[id] as Partial<GpuStorage>).touch?.(submission, true);
    for (const [at, block] of blocks.entries())
      (block as GpuStorage).touch(submission, this.blocks[at] >= 0 || segment === 0);
  }

  protected execute(bindings: Bindings, blocks: Storage[]): boolean {
    const { plan, context } = this;
    if (bindings.storages.some((storage) => storage instanceof GpuStorage && storage.context !== context)) return false;
    this.prepare(bindings, blocks);
    this.doubts.restart();
    for (let segment = this.kept === null ? 0 : 1; segment < this.callbacks.length; segment++) {
      this.queue(segment, bindings, blocks);
      if (this.callbacks[segment] >= 0) plan.dispatch(plan.nodes[this.callbacks[segment]], bindings);
    }
    return true;
  }
}
