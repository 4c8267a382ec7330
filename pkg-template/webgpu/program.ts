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
import { choices } from "./tuner.js";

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
  /** In a run: the id of each entry's buffer, and then the immediates' values. `values` is a view of those. */
  readonly words: Uint32Array;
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
  /** Which choice of kernels it was compiled with. */
  private readonly generation = choices.generation;
  /** For each segment, the node of the callback that follows it, or −1. The first segment is the prelude. */
  private readonly callbacks: Int32Array;
  /** For each of the slots in `bound`, whether a run writes it. */
  private readonly isWritten: readonly boolean[];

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
    const entries = program.entries();
    this.segments = Array.from(this.callbacks, (_, at) => {
      const immediates = program.immediates(at);
      const words = new Uint32Array(entries + (immediates.length / 3) * IMMEDIATE_WORDS);
      const values = new Int32Array(words.buffer, 4 * entries);
      return { immediates, words, values, ticketHolders: program.ticketHolders(at) };
    });
    const written = new Set(plan.written);
    this.isWritten = this.bound.map((id) => plan.slots[id].kind === "value" || written.has(id));
  }

  override isUsable(): boolean {
    const { context, widths } = this;
    const isCurrent = context === current.context && this.generation === choices.generation;
    return super.isUsable() && isCurrent && widths.every(([slot, was]) => isWide(slot) === was);
  }

  protected allocate(bytes: number): Storage {
    const storage = new GpuStorage(this.context, 0, bytes);
    storage.holders++;
    return storage;
  }

  protected allocateValue(slot: Slot, bindings: Bindings): Storage {
    return this.plan.storageFor(slot, bindings);
  }

  /** Gives a segment the present values of its immediates. */
  private readImmediates({ immediates, values }: Segment, { storages, shifts }: Bindings): void {
    this.setVariables();
    for (let at = 0, start = 0; at < immediates.length; at += 3, start += IMMEDIATE_WORDS) {
      const entry = immediates[at];
      const dtype = immediates[at + 1];
      const offset = immediates[at + 2];
      if (offset >= 0) {
        writeElement(values, start, storages[entry], DTYPE_INFOS[dtype], offset + (shifts[entry] ?? 0));
      } else {
        values[start] = this.numberWord(entry, 0);
        values[start + 1] = this.numberWord(entry, 1);
        values[start + 2] = dtype;
      }
    }
  }

  /** Gives a segment the ids of the buffers, and returns the buffers, both by entry. */
  private readBuffers({ words }: Segment, { storages }: Bindings, blocks: readonly Storage[]): GPUBuffer[] {
    const { bound, firstBlock, isWritten } = this;
    const buffers = new Array<GPUBuffer>(firstBlock + blocks.length);
    for (let at = 0; at < bound.length + blocks.length; at++) {
      const entry = at < bound.length ? bound[at] : firstBlock + at - bound.length;
      const storage = at < bound.length ? storages[entry] : blocks[entry - firstBlock];
      if (!(storage instanceof GpuStorage)) continue;
      if (at < bound.length && isWritten[at]) storage.beforeWrite();
      const pooled = storage.pooled();
      words[entry] = pooled.id;
      buffers[entry] = pooled.buffer;
    }
    return buffers;
  }

  private queue(number: number, bindings: Bindings, blocks: readonly Storage[]): void {
    const { storages } = bindings;
    const { context, bound, isWritten } = this;
    const segment = this.segments[number];
    const buffers = this.readBuffers(segment, bindings, blocks);
    clock.now++;
    this.readImmediates(segment, bindings);
    const firstTicket = context.ticket;
    let submission: number;
    try {
      submission = this.code.program.run(context.queue, number, segment.words, buffers);
    } catch (error) {
      throw typedError(error);
    } finally {
      if (segment.ticketHolders.length > 0) context.ticket = context.queue.ticket();
      context.schedule();
    }
    this.doubts.raise(segment.ticketHolders, firstTicket);
    // The nodes of the prelude are passed where they were recorded.
    if (number > 0) this.doubts.passUpTo(this.callbacks[number], storages);
    for (let at = 0; at < bound.length; at++) {
      const storage = storages[bound[at]];
      if (storage instanceof GpuStorage) storage.touch(submission, isWritten[at]);
    }
    for (let at = 0; at < blocks.length; at++)
      (blocks[at] as GpuStorage).touch(submission, this.blocks[at] >= 0 || number === 0);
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
