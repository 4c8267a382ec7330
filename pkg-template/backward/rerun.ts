// Makes the second run of a checkpoint's function compute what the first did, or fail.
//
// The function closes over tensors and variables that may change between the two runs, and it may write to tensors, as
// a batch norm does to its statistics. So the first run's ops are logged, and the second run's are compared with the log.
import { AutogradError, showShape } from "../errors.js";
import { table } from "../generated/table.js";
import { clock } from "../runtime/block.js";
import { type Executor, execute, executeInPlace, intercept } from "../runtime/dispatch.js";
import type { Inputs } from "../runtime/frame.js";
import type { Primitive } from "../runtime/primitive.js";
import { keep, scoped } from "../runtime/scope.js";
import type { Storage } from "../runtime/storage.js";
import { contiguousLayout } from "../tensor/layout.js";
import { handle, storageOf, Tensor } from "../tensor/tensor.js";

/** Sees each op before it runs. The op writes its first `writes` inputs. */
type Listener = (op: Primitive, inputs: Inputs, attributes: readonly unknown[], writes: number, next: Executor) => void;

/** One for each run in progress, since checkpoints nest. */
const listeners: Listener[] = [];

function announcing(next: Executor): Executor {
  return {
    execute(op, inputs, attributes, rest) {
      for (const listener of listeners) listener(op, inputs, attributes, 0, next);
      return next.execute(op, inputs, attributes, rest);
    },
    executeInPlace(op, inputs, attributes) {
      for (const listener of listeners) listener(op, inputs, attributes, op.written || 1, next);
      next.executeInPlace(op, inputs, attributes);
    },
    create: (layout, bytes) => next.create(layout, bytes),
  };
}

function listening<T>(listener: Listener, body: () => T): T {
  if (listeners.push(listener) === 1) intercept("checkpoint", announcing);
  try {
    return body();
  } finally {
    listeners.pop();
    if (listeners.length === 0) intercept("checkpoint", undefined);
  }
}

/** An op with its plain numbers and settings. */
function describe(op: Primitive, inputs: Inputs, attributes: readonly unknown[]): string {
  const numbers = inputs.map((input) => (input instanceof Tensor ? "tensor" : input));
  return `${op.name}(${op.script === null ? [...numbers, ...attributes] : numbers})`;
}

/** What second runs have computed. An inner checkpoint treats each as the matching storage of the first run. */
const recomputed = new WeakSet<Storage>();

export class RunLog {
  private readonly ops: string[] = [];
  /** The version that each storage from outside had when the first run met it. */
  private readonly versions = new WeakMap<Storage, number>();
  /** The storages from outside that the first run wrote: all of each as a flat tensor, and a copy from before. */
  private readonly written = new Map<Storage, { whole: Tensor; before: Tensor }>();
  /** The clock's readings between which the first run made its storages. */
  private start = 0;
  private end = 0;

  first<T>(body: () => T): T {
    this.start = ++clock.now;
    try {
      return listening((...call) => this.log(...call), body);
    } finally {
      this.end = ++clock.now;
    }
  }

  private log(...[op, inputs, attributes, writes, next]: Parameters<Listener>): void {
    this.ops.push(describe(op, inputs, attributes));
    for (const [at, input] of inputs.entries()) {
      if (!(input instanceof Tensor) || storageOf(input).born >= this.start) continue;
      const storage = storageOf(input);
      if (!this.versions.has(storage)) this.versions.set(storage, storage.version);
      if (at >= writes || this.written.has(storage)) continue;
      const whole = handle(storage, contiguousLayout(input._layout.info, [storage.length]), 0);
      this.written.set(storage, { whole, before: keep(next.execute(table.cast, [whole], [whole.dtype])) });
    }
  }

  /** Runs `body` on the written tensors as the first run found them, and then puts them back as they are now. */
  second(body: () => void): void {
    scoped(() => {
      const restores: (() => void)[] = [];
      try {
        for (const [storage, { whole, before }] of this.written) {
          const [present, version] = [execute(table.cast, [whole], [whole.dtype]), storage.version];
          restores.push(() => overwrite(whole, present, version));
          overwrite(whole, before, this.versions.get(storage) as number);
        }
        listening(this.checker(), body);
      } finally {
        for (const restore of restores) restore();
      }
    });
  }

  private checker(): Listener {
    const start = ++clock.now;
    let position = 0;
    return (op, inputs, attributes) => {
      for (const input of inputs) {
        if (!(input instanceof Tensor)) continue;
        if (storageOf(input).born < start) this.checkRead(input);
        else recomputed.add(storageOf(input));
      }
      // Ops may be left out, as when the first run filled a cache.
      const description = describe(op, inputs, attributes);
      position = this.ops.indexOf(description, position) + 1;
      if (position === 0) throw new AutogradError(`${RAN_OTHER_OPS}: ${description.slice(0, 200)} is new`);
    };
  }

  private checkRead(input: Tensor): void {
    const storage = storageOf(input);
    const version = this.versions.get(storage);
    const isOwn = storage.born >= this.start && storage.born < this.end;
    if (version === storage.version || this.written.has(storage)) return;
    if (version === undefined && (isOwn || recomputed.has(storage))) return;
    const fault = version === undefined ? "it did not use in the forward pass" : "has since been changed in place";
    throw new AutogradError(
      `the function of a checkpoint uses a ${input.dtype} tensor of shape ${showShape(input.shape)} that ${fault}; ` +
        "call backward before you step or replace it",
    );
  }

  release(): void {
    for (const { whole, before } of this.written.values()) for (const tensor of [whole, before]) tensor.dispose();
    this.written.clear();
  }
}

export const RAN_OTHER_OPS = "the function of a checkpoint ran other ops the second time than the first";

function overwrite(target: Tensor, source: Tensor, version: number): void {
  executeInPlace(table.assign, [target, source], []);
  storageOf(target).version = version;
}
