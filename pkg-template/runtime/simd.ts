// Chooses between plain and relaxed SIMD. The module is shipped plain, with a list from `xtask/src/relaxed.rs` of the
// places where a relaxed instruction can stand instead.
import { showValue, ValueError } from "../errors.js";
import { enableRelaxedSimd, setting } from "./host.js";
import { answersRightly, probeModule } from "./simd-probe.js";

const NOP = 0x01;
const ENTRY_BYTES = 6;

function choose(): [relaxed: boolean, reason: string] {
  const asked = setting("MARGAY_SIMD");
  if (asked === "simd128") return [false, "MARGAY_SIMD asks for it"];
  if (asked !== undefined && asked !== "relaxed" && asked !== "wide") {
    throw new ValueError(`MARGAY_SIMD must be "simd128", "relaxed" or "wide", not ${showValue(asked)}`);
  }
  const probe = probeModule();
  const isThere = WebAssembly.validate(probe) || (enableRelaxedSimd() && WebAssembly.validate(probe));
  if (isThere && answersRightly(probe)) return [true, "the engine has relaxed SIMD"];
  const reason = isThere
    ? "the engine's relaxed SIMD gives wrong answers on this processor"
    : "the engine has no relaxed SIMD";
  if (asked !== undefined) throw new ValueError(`MARGAY_SIMD asks for relaxed SIMD, but ${reason}`);
  return [false, reason];
}

/** Whether kernels use fused multiply-add and integer dot products, and why. */
export const [isRelaxed, simdReason] = choose();

/** Patches the module's bytes, in place, to the chosen instructions. */
export function withChosenSimd(bytes: Uint8Array<ArrayBuffer>): Uint8Array<ArrayBuffer> {
  if (!isRelaxed) return bytes;
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const end = bytes.length - 4;
  for (let entry = end - ENTRY_BYTES * view.getUint32(end, true), place = 0; entry < end; entry += ENTRY_BYTES) {
    place += view.getUint32(entry, true);
    bytes[place] = 0xfd;
    bytes[place + 1] = bytes[entry + 5];
    bytes[place + 2] = 0x02;
    bytes.fill(NOP, place + 3, place + bytes[entry + 4]);
  }
  return bytes;
}
