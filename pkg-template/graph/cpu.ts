// A plan's program on the CPU. Between two callbacks, a run is one call into wasm.

import { blame, OutOfMemoryError, typedError } from "../errors.js";
import { GraphProgram, takeError } from "../generated/margay.js";
import { doChore } from "../runtime/between-ops.js";
import { clock, spills } from "../runtime/block.js";
import { evacuate } from "../runtime/heap.js";
import { linkOptionalCode } from "../runtime/optional/host.js";
import { Storage } from "../runtime/storage.js";
import { cutThrough, recover } from "../runtime/wasm.js";
import { installKernel, removeKernel } from "../threads/kernels.js";
import { Compiled } from "./compiled.js";
import type { Node, Slot } from "./nodes.js";
import type { Bindings, Plan } from "./plan.js";

linkOptionalCode();

/** Cleared once the host has refused to compile a kernel. */
let canCompile = true;

export class CpuProgram extends Compiled<GraphProgram> {
  /** Compiles a plan, without fused kernels if the host allows none. */
  static of(plan: Plan): CpuProgram {
    const compiled = new CpuProgram(plan);
    const { program, parts } = compiled.code;
    try {
      for (let module = program.nextKernel(); module !== undefined; module = program.nextKernel()) {
        const kernel = installKernel(module as Uint8Array<ArrayBuffer>);
        parts.push(removeKernel.bind(null, kernel));
        program.setKernel(kernel);
      }
      return compiled;
    } catch (error) {
      compiled.dispose();
      if (error instanceof OutOfMemoryError) throw error;
      canCompile = false;
      return new CpuProgram(plan);
    }
  }

  private constructor(plan: Plan) {
    super(
      plan,
      new Set(plan.nodes.filter(({ isDispatched }) => isDispatched)),
      (graph) => new GraphProgram(graph, canCompile),
    );
  }

  protected allocate(bytes: number, length = 0): Storage {
    const storage = new Storage(length, bytes);
    storage.holders++;
    return storage;
  }

  protected allocateValue({ bytes, length }: Slot): Storage {
    return this.allocate(bytes, length);
  }

  /** Brings every storage into wasm memory, and fills in the table. */
  private bind({ storages, shifts }: Bindings, blocks: readonly Storage[]): void {
    const { bound } = this;
    for (let at = 0; at < bound.length; at++) {
      const id = bound[at];
      if (storages[id] !== undefined) this.setEntry(id, storages[id], id < shifts.length ? shifts[id] : 0);
    }
    for (let at = 0; at < blocks.length; at++) this.setEntry(this.firstBlock + at, blocks[at], 0);
    this.setVariables();
  }

  /** Gives the arrays that users hold what was written into their copies in wasm memory. */
  private unstage(storages: readonly Storage[]): void {
    const { bound, plan } = this;
    for (let at = 0; at < plan.written.length; at++) {
      if (storages[plan.written[at]].external !== null) storages[plan.written[at]].unstage(true);
    }
    for (let at = 0; at < bound.length; at++) {
      if (storages[bound[at]]?.external) storages[bound[at]].unstage(at >= plan.given.length);
    }
  }

  /** Has the dispatcher run a node, and brings the table up to date. */
  private callBack(node: Node, bindings: Bindings, blocks: readonly Storage[]): void {
    const { plan } = this;
    // A dynamic step uses no storage that a user's array shows, and runs no user's code. A decoder has many, so after
    // one the table is filled again only if something has moved.
    const [isPlain, before] = [node.op.script === null, spills.count];
    if (!isPlain) this.unstage(bindings.storages);
    plan.dispatch(node, bindings);
    if (isPlain && spills.count === before) {
      for (const { slot } of node.results) {
        const id = plan.ids.get(slot) as number;
        this.setEntry(id, bindings.storages[id], 0);
      }
    } else {
      clock.now++;
      this.bind(bindings, blocks);
    }
  }

  protected execute(bindings: Bindings, blocks: Storage[]): boolean {
    const { program } = this.code;
    const { given, nodes } = this.plan;
    let position = this.kept === null ? 0 : -1;
    let failedAt = -1;
    doChore();
    try {
      try {
        clock.now++;
        // The inputs are stamped first, so that no allocation spills them.
        for (let at = 0; at < given.length; at++) bindings.storages[given[at]].address();
        this.prepare(bindings, blocks);
        this.bind(bindings, blocks);
      } catch (error) {
        if (error instanceof OutOfMemoryError) return false;
        throw error;
      }
      for (;;) {
        let callback: number;
        try {
          const outcome = program.run(position);
          if (outcome < 0) throw takeError();
          callback = outcome - 1;
        } catch (thrown) {
          const error = typedError(recover(thrown));
          if (cutThrough(thrown)) {
            this.code.abandon();
            throw error;
          }
          position = program.position();
          // Kernels take their scratch space before they change an input, so one that found no room can start again.
          if (!(error instanceof OutOfMemoryError) || position === failedAt) {
            this.plan.failed = nodes[program.source()];
            throw blame(error, this.plan.failed.op.name);
          }
          failedAt = position;
          // Only what is stamped stays where it is.
          this.bind(bindings, blocks);
          evacuate();
          continue;
        }
        if (callback < 0) return true;
        position = program.position() + 1;
        this.callBack(nodes[callback], bindings, blocks);
      }
    } finally {
      this.unstage(bindings.storages);
    }
  }
}
