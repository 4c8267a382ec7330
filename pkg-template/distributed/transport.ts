// What carries bytes between ranks. Every rank of the job makes every call, each with its own team.
import { MargayError, showValue, ValueError } from "../errors.js";
import { setting } from "../runtime/host.js";
import { storageOf, type Tensor } from "../tensor/tensor.js";

/** A job that cannot start or go on: a rank has ended or stalled, or the ranks differ in their calls or their data. */
export class DistributedError extends MargayError {
  override name = "DistributedError";
}

/** Ranks that combine their tensors. The teams of one call have one size, and hold each rank once. */
export interface Team {
  /** Names the division into teams, and is empty for one team of all the ranks in order. */
  readonly division: string;
  readonly members: readonly number[];
  /** This rank's place among the members. */
  readonly index: number;
}

/** The size of what ranks compare before each collective. */
export const CALL_BYTES = 160;

/** Tensors are row-major and on the CPU. Those that are summed have one of the `SUMMED` dtypes. */
export interface Transport {
  readonly name: "workers" | "mpi" | "none";
  readonly rank: number;
  readonly size: number;
  /** The same on every rank, and new in each job. */
  readonly seed: bigint;
  /** Waits for every rank, and gives their calls in order. They are valid until the next call. */
  meet(call: Uint8Array): readonly Uint8Array[];
  /** Replaces `data` by the team's sum, with the same bits on each member. */
  allReduce(team: Team, data: Tensor): void;
  /** Fills `part` with this member's share of the team's sum of `whole`. */
  reduceScatter(team: Team, whole: Tensor, part: Tensor): void;
  /** Fills `whole` with the members' parts, in order. */
  allGather(team: Team, part: Tensor, whole: Tensor): void;
  /** Replaces `data` by that of the member at `root`. */
  broadcast(team: Team, data: Tensor, root: number): void;
  /** Has the job end as a failure. */
  abandon(reason: string): void;
}

export const SUMMED: readonly string[] = ["float32", "float64", "int32", "int64", "uint64"];

/** A row-major tensor's bytes where they lie, valid until the next allocation. */
export function bytesOf(tensor: Tensor): Uint8Array {
  const { info, bytes } = tensor._layout;
  const start = (tensor._offset * info.bits) / 8;
  return storageOf(tensor)
    .view()
    .subarray(start, start + bytes);
}

const copy = (_: Team, from: Tensor, to: Tensor): void => bytesOf(to).set(bytesOf(from));

/** A script that nothing launched is a job of one rank. */
export const alone: Transport = {
  name: "none",
  rank: 0,
  size: 1,
  seed: 0n,
  meet: (call) => [call],
  allReduce() {},
  reduceScatter: copy,
  allGather: copy,
  broadcast() {},
  abandon() {},
};

const ENCODER = new TextEncoder();

/** A call starts with a hash and three words that may differ among the ranks. Its text follows. */
const TEXT_START = 16;

/** A hash of `text` and `detail`, up to three 32-bit words, then as much of `text` as fits. */
export function encodeCall(text: string, detail = "", words: readonly number[] = []): Uint8Array {
  const [call, hashed] = [new Uint8Array(CALL_BYTES), text + detail];
  let hash = 0x811c9dc5;
  for (let at = 0; at < hashed.length; at++) hash = Math.imul(hash ^ hashed.charCodeAt(at), 0x01000193);
  for (const [place, word] of [hash, ...words].entries())
    for (let at = 0; at < 4; at++) call[4 * place + at] = word >>> (8 * at);
  ENCODER.encodeInto(text, call.subarray(TEXT_START));
  return call;
}

export const isSameCall = (a: Uint8Array, b: Uint8Array): boolean =>
  a.every((byte, at) => byte === b[at] || (at >= 4 && at < TEXT_START));

export const wordOf = (call: Uint8Array, at: number): number =>
  (call[4 * at + 4] | (call[4 * at + 5] << 8) | (call[4 * at + 6] << 16) | (call[4 * at + 7] << 24)) >>> 0;

export const decodeCall = (call: Uint8Array): string =>
  new TextDecoder().decode(call.slice(TEXT_START)).replace(/\0+$/, "");

/** What an MPI rank calls as its process ends, so that one which waits for it learns so. */
export const ENDED = "ended";

const DEFAULT_TIMEOUT_SECONDS = 600;

/** How many milliseconds a rank waits for another. */
export function patience(seconds?: number): number {
  const text = setting("MARGAY_RANK_TIMEOUT");
  const value: unknown = seconds ?? (text === undefined ? DEFAULT_TIMEOUT_SECONDS : Number(text) || text);
  if (typeof value === "number" && value > 0) return 1000 * value;
  const what = seconds === undefined ? "MARGAY_RANK_TIMEOUT" : "timeout";
  throw new ValueError(`${what} must be a positive number of seconds, not ${showValue(value)}`);
}
