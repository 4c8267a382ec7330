// What the machine can do at best under this engine: multiply-adds in registers, and reading memory.
import { once } from "node:events";
import { setFlagsFromString } from "node:v8";
import { isMainThread, parentPort, Worker } from "node:worker_threads";

const BURST_MS = 15;
/** Independent sums: enough to hide an instruction's latency, and few enough to stay in registers. */
const CHAINS = 12;
const RUNS_APART = 2 ** 24 + 1024;

const unsigned = (value) => (value < 128 ? [value] : [(value & 127) | 128, ...unsigned(value >> 7)]);
const sized = (bytes) => [...unsigned(bytes.length), ...bytes];
const [get, set] = [0x20, 0x21].map((opcode) => (local) => [opcode, local]);
const vector = (opcode, ...immediates) => [0xfd, ...unsigned(opcode), ...immediates];
const load = (address, offset) => [...address, ...vector(0, 4, ...unsigned(offset))];
const [ADD, MUL, MADD, ZERO] = [vector(0xe4), vector(0xe6), vector(0x105), [0x41, 0]];
const each = (count, code) => Array.from({ length: count }, (_, at) => code(at)).flat();

/** A function of a count, which it lowers by 128 after each pass over `body`. Locals from 1 on are its sums, and a factor. */
function loopOver(sums, body, memory) {
  const start = each(sums + 1, (at) => [...load(ZERO, 16 * at), ...set(1 + at)]);
  const loop = [0x03, 0x40, ...body, ...get(0), 0x41, 0x80, 0x01, 0x6b, 0x22, 0, 0x0d, 0, 0x0b];
  const end = each(sums, (at) => [...ZERO, ...get(1 + at), ...vector(11, 4, ...unsigned(16 * at))]);
  const sections = [
    [1, [1, 0x60, 1, 0x7f, 0]],
    [2, [1, 1, 0x65, 1, 0x6d, 2, 0, 1]],
    [3, [1, 0]],
    [7, [1, 1, 0x66, 0, 0]],
    [10, [1, ...sized([1, sums + 1, 0x7b, ...start, ...loop, ...end, 0x0b])]],
  ];
  const bytes = [0, 97, 115, 109, 1, 0, 0, 0, ...sections.flatMap(([id, content]) => [id, ...sized(content)])];
  return new WebAssembly.Instance(new WebAssembly.Module(Uint8Array.from(bytes)), { e: { m: memory } }).exports.f;
}

/** The best milliseconds of a call, over a short burst. */
function best(call) {
  let least = Infinity;
  for (let calls = 0, start = performance.now(); calls < 3 || performance.now() - start < BURST_MS; calls++) {
    const before = performance.now();
    call();
    least = Math.min(least, performance.now() - before);
  }
  return least;
}

function serve() {
  const memory = new WebAssembly.Memory({ initial: 2048 });
  // Untouched pages would all be one page of zeros.
  new Uint8Array(memory.buffer).fill(0);
  const factor = get(CHAINS + 1);
  const fused = (at) => [...factor, ...factor, ...get(1 + at), ...MADD, ...set(1 + at)];
  // Half the chains multiply and half add, as a product's inner loop does without fusing.
  const plain = (at) => [...get(1 + at), ...factor, ...(at % 2 ? ADD : MUL), ...set(1 + at)];
  const isPlain = process.env.MARGAY_SIMD === "simd128";
  const compute = loopOver(
    CHAINS,
    // V8 11 would put two steps of one chain side by side, which runs slower.
    each(CHAINS, isPlain ? plain : fused),
    memory,
  );
  // One run through memory would not keep the prefetcher busy, so a quarter of the count goes to each of four. They go
  // upward, to 2²⁴, and have one sum each, as V8 11 would spill more.
  const place = [0x41, ...unsigned(2 ** 26), ...get(0), 0x6b, 0x41, 2, 0x76];
  const pair = (run) => [...load(place, run * RUNS_APART), ...load(place, run * RUNS_APART + 16), ...ADD];
  const read = loopOver(
    4,
    each(4, (run) => [...pair(run), ...get(1 + run), ...ADD, ...set(1 + run)]),
    memory,
  );
  const passes = 40_000;
  const flops = passes * CHAINS * (isPlain ? 4 : 8);
  parentPort.on("message", (wanted) => {
    const bytes = 128 * Math.ceil(Math.min(Math.max(wanted, 2 ** 16), 2 ** 26) / 128);
    parentPort.postMessage([flops / best(() => compute(128 * passes)), bytes / best(() => read(bytes))]);
  });
}

if (!isMainThread) serve();

/** Measures the limits of some threads that run at once. */
export class Limits {
  constructor(threads) {
    if (process.versions.v8.startsWith("11.")) setFlagsFromString("--experimental-wasm-relaxed-simd");
    this.workers = Array.from({ length: threads }, () => new Worker(new URL(import.meta.url)));
  }
  /** Operations and bytes a millisecond, the second for reading `bytes` again and again. */
  async measure(bytes) {
    for (const worker of this.workers) worker.postMessage(bytes / this.workers.length);
    const rates = await Promise.all(this.workers.map((worker) => once(worker, "message")));
    const total = (at) => rates.reduce((sum, [rate]) => sum + rate[at], 0);
    return { flopsPerMs: total(0), bytesPerMs: total(1) };
  }
  close() {
    return Promise.all(this.workers.map((worker) => worker.terminate()));
  }
}

/** The least that a kernel row has to move: its inputs and its result, once. */
export function trafficOf({ op, inputs }, resultLength) {
  const sizes = inputs.map(({ shape }) => shape.reduce((a, b) => a * b));
  // A lookup reads only the rows that it returns.
  if (op === "embedding") sizes[0] = resultLength;
  return 4 * sizes.reduce((a, b) => a + b, resultLength);
}

/** The milliseconds that a row would take at the tighter of the two limits. */
export const floorOf = ({ flops = 0 }, bytes, { flopsPerMs, bytesPerMs }) =>
  Math.max(flops / flopsPerMs, bytes / bytesPerMs);
