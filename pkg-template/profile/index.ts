// `profile`

import { requireFunction } from "../api/arguments.js";
import { synchronize } from "../device/synchronize.js";
import { showShape } from "../errors.js";
import { backend } from "../runtime/backend.js";
import type { Device } from "../types.js";
import { listen, type Span } from "./record.js";

/** The totals of one op on one device. */
export interface OpProfile {
  name: string;
  device: Device;
  calls: number;
  /** In milliseconds. On WebGPU it is what queueing took. */
  time: number;
  /** The milliseconds on the GPU's own clock, for an async function on an adapter with `timestamp-query`; else 0. */
  gpuTime: number;
  /** Read and written. */
  bytes: number;
}

export interface Profile<T> {
  /** What the function gave. */
  readonly result: T;
  /** From start to end, in milliseconds. */
  readonly time: number;
  /** The ops that ran, with the most time first. */
  readonly ops: readonly OpProfile[];
  /** `ops` as text. */
  table(): string;
  /** The first 100,000 calls as JSON, for Perfetto or the performance panel of a browser. */
  chromeTrace(): string;
}

const MAX_SPANS = 100_000;

function tableOf(ops: readonly OpProfile[], total: number): string {
  const timeCells = (time: number): string[] => [time.toFixed(3), `${((100 * time) / (total || 1)).toFixed(1)}%`];
  const rest = ops.reduce((left, { time }) => left - time, total);
  const hasGpu = ops.some(({ gpuTime }) => gpuTime > 0);
  const rows = [
    ["op", "device", "calls", "ms", "share", "MB", ...(hasGpu ? ["GPU ms"] : [])],
    ...ops.map(({ name, device, calls, time, gpuTime, bytes }) => [
      JSON.stringify(name).slice(1, -1),
      device,
      String(calls),
      ...timeCells(time),
      (bytes / 1e6).toFixed(3),
      ...(hasGpu ? [gpuTime.toFixed(3)] : []),
    ]),
    ["(between ops)", "", "", ...timeCells(Math.max(rest, 0)), "", ...(hasGpu ? [""] : [])],
  ];
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => row[column].length)));
  const line = (row: string[]): string =>
    row.map((cell, column) => (column < 2 ? cell.padEnd(widths[column]) : cell.padStart(widths[column]))).join("  ");
  return rows.map((row) => line(row).trimEnd()).join("\n");
}

/** Each device is a thread of the trace. */
function traceOf(spans: readonly Span[], origin: number, droppedCalls: number): string {
  const threadOf = ({ device, onGpu }: Span): string => (onGpu ? "GPU" : device);
  const devices = [...new Set(spans.map(threadOf))];
  const threads = devices.map((name, tid) => ({ name: "thread_name", ph: "M", pid: 0, tid, args: { name } }));
  const calls = spans.map(({ name, start, duration, bytes, shapes }, at) => ({
    name,
    ph: "X",
    pid: 0,
    tid: devices.indexOf(threadOf(spans[at])),
    ts: 1000 * (start - origin),
    dur: 1000 * duration,
    args: { bytes, shapes: shapes.map(showShape).join(" ") },
  }));
  return JSON.stringify({ traceEvents: [...threads, ...calls], otherData: { droppedCalls } });
}

/**
 * Runs a function, and gives the time, the bytes and the calls of each primitive op that ran meanwhile. For an async
 * function it gives a promise, and waits for queued work too.
 */
export function profile<T>(fn: () => T): T extends PromiseLike<infer R> ? Promise<Profile<R>> : Profile<T> {
  requireFunction("profile", fn);
  const totals = new Map<string, OpProfile>();
  const spans: Span[] = [];
  let dropped = 0;
  const stop = listen((span) => {
    const { name, device } = span;
    const key = `${device} ${name}`;
    const total = totals.get(key) ?? { name, device, calls: 0, time: 0, gpuTime: 0, bytes: 0 };
    totals.set(key, total);
    if (span.onGpu) {
      total.gpuTime += span.own;
    } else {
      total.calls++;
      total.time += span.own;
      total.bytes += span.bytes;
    }
    if (spans.length < MAX_SPANS) spans.push(span);
    else dropped++;
  });
  const start = performance.now();
  const finish = (result: unknown): Profile<unknown> => {
    const time = performance.now() - start;
    const ops = [...totals.values()].sort((a, b) => b.time + b.gpuTime - a.time - a.gpuTime);
    return { result, time, ops, table: () => tableOf(ops, time), chromeTrace: () => traceOf(spans, start, dropped) };
  };
  let isPending = false;
  try {
    const result = fn();
    isPending = typeof (result as PromiseLike<unknown> | null)?.then === "function";
    if (!isPending) return finish(result) as never;
    return Promise.resolve(result)
      .then((value) => Promise.all([synchronize(), backend.current?.readTimers()]).then(() => finish(value)))
      .finally(stop) as never;
  } finally {
    if (!isPending) stop();
  }
}
