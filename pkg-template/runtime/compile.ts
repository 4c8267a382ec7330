// Compiles wasm, or says what this host lacks for that.
import { MargayError } from "../errors.js";

export function requireWasm(): void {
  if (typeof WebAssembly === "object") return;
  throw new MargayError(
    "margay needs WebAssembly, which this host lacks or has turned off, as Node's --jitless and a browser's lockdown mode do",
  );
}

/** A module whose one function is `unreachable`, `atomic.fence`, `v128.not`, `drop`. */
const NEEDS = [
  0, 97, 115, 109, 1, 0, 0, 0, 1, 4, 1, 96, 0, 0, 3, 2, 1, 0, 10, 11, 1, 9, 0, 0, 254, 3, 0, 253, 77, 26, 11,
];

const REFUSED =
  "margay compiles WebAssembly as it loads, and this host does not allow that. A content security policy needs " +
  "'wasm-unsafe-eval' in script-src. A Cloudflare Worker needs a compatibility date of 2025-06-01 or later, and must " +
  "import margay as it starts";

export function compile(bytes: Uint8Array<ArrayBuffer>): WebAssembly.Module {
  try {
    return new WebAssembly.Module(bytes);
  } catch (cause) {
    // A host that forbids compiling still validates.
    const problem = WebAssembly.validate(bytes)
      ? REFUSED
      : WebAssembly.validate(Uint8Array.from(NEEDS))
        ? "margay's WebAssembly is damaged, or too new for this engine"
        : "margay needs WebAssembly with SIMD and atomics, which this engine or its processor lacks";
    throw new MargayError(`${problem} (${(cause as Error).message})`, undefined, { cause });
  }
}
