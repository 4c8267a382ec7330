// Pages and workers. The graph compiler and the classes of `margay/core` are a second wasm module (`xtask/src/split.rs`),
// which a bundler leaves out along with this file.
import packed from "../../generated/margay_optional.wasm";
import { forOurMemory } from "../address-space.js";
import { compile } from "../compile.js";
import { withChosenSimd } from "../simd.js";
import { unpack } from "../unpack.js";
import { wasm } from "../wasm.js";

let isLinked = false;

/** Makes those exports of the core work. Call it as a module loads, since some hosts allow no compiling later. */
export function linkOptionalCode(): void {
  if (isLinked) return;
  const main = wasm as unknown as WebAssembly.ModuleImports;
  new WebAssembly.Instance(compile(forOurMemory(withChosenSimd(unpack(packed)))), { main });
  isLinked = true;
}
