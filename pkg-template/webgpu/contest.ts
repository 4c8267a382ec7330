// Times the variants of one class of calls. All of it runs in buffers and command buffers of its own, so that nothing
// here can touch a tensor, or cost the queue a submission.
import type { GpuContest, GpuTrial } from "../generated/webgpu.js";
import type { Context } from "./context.js";
import { BUFFER } from "./flags.js";

/** The most memory that a contest takes while it lasts. */
const MAX_BYTES = 320 * 2 ** 20;
/** A call is repeated until it takes about this long, since browsers round the GPU's clock to about 0.1 ms. */
const MEASURED_MS = 3;
const MAX_REPEATS = 128;
/** How often a measurement is started before the application's own work is taken to leave no gap for it. */
const MAX_TRIES = 16;
/** A variant replaces the default only if it takes at most this share of the default's time. */
const MARGIN = 0.95;
/** How far a variant's samples may be from the default's, as a share of the largest. It allows for `bfloat16`. */
const TOLERANCE = 0.02;
const UNIFORM_BYTES = 1024;
const [UNIFORM, QUERY_RESOLVE] = [64, 512];

/** How a contest shares the GPU with the application. */
export interface Pace {
  /** Is told how long the GPU has just been kept busy, and resolves when the contest may go on. It may reject. */
  rest(busyMs: number): Promise<void>;
  /** Whether a call that takes this long may be repeated. */
  allows(ms: number): boolean;
}

type Encode = (pass: GPUComputePassEncoder) => void;

function agree(expected: Float32Array, actual: Float32Array): boolean {
  const allowed = TOLERANCE * Math.max(...expected.filter(Number.isFinite).map(Math.abs), 0);
  return expected.every((value, at) => Object.is(value, actual[at]) || Math.abs(value - actual[at]) <= allowed);
}

class Arena {
  private readonly context: Context;
  private readonly pace: Pace;
  private readonly owned: { destroy(): void }[] = [];
  private readonly operands: GPUBuffer[] = [];
  /** The buffers after the operands', which all trials share. */
  private readonly scratch: GPUBuffer[] = [];
  private bytes = 0;
  private clock: { querySet: GPUQuerySet; stamps: GPUBuffer } | undefined;

  constructor(context: Context, pace: Pace) {
    this.context = context;
    this.pace = pace;
  }

  /** Runs WebGPU calls, and rejects if any of them fails. The application hears nothing of that. */
  private async quietly<T>(calls: (device: GPUDevice) => T): Promise<Awaited<T>> {
    const { device } = this.context;
    const filters = ["validation", "out-of-memory", "internal"] as const;
    for (const filter of filters) device.pushErrorScope(filter);
    const outcome = (async () => calls(device))();
    const [result, ...errors] = await Promise.all([outcome, ...filters.map(() => device.popErrorScope())]);
    for (const error of errors) if (error) throw error;
    return result;
  }

  private buffer(size: number, usage: number = BUFFER.STORAGE | BUFFER.COPY_SRC): GPUBuffer {
    this.bytes += size;
    if (this.bytes > MAX_BYTES) throw new RangeError("the contest needs too much memory");
    const buffer = this.context.device.createBuffer({ size, usage });
    this.owned.push(buffer);
    return buffer;
  }

  open(sizes: Float64Array): Promise<void> {
    return this.quietly((device) => {
      this.operands.push(...Array.from(sizes, (size) => this.buffer(size)));
      if (!device.features.has("timestamp-query")) return;
      const querySet = device.createQuerySet({ type: "timestamp", count: 2 });
      this.owned.push(querySet);
      this.clock = { querySet, stamps: this.buffer(16, QUERY_RESOLVE | BUFFER.COPY_SRC) };
    });
  }

  close(): void {
    for (const owned of this.owned) owned.destroy();
  }

  /** Compiles and binds a trial, which it frees. */
  async prepare(trial: GpuTrial): Promise<Encode> {
    const { queue } = this.context;
    const steps: Encode[] = [];
    try {
      if (trial.length() === 0) throw new RangeError("the trial cannot run");
      await this.quietly(() => {
        for (const [at, size] of trial.sizes().entries())
          if (size > (this.scratch[at]?.size ?? 0)) this.scratch[at] = this.buffer(size);
      });
      const buffers = [...this.operands, ...this.scratch];
      for (let at = 0; at < trial.length(); at++) {
        if (trial.pipeline(queue, at) === undefined) {
          await this.pace.rest(0);
          const descriptor = (): GPUComputePipelineDescriptor => trial.descriptor(queue, at) as never;
          trial.adopt(queue, at, await this.quietly((device) => device.createComputePipelineAsync(descriptor())));
        }
        const [pipeline, [across, down]] = [trial.pipeline(queue, at) as GPUComputePipeline, trial.groups(at)];
        const group = await this.quietly((device) => {
          const uniforms = this.buffer(UNIFORM_BYTES, UNIFORM | BUFFER.COPY_DST);
          device.queue.writeBuffer(uniforms, 0, Uint32Array.from(trial.words(at)));
          const bound = [...Array.from(trial.bindings(at), (number) => buffers[number]), uniforms];
          const entries = bound.map((buffer, binding) => ({ binding, resource: { buffer } }));
          return device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
        });
        steps.push((pass) => {
          pass.setPipeline(pipeline);
          pass.setBindGroup(0, group, [0]);
          pass.dispatchWorkgroups(across, down);
        });
      }
    } finally {
      trial.free();
    }
    return (pass) => {
      for (const step of steps) step(pass);
    };
  }

  /** Runs some trials in one pass. Gives the time, which is `undefined` if it cannot be trusted, and the samples. */
  private async runOnce(trials: readonly Encode[]): Promise<[ms: number | undefined, samples: Float32Array]> {
    const { clock, context, operands } = this;
    // Without the GPU's clock, the time would include whatever the application has queued.
    const dispatches = context.queue.dispatches();
    if (clock === undefined) await context.device.queue.onSubmittedWorkDone();
    let start = 0;
    const bytes = await this.quietly(async (device) => {
      const answer = this.buffer(16 + operands[0].size, BUFFER.MAP_READ | BUFFER.COPY_DST);
      const encoder = device.createCommandEncoder();
      const timestampWrites = clock && {
        querySet: clock.querySet,
        beginningOfPassWriteIndex: 0,
        endOfPassWriteIndex: 1,
      };
      const pass = encoder.beginComputePass(timestampWrites ? { timestampWrites } : {});
      for (const trial of trials) trial(pass);
      pass.end();
      if (clock !== undefined) {
        encoder.resolveQuerySet(clock.querySet, 0, 2, clock.stamps, 0);
        encoder.copyBufferToBuffer(clock.stamps, 0, answer, 0, 16);
      }
      encoder.copyBufferToBuffer(operands[0], 0, answer, 16, operands[0].size);
      start = performance.now();
      device.queue.submit([encoder.finish()]);
      await answer.mapAsync(BUFFER.MAP_READ);
      return answer.getMappedRange().slice(0);
    });
    const [[first, last], waited] = [new BigUint64Array(bytes, 0, 2), performance.now() - start];
    const isTrusted = clock === undefined ? dispatches === context.queue.dispatches() : last >= first;
    const ms = clock === undefined ? waited : Number(last - first) / 1e6;
    await this.pace.rest(isTrusted ? ms : waited);
    return [isTrusted ? ms : undefined, new Float32Array(bytes, 16)];
  }

  /** As `runOnce`, until it has a time. */
  async run(trials: readonly Encode[]): Promise<[ms: number, samples: Float32Array]> {
    for (let tries = 0; tries < MAX_TRIES; tries++) {
      const [ms, samples] = await this.runOnce(trials);
      if (ms !== undefined) return [ms, samples];
    }
    throw new RangeError("the GPU is too busy to be timed");
  }

  /** The time of one call, from enough repeats of it. `rough` is a time that it does not exceed. */
  async time(call: Encode, rough: number): Promise<number> {
    let best = rough;
    for (let round = 0; round < 2; round++) {
      const repeats = Math.min(Math.ceil(MEASURED_MS / best), MAX_REPEATS);
      const [ms] = await this.run(Array(repeats).fill(call));
      best = round === 0 ? ms / repeats : Math.min(best, ms / repeats);
    }
    return best;
  }
}

/**
 * The fastest variant whose results agree with the default's. One that fails to compile or to run is left out. It
 * rejects if the contest cannot be held, and frees the contest either way.
 */
export async function findWinner(context: Context, contest: GpuContest, pace: Pace): Promise<string> {
  const [arena, { queue }] = [new Arena(context, pace), context];
  try {
    await arena.open(contest.sizes());
    const [fill, sample] = [await arena.prepare(contest.fill(queue)), await arena.prepare(contest.sample(queue))];
    const [standard, ...others] = contest.entrants().split("\n");
    const call = await arena.prepare(contest.turn(queue, standard));
    const [rough, expected] = await arena.run([fill, call, sample]);
    if (!pace.allows(rough)) throw new RangeError("the call takes too long to repeat");
    let [winner, toBeat] = [standard, MARGIN * (await arena.time(call, rough))];
    for (const variant of others) {
      try {
        const call = await arena.prepare(contest.turn(queue, variant));
        const [ms, samples] = await arena.run([fill, call, sample]);
        const time = agree(expected, samples) && ms <= 2 * rough + 1 ? await arena.time(call, ms) : Infinity;
        if (time < toBeat) [winner, toBeat] = [variant, time];
      } catch {
        // If it was the pace that rejected, it does so again here.
        await pace.rest(0);
      }
    }
    return winner;
  } finally {
    arena.close();
    contest.free();
  }
}
