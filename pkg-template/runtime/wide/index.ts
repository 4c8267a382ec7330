// The switch for the kernels that are shaped for 256-bit vectors (`src/cpu/gemm/wide.rs`).
import { setting } from "../host.js";
import { isRelaxed } from "../simd.js";
import { wasm } from "../wasm.js";
import { chooseKernels } from "./host.js";

let isOn = false;

/** Whether they are in use. They give the same bits as the others. */
export const isWide = (): boolean => isOn;

function use(wide: boolean): void {
  isOn = wide;
  wasm.useWideTiles(Number(wide));
}

const asked = setting("MARGAY_SIMD");
if (asked === "wide") use(true);
else if (asked === undefined && isRelaxed) chooseKernels(use);
