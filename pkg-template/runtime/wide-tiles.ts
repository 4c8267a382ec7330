// Turns on the products' tile for 256-bit vectors (`src/cpu/gemm/wide.rs`), where timing shows that it is faster.
import { table } from "../generated/table.js";
import { dtypeInfo } from "../tensor/dtypes.js";
import { contiguousLayout } from "../tensor/layout.js";
import { cpu } from "./dispatch.js";
import { mayWidenVectors, setting } from "./host.js";
import { wasm } from "./wasm.js";

/** Long enough for the engine to have optimised both tiles, which is when it widens. */
const PROBE_MS = 60;
/** Small enough to start no thread. */
const SIDE = 96;

function isWideFaster(): boolean {
  const layout = contiguousLayout(dtypeInfo("float32"), [SIDE, SIDE]);
  const matrix = cpu.create(layout, new Uint8Array(layout.bytes));
  const best = [Infinity, Infinity];
  for (let [round, end] = [0, performance.now() + PROBE_MS]; performance.now() < end; round++) {
    wasm.useWideTiles(round % 2);
    const start = performance.now();
    cpu.execute(table.matmul, [matrix, matrix, undefined], []).dispose();
    best[round % 2] = Math.min(best[round % 2], performance.now() - start);
  }
  matrix.dispose();
  return best[1] < 0.9 * best[0];
}

const asked = setting("MARGAY_SIMD");

/** Whether that tile is in use. Both tiles give the same bits. */
export const isWide = asked === "wide" || (asked === undefined && mayWidenVectors() && isWideFaster());
wasm.useWideTiles(Number(isWide));
