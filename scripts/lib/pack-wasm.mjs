// A wasm module as text that a script can carry, for `pkg-template/runtime/unpack.ts`.
import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { inRoot, runSetUp, step } from "./steps.mjs";

/** `quick` compresses less. */
export async function packedWasm(file, { quick }) {
  const packed = `target/${basename(file)}.packed`;
  const effort = quick ? "0" : "9";
  await step(
    `Packing ${basename(file)}`,
    { inputs: [file, "xtask/src/pack.rs"], outputs: [packed], variant: effort },
    () => runSetUp("cargo", ["run", "--quiet", "--locked", "--package=xtask", "--", "pack", file, packed, effort]),
  );
  return readFileSync(inRoot(packed), "base64");
}
