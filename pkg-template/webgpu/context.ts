// One `GPUDevice` in use: its queue, its buffers, and what has gone wrong on it.

import { isSoftware } from "../device/support.js";
import { DeviceError, type MargayError, OutOfMemoryError, typedError } from "../errors.js";
import { GpuQueue } from "../generated/webgpu.js";
import { NO_GPU_YET } from "../runtime/placement.js";
import { Faults, LOG_BYTES } from "./faults.js";
import { BUFFER } from "./flags.js";
import { Pool, type Supplier } from "./pool.js";
import type { Matrices } from "./probe.js";
import { Waits } from "./wait.js";

/** The status buffer's words before its log of faults: see `webgpu/src/wgsl/storage.wgsl`. */
export const STATUS_BYTES = 32;
const FAULT_COUNT = 0;
const LAST_GOOD = 5;

/** Submissions that did not run, or that ran after one that did not. */
interface Failure {
  readonly after: number;
  readonly upTo: number;
  readonly error: () => MargayError;
}

export class Context implements Supplier {
  readonly device: GPUDevice;
  readonly queue: GpuQueue;
  readonly pool: Pool;
  readonly status: GPUBuffer;
  readonly faults = new Faults();
  readonly waits: Waits;
  /** The largest buffer that a kernel can bind. */
  readonly maxBytes: number;
  readonly software: boolean;
  /** How often each op ran on the CPU for tensors of this device. */
  readonly fallbacks = new Map<string, number>();
  /** The queue's next ticket as of the last program, which saves asking for it before each one too. */
  ticket = 1;
  /** Why the device can no longer be used. */
  lost: string | null = null;
  /** Error scopes that have not been answered yet. */
  readonly pending = new Set<Promise<unknown>>();
  private readonly failures: Failure[] = [];
  /** The first error since the last failure. */
  private reported: GPUError | null = null;
  private verified = 0;
  private isScheduled = false;
  /** Runs after each job that has used the device. */
  private readonly afterJob: (context: Context) => void;

  constructor(device: GPUDevice, flushesHalves: boolean, matrices: Matrices, afterJob: (context: Context) => void) {
    const { limits, features } = device;
    if (limits.maxComputeWorkgroupSizeX < 256 || limits.maxComputeInvocationsPerWorkgroup < 256)
      throw new DeviceError("the device's workgroups need 256 invocations, which compatibility mode has to ask for");
    this.device = device;
    this.afterJob = afterJob;
    this.maxBytes = Math.min(limits.maxStorageBufferBindingSize, limits.maxBufferSize, 2 ** 31 - 16) & ~15;
    this.software = isSoftware(device.adapterInfo);
    this.pool = new Pool(this);
    this.waits = new Waits(device);
    this.status = this.createBuffer(STATUS_BYTES + LOG_BYTES);
    const traits = [
      this.software,
      features.has("subgroups"),
      features.has("shader-f16") && !flushesHalves,
      flushesHalves,
      matrices.ofHalves,
    ];
    const buffers = Math.min(limits.maxStorageBuffersPerShaderStage, 30);
    this.queue = new GpuQueue(
      device,
      this.status,
      traits.reduce((bits, has, at) => bits | (Number(has) << at), 0),
      Uint32Array.of(buffers, limits.maxComputeWorkgroupStorageSize, matrices.size, matrices.lanes),
      this.maxBytes,
      (scope: Promise<GPUError | null>) => this.watch(scope),
    );
    // Weakly, as the promise of a device that the application owns lasts as long as that does.
    const self = new WeakRef(this);
    void device.lost.then(({ reason, message }) => {
      const context = self.deref();
      if (context !== undefined) context.lost ??= message || reason;
    });
  }

  private watch(scope: Promise<GPUError | null>): void {
    const answered = scope
      .catch(() => null)
      .then((error) => {
        this.reported ??= error;
        this.pending.delete(answered);
      });
    this.pending.add(answered);
  }

  /** Runs WebGPU calls so that their errors are reported to us, and not to the application. */
  watched<T>(filter: GPUErrorFilter, calls: () => T): T {
    this.device.pushErrorScope(filter);
    try {
      return calls();
    } finally {
      this.watch(this.device.popErrorScope());
    }
  }

  createBuffer(size: number, usage: number = BUFFER.STORAGE | BUFFER.COPY_SRC | BUFFER.COPY_DST): GPUBuffer {
    return this.watched("out-of-memory", () => this.device.createBuffer({ size, usage }));
  }

  forgetBuffers(): void {
    this.queue.submit();
    this.queue.release(false);
  }

  /** The open submission's encoder, for commands that follow all that is queued. */
  encoder(): GPUCommandEncoder {
    this.schedule();
    try {
      return this.queue.encoder() as GPUCommandEncoder;
    } catch (error) {
      throw typedError(error);
    }
  }

  /** Sees to it that what this job queues is submitted, even if nothing reads it. */
  schedule(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    setTimeout(() => {
      this.isScheduled = false;
      this.queue.submit();
      this.pool.afterJob();
      this.afterJob(this);
    });
  }

  lostError(): MargayError {
    return new DeviceError(`the GPU was lost (${this.lost}), and its tensors with it; await init() to start again`);
  }

  /** Why the bytes that a submission wrote are gone, if they are. */
  damageAt(submission: number): MargayError | undefined {
    if (this.lost !== null) return this.lostError();
    if (this.failures.length === 0) return undefined;
    return this.failures.find(({ after, upTo }) => after < submission && submission <= upTo)?.error();
  }

  /**
   * Checks that a submission ran, by its copy of the status, which is zeros or an older copy if it did not. Gives the
   * number of faults so far.
   */
  verify(status: Uint8Array, submission: number): number {
    if (this.lost !== null) throw this.lostError();
    const words = new Uint32Array(status.slice(0, STATUS_BYTES).buffer);
    if (words[LAST_GOOD] !== submission) throw this.damageAt(submission) ?? this.fail(words[LAST_GOOD]);
    this.verified = Math.max(this.verified, submission);
    return words[FAULT_COUNT];
  }

  /** Writes off all that was computed since the last submission that ran, and starts afresh. */
  private fail(lastGood: number): MargayError {
    this.pool.trim();
    this.queue.release(true);
    const [after, upTo] = [Math.max(lastGood, this.verified), this.queue.submission() - 1];
    this.device.queue.writeBuffer(this.status, 4 * LAST_GOOD, Uint32Array.of(upTo));
    const { reported } = this;
    this.reported = null;
    this.verified = upTo;
    const cause = reported?.message ?? "it is out of memory or lost";
    const Class = reported?.constructor.name === "GPUOutOfMemoryError" ? OutOfMemoryError : DeviceError;
    const error = (): MargayError =>
      new Class(
        `the GPU dropped some work (${cause}); the tensors written since then are gone, and older ones are whole`,
      );
    this.failures.push({ after, upTo, error });
    return error();
  }
}

/** The device that "webgpu" names. */
export const current = { context: null as Context | null };

export function requireContext(): Context {
  const { context } = current;
  if (context === null) throw new DeviceError(NO_GPU_YET);
  if (context.lost !== null) throw context.lostError();
  return context;
}
