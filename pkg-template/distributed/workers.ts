// The transport between workers on one machine. Each has its own wasm memory, and two windows in a shared buffer that it
// writes by turns: a rank can be at most one round ahead of another, so one wait a round is enough.
import { table } from "../generated/table.js";
import { cpu } from "../runtime/dispatch.js";
import { scoped, track } from "../runtime/scope.js";
import { contiguousLayout } from "../tensor/layout.js";
import { handle, storageOf, type Tensor } from "../tensor/tensor.js";
import { bytesOf, CALL_BYTES, DistributedError, type Team, type Transport } from "./transport.js";

/** Small enough to stay in a core's cache between the write and the read. */
const WINDOW_BYTES = 256 * 1024;
/** A rank's words have a cache line to themselves. */
const LINE_WORDS = 32;
const ROUND = 0;
const HAS_ENDED = 1;
/** A sleeping thread takes about 0.1 ms to wake, so a rank with a core of its own polls first. */
const SPIN_MS = 2;
const WAIT_SLICE_MS = 50;

/** What a launcher gives a rank. */
export interface Seat {
  readonly buffer: SharedArrayBuffer;
  readonly rank: number;
  readonly size: number;
  readonly seed: bigint;
  readonly timeoutMs: number;
  readonly hasOwnCore: boolean;
}

export const bufferFor = (size: number): SharedArrayBuffer =>
  new SharedArrayBuffer(size * (4 * LINE_WORDS + 2 * WINDOW_BYTES));

/** Tells those who wait for a rank that it will not come. */
export function markEnded(buffer: SharedArrayBuffer, rank: number): void {
  const words = new Int32Array(buffer);
  Atomics.store(words, rank * LINE_WORDS + HAS_ENDED, 1);
  Atomics.notify(words, rank * LINE_WORDS + ROUND);
}

/** Where each member's share of some bytes starts, and where the last ends. Copies are fastest between aligned places. */
function evenCuts(bytes: number, count: number): number[] {
  const share = 16 * Math.ceil(bytes / count / 16);
  return Array.from({ length: count + 1 }, (_, at) => Math.min(at * share, bytes));
}

const exactCuts = (share: number, count: number): number[] => Array.from({ length: count + 1 }, (_, at) => at * share);

/** Some of a row-major tensor's bytes, as a vector. */
function run(tensor: Tensor, start: number, bytes: number): Tensor {
  const { info } = tensor._layout;
  const width = info.bits / 8;
  return track(handle(storageOf(tensor), contiguousLayout(info, [bytes / width]), tensor._offset + start / width));
}

/** Up to `length` bytes, from `done` on, of a member's share. */
const pieceOf = (bytes: Uint8Array, cuts: number[], member: number, done: number, length: number): Uint8Array =>
  bytes.subarray(cuts[member], cuts[member + 1]).subarray(done, done + length);

export class WorkerTransport implements Transport {
  readonly name = "workers";
  readonly rank: number;
  readonly size: number;
  readonly seed: bigint;
  readonly abandon: (reason: string) => void;
  private readonly seat: Seat;
  private readonly words: Int32Array;
  private readonly windows: Uint8Array[];
  private round = 0;

  constructor(seat: Seat, abandon: (reason: string) => void) {
    const { buffer, size } = seat;
    this.seat = seat;
    this.rank = seat.rank;
    this.size = size;
    this.seed = seat.seed;
    this.abandon = abandon;
    this.words = new Int32Array(buffer, 0, size * LINE_WORDS);
    this.windows = Array.from(
      { length: 2 * size },
      (_, at) => new Uint8Array(buffer, this.words.byteLength + at * WINDOW_BYTES, WINDOW_BYTES),
    );
  }

  /** What this rank sends in the next round. */
  private get outbox(): Uint8Array {
    return this.windows[2 * this.rank + ((this.round + 1) & 1)];
  }

  /** What a rank sent in the last round. */
  private inbox(rank: number, start: number, length: number): Uint8Array {
    return this.windows[2 * rank + (this.round & 1)].subarray(start, start + length);
  }

  private waitFor(rank: number, before: number): void {
    const { words, seat } = this;
    const at = rank * LINE_WORDS;
    const start = performance.now();
    while (Atomics.load(words, at + ROUND) === before) {
      const waited = performance.now() - start;
      if (seat.hasOwnCore && waited < SPIN_MS) continue;
      if (Atomics.load(words, at + HAS_ENDED) !== 0 && Atomics.load(words, at + ROUND) === before)
        throw new DistributedError(`rank ${rank} has ended`);
      if (waited > seat.timeoutMs)
        throw new DistributedError(`rank ${rank} did not join in within ${seat.timeoutMs / 1000} s`);
      Atomics.wait(words, at + ROUND, before, WAIT_SLICE_MS);
    }
  }

  /** Sends the outbox, and waits until every rank has sent its own. */
  private exchange(): void {
    const { words, round: before } = this;
    this.round = (before + 1) | 0;
    Atomics.store(words, this.rank * LINE_WORDS + ROUND, this.round);
    Atomics.notify(words, this.rank * LINE_WORDS + ROUND);
    for (let rank = 0; rank < this.size; rank++)
      if (Atomics.load(words, rank * LINE_WORDS + ROUND) === before) this.waitFor(rank, before);
  }

  meet(call: Uint8Array): Uint8Array[] {
    this.outbox.set(call);
    this.exchange();
    return Array.from({ length: this.size }, (_, rank) => this.inbox(rank, 0, CALL_BYTES));
  }

  /** Adds the others' values for this member's share of `whole` to `sum`. No other member adds those elements. */
  private addShares({ members, index }: Team, whole: Tensor, cuts: number[], sum: Tensor): void {
    const { info } = whole._layout;
    const piece = 16 * Math.floor(WINDOW_BYTES / members.length / 16);
    const share = sum._layout.bytes;
    const arrived = cpu.create(contiguousLayout(info, [Math.min(piece, share) / (info.bits / 8)]));
    for (let done = 0; done < cuts[1]; done += piece) {
      for (const member of members.keys())
        if (member !== index) this.outbox.set(pieceOf(bytesOf(whole), cuts, member, done, piece), member * piece);
      this.exchange();
      const length = Math.min(piece, share - done);
      if (length <= 0) continue;
      const operands = [run(sum, done, length), run(arrived, 0, length)];
      for (const rank of members) {
        if (rank === this.rank) continue;
        bytesOf(arrived).set(this.inbox(rank, index * piece, length));
        cpu.executeInPlace(table.add, operands, []);
      }
    }
  }

  /** Sends this member's share of `bytes`, and fills in the others'. */
  private swapShares({ members, index }: Team, bytes: Uint8Array, cuts: number[]): void {
    for (let done = 0; done < cuts[1]; done += WINDOW_BYTES) {
      this.outbox.set(pieceOf(bytes, cuts, index, done, WINDOW_BYTES));
      this.exchange();
      for (const [member, rank] of members.entries()) {
        if (member === index) continue;
        const piece = pieceOf(bytes, cuts, member, done, WINDOW_BYTES);
        piece.set(this.inbox(rank, 0, piece.length));
      }
    }
  }

  allReduce(team: Team, data: Tensor): void {
    const cuts = evenCuts(data._layout.bytes, team.members.length);
    const [start, end] = cuts.slice(team.index);
    scoped(() => this.addShares(team, data, cuts, run(data, start, end - start)));
    this.swapShares(team, bytesOf(data), cuts);
  }

  reduceScatter(team: Team, whole: Tensor, part: Tensor): void {
    const cuts = exactCuts(part._layout.bytes, team.members.length);
    bytesOf(part).set(pieceOf(bytesOf(whole), cuts, team.index, 0, cuts[1]));
    scoped(() => this.addShares(team, whole, cuts, part));
  }

  allGather(team: Team, part: Tensor, whole: Tensor): void {
    const cuts = exactCuts(part._layout.bytes, team.members.length);
    bytesOf(whole).set(bytesOf(part), cuts[team.index]);
    this.swapShares(team, bytesOf(whole), cuts);
  }

  broadcast({ members, index }: Team, data: Tensor, root: number): void {
    const bytes = bytesOf(data);
    for (let done = 0; done < bytes.length; done += WINDOW_BYTES) {
      const piece = bytes.subarray(done, done + WINDOW_BYTES);
      if (index === root) this.outbox.set(piece);
      this.exchange();
      if (index !== root) piece.set(this.inbox(members[root], 0, piece.length));
    }
  }
}
