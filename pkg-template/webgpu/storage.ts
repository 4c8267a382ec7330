import { canWaitForGpu } from "../device/support.js";
import { DeviceError, OutOfMemoryError, ValueError } from "../errors.js";
import { deferral } from "../runtime/deferral.js";
import { Storage } from "../runtime/storage.js";
import { dtypeInfo } from "../tensor/dtypes.js";
import { Layout } from "../tensor/layout.js";
import type { Context } from "./context.js";
import type { Doubt } from "./faults.js";
import { roundUp } from "./flags.js";
import { Lineage } from "./lineage.js";
import type { Lease, Owner, PooledBuffer } from "./pool.js";
import { readLater, readNow } from "./read.js";

const CHUNK = 2 ** 22;

/** Writes in parts through a copy, since Dawn refuses shared memory, and only whole words can be written. */
function write(queue: GPUQueue, buffer: GPUBuffer, contents: Uint8Array): void {
  const part = new Uint8Array(Math.min(roundUp(contents.length, 4), CHUNK));
  for (let done = 0; done < contents.length; done += CHUNK) {
    const source = contents.subarray(done, done + CHUNK);
    part.set(source);
    queue.writeBuffer(buffer, done, part, 0, roundUp(source.length, 4));
  }
}

/** What an evicted storage has in place of its buffer: see `recompute.ts`. */
export interface Eviction {
  /** Queues the ops that fill `target` with the storage's elements. */
  recompute(target: GpuStorage): void;
  /** Lets go of the inputs of those ops. */
  end(): void;
}

/** A storage's elements between two writes, as the results that were computed from them know them. */
export class Contents {
  /** `null` once they have been overwritten or freed. */
  storage: GpuStorage | null;
  /** How many evicted results need them. Together these are one of the storage's holders. */
  private pins = 0;
  /** Whether anything has read them, and how many ops it would take at most to compute them again. */
  isRead = false;
  cost = 0;

  constructor(storage: GpuStorage) {
    this.storage = storage;
  }

  get isPinned(): boolean {
    return this.pins > 0;
  }

  pin(): void {
    if (this.pins++ === 0) (this.storage as GpuStorage).holders++;
  }

  unpin(): void {
    if (--this.pins === 0) this.storage?.release();
  }
}

/** Elements in a `GPUBuffer`, laid out as on the CPU. */
export class GpuStorage extends Storage implements Owner {
  readonly context: Context;
  readonly lineage: Lineage;
  ballast: ArrayBuffer | null = null;
  /** Only a storage that eviction concerns has either of these. */
  contents: Contents | null = null;
  eviction: Eviction | null = null;
  /** The last submission that wrote it. */
  private written: number;
  private lease: Lease;

  /** With `contents` it is a copy of those. */
  constructor(context: Context, length: number, bytes: number, contents?: Uint8Array) {
    super(length, bytes);
    if (bytes > context.maxBytes)
      throw new OutOfMemoryError(`cannot allocate ${bytes} bytes: this GPU's limit is ${context.maxBytes} a tensor`);
    this.home = "webgpu";
    this.context = context;
    this.lineage = new Lineage(context.faults, bytes);
    this.written = context.queue.submission();
    // `writeBuffer` takes effect before commands not yet submitted, so an upload needs a buffer that none of them uses.
    this.lease = context.pool.lease(bytes, this, contents === undefined ? Infinity : this.written);
    context.schedule();
    if (contents !== undefined) this.upload(contents);
  }

  protected override allocate(): void {}

  protected override free(): void {
    const { contents, eviction } = this;
    if (contents !== null) contents.storage = null;
    this.contents = this.eviction = null;
    if (eviction === null) this.endLease();
    else eviction.end();
  }

  private endLease(): void {
    this.context.pool.release(this.lease, this.context.damageAt(this.written) === undefined);
    this.ballast = null;
  }

  /** Gives the buffer back. The next use computes the elements again. */
  evict(eviction: Eviction): void {
    this.endLease();
    this.eviction = eviction;
  }

  /** Gives an evicted storage its elements back. That plans ops, so it must not come between an op's plan and its run. */
  restore(): void {
    const { eviction, context } = this;
    if (eviction === null) return;
    this.lease = context.pool.lease(this.bytes, this);
    this.eviction = null;
    try {
      eviction.recompute(this);
    } catch (error) {
      this.evict(eviction);
      throw error;
    }
    eviction.end();
  }

  /** Comes before each write. If evicted results need the present elements, those go on in a copy. */
  beforeWrite(): void {
    const { contents, context } = this;
    if (contents === null) return;
    this.restore();
    const heir = contents.isPinned ? new GpuStorage(context, this.length, this.bytes) : null;
    this.contents = null;
    contents.storage = heir;
    if (heir === null) return;
    const { buffer } = this.lease.pooled;
    context.encoder().copyBufferToBuffer(buffer, 0, heir.lease.pooled.buffer, 0, roundUp(this.bytes, 4));
    for (const storage of [this, heir]) storage.touch(context.queue.submission(), false);
    if (context.damageAt(this.written) !== undefined) heir.written = this.written;
    heir.contents = contents;
    heir.holders++;
    this.holders--;
  }

  /** The pool goes on watching this object as the buffer's owner, so the target keeps it alive. */
  override moveInto(target: Storage): void {
    this.beforeWrite();
    if (target instanceof GpuStorage) {
      target.beforeWrite();
      target.free();
    }
    const { context, lineage, written, lease } = this;
    Object.assign(Object.setPrototypeOf(target, GpuStorage.prototype), {
      context,
      lineage,
      written,
      lease,
      contents: null,
      eviction: null,
      owner: this,
    });
  }

  /** The buffer, unless its contents are gone. */
  pooled(): PooledBuffer {
    deferral.current?.settle(this);
    const damage = this.context.damageAt(this.written);
    if (damage !== undefined) throw damage;
    if (this.contents !== null) {
      this.restore();
      this.contents.isRead = true;
    }
    return this.lease.pooled;
  }

  /** Notes that a submission uses it. */
  touch(submission: number, writes: boolean): void {
    this.lease.pooled.used = submission;
    if (writes) this.written = submission;
  }

  /** Replaces all the bytes. The caller tells `lineage` which of them are new. */
  upload(contents: Uint8Array): void {
    const { context } = this;
    this.pooled();
    this.beforeWrite();
    const { buffer, used } = this.lease.pooled;
    if (used >= context.queue.submission()) context.queue.submit();
    context.watched("validation", () => write(context.device.queue, buffer, contents));
    this.written = context.queue.submission();
  }

  /** The doubt of some bytes. */
  doubt(start = 0, length = this.bytes): Doubt | null {
    deferral.current?.settle(this);
    return this.lineage.isSound() ? null : this.lineage.of(new Layout(dtypeInfo("uint8"), [length]), start);
  }

  /** A caller that uses only some of the bytes passes the doubt of those. */
  override read(start: number, length: number, doubt = this.doubt(start, length)): Uint8Array {
    return readNow(this.context, this.pooled().buffer, start, length, doubt);
  }

  /** A copy of some bytes, as they are once all that is queued has run. */
  override readLater(start: number, length: number): Promise<Uint8Array<ArrayBuffer>> {
    return readLater(this.context, this.pooled().buffer, start, length, this.doubt(start, length));
  }

  override canReadNow(): boolean {
    return canWaitForGpu() && this.context.lost === null;
  }

  override view(): Uint8Array {
    return this.read(0, this.bytes);
  }

  override address(): number {
    throw new DeviceError("the tensor is on the GPU, and this needs it on the CPU");
  }

  override expose(): Uint8Array {
    throw new ValueError("the tensor is on the GPU: await data() for a copy of its elements");
  }
}
