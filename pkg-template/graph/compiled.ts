// What a plan's program is on every device: the other side of `src/graph/program.rs`.
import { typedError } from "../errors.js";
import { memory } from "../runtime/address-space.js";
import type { Storage } from "../runtime/storage.js";
import { recover } from "../runtime/wasm.js";
import type { Scalar } from "../types.js";
import { encodeGraph } from "./encode.js";
import { type Node, type Slot, slotsOf } from "./nodes.js";
import type { Bindings, Plan } from "./plan.js";

// An entry of the table, in 32-bit words. The first two hold a plain number.
const ADDRESS = 2;
const SHIFT = 3;
const LENGTH = 4;
const ENTRY = 6;

/** A graph that has been through the passes, in the core's wasm module or in a backend's. */
export interface WasmProgram {
  blocks(): Int32Array;
  steps(recorded: number): Int32Array;
  entries(): number;
  /** Where its table is in the core's memory. Without this, the table is kept in JavaScript's. */
  tableAddress?(): number;
  free(): void;
}

/**
 * The most programs that exist at once. No finaliser runs in a synchronous loop, so the ones that have not run for
 * longest are freed, and are compiled again if they are still wanted.
 */
const MAX_PROGRAMS = 512;
const programs = new Set<Code<WasmProgram>>();

/** A program in wasm memory. It holds no tensor, so that a function that was dropped keeps none alive. */
export class Code<P extends WasmProgram> {
  readonly program: P;
  /** What else is freed with it. */
  readonly parts: (() => void)[] = [];
  isFreed = false;
  private isBorrowed = false;
  /** Whether it has run since the last search for a program to free, and how many runs are in progress. */
  hasRun = true;
  running = 0;

  constructor(program: P) {
    this.program = program;
    let left = 2 * programs.size;
    for (const other of programs) {
      if (programs.size < MAX_PROGRAMS || left-- === 0) break;
      if (!other.hasRun && other.running === 0) other.free();
      else if (programs.delete(other)) programs.add(other);
      other.hasRun = false;
    }
    programs.add(this);
  }

  free(): void {
    this.isFreed = true;
    if (this.running > 0 || !programs.delete(this)) return;
    for (const free of this.parts.splice(0)) free();
    if (!this.isBorrowed) this.program.free();
  }

  /** Frees all but the program itself, which an exception has left borrowed. */
  abandon(): void {
    this.isBorrowed = true;
    this.free();
  }
}

export abstract class Compiled<P extends WasmProgram = WasmProgram> {
  protected readonly plan: Plan;
  protected readonly code: Code<P>;
  /** The bytes of each block of temporaries, with all bits flipped if it must last from run to run. */
  protected readonly blocks: Int32Array;
  /** The slots that have a storage of their own in a run, and the values among them that no callback makes. */
  protected readonly bound: readonly number[];
  protected readonly made: readonly number[];
  /** The entry of the first block. */
  protected readonly firstBlock: number;
  /** The blocks of constants, once a run has filled them. */
  protected kept: (Storage | undefined)[] | null = null;
  private readonly variables: readonly number[];
  private readonly words: Int32Array;
  private readonly doubles: Float64Array;
  private readonly longs: BigInt64Array;

  /** `callbacks` are the nodes that the dispatcher runs, and `foreign` the slots that are not on the device. */
  constructor(
    plan: Plan,
    callbacks: ReadonlySet<Node>,
    compile: (graph: Float64Array) => P,
    foreign: Iterable<Slot> = [],
  ) {
    const lent = new Set(slotsOf([...callbacks], foreign));
    const theirs = new Set([...callbacks].flatMap(({ results }) => results.map(({ slot }) => slot)));
    const [graph, literals] = encodeGraph(plan, callbacks, lent);
    try {
      this.code = new Code(compile(graph));
    } catch (error) {
      throw typedError(recover(error));
    }
    const { program } = this.code;
    const [address, entries] = [(program.tableAddress?.() ?? 0) >>> 0, program.entries()];
    const buffer = program.tableAddress ? memory.buffer : new ArrayBuffer(4 * ENTRY * entries);
    const values = plan.where((slot) => slot.kind === "value" && (plan.seen.has(slot) || lent.has(slot)));
    this.plan = plan;
    this.blocks = program.blocks();
    this.bound = [...plan.given, ...values];
    this.made = values.filter((id) => !theirs.has(plan.slots[id]));
    this.firstBlock = entries - this.blocks.length;
    this.variables = plan.where(({ kind }) => kind === "variable");
    this.words = new Int32Array(buffer, address, entries * ENTRY);
    this.doubles = new Float64Array(buffer, address, (entries * ENTRY) / 2);
    this.longs = new BigInt64Array(buffer, address, (entries * ENTRY) / 2);
    for (const [at, value] of literals.entries()) this.setNumber(plan.slots.length + at, value);
    this.setVariables();
  }

  isUsable(): boolean {
    return !this.code.isFreed;
  }

  /** For each node, the step of the program that does its work: −1 if none does, and −2 if it runs only once. */
  steps(): Int32Array {
    return this.code.program.steps(this.plan.nodes.length);
  }

  private setNumber(entry: number, value: Scalar | undefined): void {
    if (typeof value === "bigint") this.longs[(entry * ENTRY) / 2] = value;
    else this.doubles[(entry * ENTRY) / 2] = Number(value);
  }

  /** The low or the high word of the plain number in an entry. */
  protected numberWord(entry: number, which: 0 | 1): number {
    return this.words[entry * ENTRY + which];
  }

  protected setVariables(): void {
    const { variables, plan } = this;
    for (let at = 0; at < variables.length; at++) this.setNumber(variables[at], plan.slots[variables[at]].number);
  }

  /** Enters a storage in the table. Its address holds until the clock moves. */
  protected setEntry(entry: number, storage: Storage, shift: number): void {
    this.words[entry * ENTRY + ADDRESS] = storage.address();
    this.words[entry * ENTRY + SHIFT] = shift;
    this.words[entry * ENTRY + LENGTH] = storage.length;
  }

  /** New storage on the device, with one holder. */
  protected abstract allocate(bytes: number): Storage;
  protected abstract allocateValue(slot: Slot, bindings: Bindings): Storage;

  /** Makes the storages that a run needs. If that fails, nothing has run. */
  protected prepare(bindings: Bindings, blocks: Storage[]): void {
    const { made, plan } = this;
    for (let at = 0; at < this.blocks.length; at++) {
      const bytes = this.blocks[at];
      blocks.push(this.kept?.[at] ?? this.allocate(bytes < 0 ? ~bytes : bytes));
    }
    for (let at = 0; at < made.length; at++)
      bindings.storages[made[at]] = this.allocateValue(plan.slots[made[at]], bindings);
  }

  /** Runs the steps. Gives `false`, having run none, if there is no room for all the operands at once. */
  protected abstract execute(bindings: Bindings, blocks: Storage[]): boolean;

  /** Runs the plan, and tells whether it could. */
  run(bindings: Bindings): boolean {
    const { code } = this;
    const blocks: Storage[] = [];
    code.hasRun = true;
    code.running++;
    try {
      const hasRun = this.execute(bindings, blocks);
      if (hasRun && !code.isFreed) this.kept ??= blocks.map((block, at) => (this.blocks[at] < 0 ? block : undefined));
      for (let at = 0; !hasRun && at < this.made.length; at++) {
        bindings.storages[this.made[at]]?.release();
        delete bindings.storages[this.made[at]];
      }
      return hasRun;
    } finally {
      for (let at = blocks.length - 1; at >= 0; at--) if (blocks[at] !== this.kept?.[at]) blocks[at].release();
      code.running--;
      if (code.isFreed) this.dispose();
    }
  }

  /** A run in progress, as when a callback clears a cache, puts this off until its end. */
  dispose(): void {
    this.code.free();
    if (this.code.running > 0) return;
    for (const block of this.kept ?? []) block?.release();
    this.kept = null;
  }
}
