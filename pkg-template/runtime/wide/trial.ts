// Runs the kernels for 256-bit vectors against the usual ones. It leaves their switch in either state.
import { table } from "../../generated/table.js";
import { type DType, dtypeInfo } from "../../tensor/dtypes.js";
import { contiguousLayout } from "../../tensor/layout.js";
import { storageOf, type Tensor } from "../../tensor/tensor.js";
import { cpu } from "../dispatch.js";
import { wasm } from "../wasm.js";

/** One dtype for each kernel of quantised products. */
const FORMATS = ["q4_0", "q6_k"] as const;

/** Varied elements that are all finite. */
function sample(dtype: DType, ...shape: number[]): Tensor {
  const layout = contiguousLayout(dtypeInfo(dtype), shape);
  const bytes = new Uint8Array(layout.bytes).map((_, at) =>
    at & 1 ? 0x3c | (((at * 11) & 0x83) ^ (at % 3)) : at % 251,
  );
  return cpu.create(layout, bytes);
}

const multiply = (a: Tensor, b: Tensor): Tensor => cpu.execute(table.matmul, [a, b, undefined], []);
/** Their product takes about 5 µs, which is too little to be shared among threads. */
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
export function race(tiles: number[], rounds: number): number[] {
  const [[a, b], best] = [factors(), [Infinity, Infinity]];
  for (let round = 0; round < rounds; round++) {
    for (const tile of tiles) {
      wasm.useWideTiles(tile);
      const start = performance.now();
      multiply(a, b).dispose();
      best[tile] = Math.min(best[tile], performance.now() - start);
    }
  }
  return best;
}

/** Whether the wide kernels win a race of some length, and give the same bits. */
export function areBetter(rounds: number): boolean {
  const [usual, wide] = race([0, 1], rounds);
  return wide < 0.9 * usual && answers(true) === answers(false);
}
