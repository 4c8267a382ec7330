// Turns on the kernels for 256-bit vectors (`src/cpu/gemm/wide.rs`), where a trial shows that they are right and faster.
import { table } from "../generated/table.js";
import { type DType, dtypeInfo } from "../tensor/dtypes.js";
import { contiguousLayout } from "../tensor/layout.js";
import { storageOf, type Tensor } from "../tensor/tensor.js";
import { onMoreWork, workerCount } from "../threads/pool.js";
import { scheduleChore } from "./between-ops.js";
import { cpu } from "./dispatch.js";
import { canWidenVectors, setting, whileWidening, widensVectors } from "./host.js";
import { scoped } from "./scope.js";
import { isRelaxed } from "./simd.js";
import { wasm } from "./wasm.js";

/** Long enough for an engine that widens all code to have optimised both tiles, which is when it does so. */
const PROBE_MS = 60;
/** The work after which a trial, of about 40 ms, is likely to repay itself. */
const WORTH_TRYING_MS = 60;
/** One dtype for each kernel of quantised products. */
const FORMATS = ["q4_0", "q4_1", "q2_k", "q6_k"] as const;

let isOn = false;

/** Whether those kernels are in use. They give the same bits as the others. */
export const isWide = (): boolean => isOn;

/** Varied elements that are all finite. */
function sample(dtype: DType, ...shape: number[]): Tensor {
  const layout = contiguousLayout(dtypeInfo(dtype), shape);
  const bytes = new Uint8Array(layout.bytes).map((_, at) => (at & 1 ? 0x3c | ((at * 11) & 0x83) ^ (at % 3) : at % 251));
  return cpu.create(layout, bytes);
}

const multiply = (a: Tensor, b: Tensor): Tensor => cpu.execute(table.matmul, [a, b, undefined], []);
/** Too small to be shared among threads. */
const factors = (): [Tensor, Tensor] => [sample("float32", 12, 192), sample("float32", 192, 48)];

/** Runs each kernel that has a wide form, and gives the bytes of their results. */
function answers(wide: boolean): string {
  wasm.useWideTiles(Number(wide));
  const [x, columns] = [sample("float32", 1, 16, 8), sample("float32", 256, 4)];
  const results = [
    multiply(...factors()),
    cpu.execute(table.attention, [x, x, x, undefined, undefined, undefined], [1, undefined, 0], []),
    ...FORMATS.map((dtype) => multiply(sample(dtype, 16, 256), columns)),
  ];
  return results.map((result) => storageOf(result).view().join()).join();
}

/** The least time that a product took with the usual tile and with the wide one, of those that `tiles` lists. */
function race(tiles: number[], ms: number): number[] {
  const [[a, b], best] = [factors(), [Infinity, Infinity]];
  for (const end = performance.now() + ms; performance.now() < end; ) {
    for (const tile of tiles) {
      wasm.useWideTiles(tile);
      const start = performance.now();
      multiply(a, b).dispose();
      best[tile] = Math.min(best[tile], performance.now() - start);
    }
  }
  return best;
}

function areBetter(ms: number): boolean {
  const [usual, wide] = race([0, 1], ms);
  return wide < 0.9 * usual && answers(true) === answers(false);
}

function decide(trial: () => boolean): void {
  try {
    isOn = scoped(trial);
  } catch {
    // With no memory or stack to spare, the usual kernels serve.
  }
  wasm.useWideTiles(Number(isOn));
}

let isWarm = false;

/** The first call has the engine optimise the usual tile. A later one widens the other kernels, once the host can. */
function tryWidening(): boolean {
  if (!isWarm) race([0], 4);
  const areWide = isWarm && whileWidening(workerCount(), wasm.heatWideKernels);
  isWarm = true;
  if (areWide) onMoreWork(undefined);
  return areWide && areBetter(1);
}

const asked = setting("MARGAY_SIMD");
if (asked === "wide") {
  decide(() => true);
} else if (asked === undefined && isRelaxed && widensVectors()) {
  decide(() => areBetter(PROBE_MS));
} else if (asked === undefined && isRelaxed && canWidenVectors()) {
  onMoreWork((ms) => ms >= WORTH_TRYING_MS && scheduleChore(() => decide(tryWidening)));
}
