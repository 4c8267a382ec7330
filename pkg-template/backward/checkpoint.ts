// Gradient checkpointing. The graph is recorded as usual, but its nodes save a sequence number in place of each
// tensor. The first node that needs a tensor runs the function again, which saves the same tensors in the same order.

import { store } from "../autograd/derivative.js";
import { alias, detachedAlias, edgeOf, Saved } from "../autograd/graph.js";
import { mode, withRecording, withSaver } from "../autograd/mode.js";
import type { Node, Stored } from "../autograd/node.js";
import { AutogradError, named, ValueError } from "../errors.js";
import { moveStreams, notingStarts, type Places } from "../ops/stream.js";
import { unscoped } from "../runtime/scope.js";
import { synchronous } from "../runtime/synchronous.js";
import { type Layout, sameShape } from "../tensor/layout.js";
import { REQUIRES_GRAD, Tensor } from "../tensor/tensor.js";
import { RAN_OTHER_OPS, RunLog } from "./rerun.js";

/** A saved tensor without its elements. */
class Placeholder implements Stored {
  private readonly region: Region;
  private readonly layout: Layout;
  private readonly edge: Node | null;
  private readonly resultIndex: number;
  private saved: Saved | undefined = undefined;
  private released = false;

  constructor(region: Region, tensor: Tensor) {
    this.region = region;
    this.layout = tensor._layout;
    this.edge = edgeOf(tensor);
    this.resultIndex = tensor._resultIndex;
  }

  fits({ shape, _layout }: Tensor): boolean {
    return _layout.info === this.layout.info && sameShape(shape, this.layout.shape);
  }

  /** Takes the elements of the second run, with the history of the first. */
  fill(tensor: Tensor): void {
    if (this.released || this.saved !== undefined) return;
    const holder = detachedAlias(tensor);
    if (this.edge !== null) {
      holder._node = this.edge;
      holder._resultIndex = this.resultIndex;
      holder._flags |= REQUIRES_GRAD;
    }
    this.saved = new Saved(holder);
    holder.dispose();
  }

  unpack(node: Node): Tensor {
    if (this.released) {
      throw new AutogradError(`an earlier pass freed what ${node.name} saved; pass { retainGraph: true } to that one`);
    }
    if (this.saved === undefined) this.region.runAgain(node);
    return (this.saved as Saved).unpack(node);
  }

  release(): void {
    if (this.released) return;
    this.released = true;
    this.saved?.release();
    this.region.leave();
  }
}

class Region {
  private readonly body: (...args: unknown[]) => unknown;
  /** Where the first run found the random streams that it drew from. */
  readonly streams: Places = new Map();
  private readonly caster = mode.caster;
  readonly log = new RunLog();
  /** The arguments that are tensors, and the others. */
  private readonly tensors: (Stored | undefined)[];
  private readonly others: unknown[];
  private readonly placeholders: Placeholder[] = [];
  /** The placeholders that may still be unpacked, and the first run while it lasts. */
  private users = 1;

  constructor(body: (...args: unknown[]) => unknown, args: readonly unknown[]) {
    this.body = body;
    this.tensors = args.map((arg) => (arg instanceof Tensor ? store(arg) : undefined));
    this.others = args.map((arg) => (arg instanceof Tensor ? undefined : arg));
  }

  add(tensor: Tensor): Placeholder {
    const placeholder = new Placeholder(this, tensor);
    this.placeholders.push(placeholder);
    this.users++;
    return placeholder;
  }

  leave(): void {
    if (--this.users > 0) return;
    for (const tensor of this.tensors) tensor?.release();
    this.log.release();
  }

  runAgain(node: Node): void {
    const args = this.tensors.map((tensor, at) =>
      tensor === undefined ? this.others[at] : alias(tensor.unpack(node)),
    );
    const again: Saved[] = [];
    let fits = true;
    const saver = (tensor: Tensor): Saved => {
      const placeholder = this.placeholders[again.length];
      fits &&= placeholder?.fits(tensor) ?? true;
      if (fits) placeholder?.fill(tensor);
      const saved = new Saved(tensor);
      again.push(saved);
      return saved;
    };
    const now = moveStreams(this.streams);
    const { caster } = mode;
    mode.caster = this.caster;
    try {
      this.log.second(() => unscoped(() => withRecording(true, () => withSaver(saver, () => this.body(...args)))));
    } finally {
      mode.caster = caster;
      moveStreams(now);
      for (const saved of again) saved.release();
    }
    if (!fits || again.length < this.placeholders.length) throw new AutogradError(RAN_OTHER_OPS);
  }
}

/**
 * `body(...args)`, but what its gradient needs is not kept: `backward` runs it again, with the same random draws.
 * Gradients reach whatever it uses, be that an argument or not. Tensors that it writes, such as a batch norm's
 * statistics, change only once. If it would compute something else the second time, `backward` throws.
 */
export function checkpoint<Args extends unknown[], Result>(body: (...args: Args) => Result, ...args: Args): Result {
  if (typeof body !== "function") throw new ValueError("expected a function", "checkpoint");
  const run = (): Result => synchronous(body(...args), "checkpoint");
  if (!mode.recording) return run();
  const region = named("checkpoint", () => new Region(body as (...args: unknown[]) => unknown, args));
  try {
    return withSaver(
      (tensor) => region.add(tensor),
      () => notingStarts(region.streams, () => region.log.first(run)),
    );
  } finally {
    region.leave();
  }
}
