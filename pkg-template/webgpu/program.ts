// A plan's program on WebGPU. What WGSL cannot do, and all that touches the CPU's memory, is left to the dispatcher.
import { typedError } from "../errors.js";
import { GpuGraph } from "../generated/webgpu.js";
import { Compiled } from "../graph/compiled.js";
import { type Node, type Slot, type Use, writesOf } from "../graph/nodes.js";
import type { Bindings, Plan } from "../graph/plan.js";
import { clock } from "../runtime/block.js";
import type { Storage } from "../runtime/storage.js";
import { DTYPE_INFOS } from "../tensor/dtypes.js";
import { type Context, current, requireContext } from "./context.js";
import { DoubtFlow } from "./graph-doubts.js";
import { IMMEDIATE_WORDS, writeElement } from "./immediates.js";
import { GpuStorage } from "./storage.js";

/** Whether a view is in a `GPUBuffer`. The elements of float64 tensors stay in the CPU's memory. */
const isInBuffer = ({ slot, layout }: Use): boolean => slot.device === "webgpu" && layout.info.name !== "float64";

const usesOf = ({ inputs, results }: Node): Use[] => [...inputs, ...results].filter((use) => typeof use === "object");

/** Whether a kernel can reach all of a node's operands. Single values may come from the CPU. */
const isQueueable = (node: Node): boolean =>
  !node.isDispatched &&
  writesOf(node).every(isInBuffer) &&
  usesOf(node).every((use) => isInBuffer(use) || (use.layout.numel === 1 && use.layout.info.blockSize === 1));

/** A whole number is compiled as an int32 if it fits one, and else as an int64. */
const isWide = ({ number }: Slot): boolean => Math.abs(Number(number)) >= 2 ** 31;

/** What is needed to queue one segment, which is a run of nodes between two callbacks. */
interface Segment {
  /** For each immediate: its entry, its dtype, and its offset in a tensor, or −1 for a plain number. */
  readonly immediates: Int32Array;
  /** Their values in a run. */
  readonly values: Int32Array;
  readonly ticketHolders: Uint32Array;
}

export class GpuProgram extends Compiled<GpuGraph> {
  private readonly context: Context;
  private readonly segments: readonly Segment[];
  /** The nodes that WGSL cannot do. It cannot run if there are any. */
  private readonly unsupported: Int32Array;
  /** The variables, and for each whether it was too wide for an int32 when the shaders were written. */
  private readonly widths: readonly (readonly [Slot, boolean])[];
  private readonly doubts: DoubtFlow;
  /** For each segment, the node of the callback that follows it, or −1. The first segment is the prelude. */
  private readonly callbacks: Int32Array;

  static of(plan: Plan): GpuProgram {
    const context = requireContext();
    const callbacks = new Set(plan.nodes.filter((node) => !isQueueable(node)));
    for (;;) {
      const compiled = new GpuProgram(plan, callbacks, context);
      const unsupported = compiled.unsupported;
      if (unsupported.length === 0) return compiled;
      compiled.dispose();
      for (const at of unsupported) callbacks.add(plan.nodes[at]);
    }
  }

  private constructor(plan: Plan, callbacks: ReadonlySet<Node>, context: Context) {
    const onHost = new Set(plan.nodes.flatMap(usesOf).flatMap((use) => (isInBuffer(use) ? [] : use.slot)));
    super(plan, callbacks, (graph) => new GpuGraph(graph, context.queue), onHost);
    this.context = context;
    this.doubts = new DoubtFlow(plan, context);
    this.widths = plan.slots.flatMap((slot) => (slot.kind === "variable" ? [[slot, isWide(slot)] as const] : []));
    const { program } = this.code;
    const numbers = Int32Array.from({ length: 2 * this.firstBlock }, (_, at) =>
      this.numberWord(at >> 1, at % 2 ? 1 : 0),
    );
    try {
      const isOnHost = Uint8Array.from(plan.slots, (slot) => Number(onHost.has(slot)));
      this.unsupported = program.lower(context.queue, isOnHost, new BigUint64Array(numbers.buffer));
    } catch (error) {
      this.dispose();
      throw typedError(error);
    }
    this.callbacks = program.callbacks();
    this.segments = Array.from(this.callbacks, (_, at) => {
      const immediates = program.immediates(at);
      const values = new Int32Array((immediates.length / 3) * IMMEDIATE_WORDS);
      return { immediates, values, ticketHolders: program.ticketHolders(at) };
    });
  }

  override isUsable(): boolean {
    const { context, widths } = this;
    return super.isUsable() && context === current.context && widths.every(([slot, was]) => isWide(slot) === was);
  }

  protected allocate(bytes: number): Storage {
    const storage = new GpuStorage(this.context, 0, bytes);
    storage.holders++;
    return storage;
  }

  protected allocateValue(slot: Slot, bindings: Bindings): Storage {
    return this.plan.storageFor(slot, bindings);
  }

  /** The present values of a segment's immediates. */
  private readImmediates({ immediates, values }: Segment, { storages, shifts }: Bindings): Uint32Array {
    this.setVariables();
    for (let at = 0, start = 0; at < immediates.length; at += 3, start += IMMEDIATE_WORDS) {
      const [entry, dtype, offset] = [immediates[at], immediates[at + 1], immediates[at + 2]];
      if (offset >= 0) {
        writeElement(values, start, storages[entry], DTYPE_INFOS[dtype], offset + (shifts[entry] ?? 0));
      } else {
        values[start] = this.numberWord(entry, 0);
        values[start + 1] = this.numberWord(entry, 1);
        values[start + 2] = dtype;
      }
    }
    return new Uint32Array(values.buffer);
  }

  private queue(segment: number, bindings: Bindings, blocks: readonly Storage[]): void {
    const { storages } = bindings;
    const { context, bound, firstBlock, plan } = this;
    const [ids, buffers] = [new Uint32Array(firstBlock + blocks.length), [] as GPUBuffer[]];
    clock.now++;
    for (let at = 0; at < bound.length + blocks.length; at++) {
      const entry = at < bound.length ? bound[at] : firstBlock + at - bound.length;
      const storage = at < bound.length ? storages[entry] : blocks[entry - firstBlock];
      if (storage instanceof GpuStorage) ({ id: ids[entry], buffer: buffers[entry] } = storage.pooled());
    }
    const immediates = this.readImmediates(this.segments[segment], bindings);
    const firstTicket = context.ticket;
    let submission: number;
    try {
      submission = this.code.program.run(context.queue, segment, ids, buffers, immediates);
    } catch (error) {
      throw typedError(error);
    } finally {
      context.ticket = context.queue.ticket();
      context.schedule();
    }
    this.doubts.raise(this.segments[segment].ticketHolders, firstTicket);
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
