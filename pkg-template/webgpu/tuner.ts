// Holds the contests among kernels' variants in the background, and keeps the winners. See `webgpu/src/variants.rs`.
import { showValue, ValueError } from "../errors.js";
import * as wasm from "../generated/webgpu.js";
import { backend } from "../runtime/backend.js";
import type { GpuTuner } from "../types.js";
import { findWinner, type Pace } from "./contest.js";
import type { Context } from "./context.js";
import { loadText, storeText } from "./host.js";

/** How much of the GPU's time the tuner takes unasked, on one device. */
const BUDGET_MS = 2000;
/** It repeats no call unasked that takes longer than this, as an application that draws would stutter. */
const LONGEST_CALL_MS = 50;
/** It waits this long before it starts, so that a short script has ended by then. */
const FIRST_REST_MS = 250;
/** After keeping the GPU busy, it rests this many times as long. */
const RESTS_PER_BUSY = 4;

const linesOf = (text: string): string[] => text.split("\n").filter(Boolean);

/** Counts the changes of winners and overrides. A program that was compiled before the last one is compiled again. */
export const choices = { generation: 0 };

let active: Tuner | undefined;

class Tuner implements GpuTuner {
  readonly variants: readonly string[];
  private readonly context: Context;
  /** The name under which the winners are stored. It changes with the adapter, its features and the variants. */
  private readonly key: string;
  private readonly loaded: Promise<void>;
  private readonly known = new Map<string, string>();
  private forced: string | null = null;
  private spentMs = 0;
  private running: Promise<void> | null = null;
  /** How many calls of `finish` are waiting. While there are any, the tuner neither rests nor keeps to its budget. */
  private hurries = 0;
  private wake: (() => void) | null = null;

  constructor(context: Context) {
    active = this;
    this.context = context;
    this.variants = Object.freeze(linesOf(wasm.runnableVariants(context.queue)));
    const { vendor, architecture, device, description } = context.device.adapterInfo ?? {};
    const traits = [
      vendor,
      architecture,
      device,
      description,
      ...[...context.device.features].sort(),
      ...this.variants,
    ];
    const hash = [...traits.join()].reduce((sum, letter) => Math.imul(sum ^ letter.charCodeAt(0), 0x01000193), 1);
    this.key = `gpu-variants-${(hash >>> 0).toString(16)}.txt`;
    wasm.resetChoices();
    this.override();
    this.loaded = context.software ? Promise.resolve() : this.load();
  }

  private async load(): Promise<void> {
    const text = await loadText(this.key).catch(() => "");
    for (const [name, variant] of linesOf(text).map((line) => line.split("\t")))
      if (this.variants.includes(variant)) this.known.set(name, variant);
    if (this.known.size > 0) this.publish();
  }

  private table(): string {
    return [...this.known].map((pair) => `${pair.join("\t")}\n`).join("");
  }

  private publish(): void {
    if (active !== this) return;
    wasm.setWinners(this.table());
    choices.generation++;
  }

  /** Passes on what goes before the winners: a forced variant, and `useDeterministicAlgorithms`. */
  override(): void {
    if (active !== this) return;
    wasm.overrideChoices(backend.isDeterministic, this.forced);
    choices.generation++;
  }

  private get mayGoOn(): boolean {
    const hasTime = this.hurries > 0 || this.spentMs < BUDGET_MS;
    return hasTime && active === this && this.context.lost === null && !backend.isDeterministic;
  }

  private sleep(ms: number): Promise<void> | undefined {
    if (this.hurries > 0) return undefined;
    return new Promise((wake) => {
      this.wake = wake;
      // A process that has nothing else to do ends here.
      (setTimeout(wake, ms) as { unref?(): void }).unref?.();
    });
  }

  private readonly pace: Pace = {
    rest: async (busyMs) => {
      this.spentMs += busyMs;
      await this.sleep(RESTS_PER_BUSY * busyMs);
      if (!this.mayGoOn) throw new RangeError("the tuner has stopped");
    },
    allows: (ms) => this.hurries > 0 || ms <= LONGEST_CALL_MS,
  };

  /** Starts on the contests that are waiting, if there are any. */
  poll(): void {
    if (this.running !== null || !this.mayGoOn || wasm.waitingContests() === 0) return;
    this.running = this.holdContests().finally(() => {
      this.running = null;
    });
  }

  private async holdContests(): Promise<void> {
    await Promise.all([this.loaded, this.sleep(FIRST_REST_MS)]);
    let hasChanged = false;
    while (this.mayGoOn && wasm.waitingContests() > 0) {
      const contest = wasm.GpuContest.next() as wasm.GpuContest;
      const [name, [standard]] = [contest.className(), linesOf(contest.entrants())];
      if (this.known.has(name)) {
        contest.free();
        continue;
      }
      // A class whose contest cannot be held keeps its default.
      const winner = await findWinner(this.context, contest, this.pace).catch(() => undefined);
      if (winner === undefined) continue;
      this.known.set(name, winner);
      hasChanged ||= winner !== standard;
      // Where nothing can be stored, the winners last as long as the device.
      await storeText(this.key, this.table()).catch(() => {});
    }
    // Winners take effect together, since each change compiles `jit`'s programs again.
    if (hasChanged) this.publish();
  }

  async finish(): Promise<void> {
    this.hurries++;
    try {
      this.wake?.();
      await this.loaded;
      do {
        this.poll();
        await this.running;
      } while (this.mayGoOn && wasm.waitingContests() > 0);
    } finally {
      this.hurries--;
    }
  }

  winners(): Record<string, string> {
    return Object.fromEntries(this.known);
  }

  force(variant: string | null): void {
    if (variant !== null && !this.variants.includes(variant))
      throw new ValueError(`force: this GPU has no variant ${showValue(variant)}; it has ${this.variants.join(", ")}`);
    this.forced = variant;
    this.override();
  }

  takeUsed(): string[] {
    return linesOf(wasm.takeUsedVariants());
  }
}

/** Makes a device's tuner, which takes over from that of an earlier one. */
export const startTuner = (context: Context): Tuner => new Tuner(context);

/** The tuner of the device in use. There is one from before the backend is installed. */
export const activeTuner = (): Tuner => active as Tuner;
