// The wasm memory, as large and as shareable as the host allows.
import { OutOfMemoryError } from "../errors.js";
import { requireWasm } from "./compile.js";
import { spareAddressSpace } from "./host.js";

export const PAGE = 65536;
/** The linker's `--initial-memory` in `scripts/lib/build-wasm.mjs`, and a page that wasm-bindgen adds. */
const INITIAL_PAGES = 65;
/** The size of a memory that is not shared. */
export const FIXED_PAGES = 2 ** 30 / PAGE;

/** The smallest memory that is worth reserving. */
const LEAST_PAGES = 1024;
/** The address space that the engine's compiler threads may still take. It aborts the process if it runs short. */
const ENGINE_BYTES = 320 * 2 ** 20;

/** Why a wasm memory was refused, and what to do about it. */
export function whyNoMemory(spare = spareAddressSpace()): string {
  if (spare === Infinity) return "the host refuses to reserve a WebAssembly memory";
  return (
    `ulimit -v leaves ${Math.round(spare / 2 ** 20)} MB of address space, too little for a WebAssembly memory. ` +
    "Raise the limit. Node reserves up to 10 GB for each memory, unless it is run with --disable-wasm-trap-handler"
  );
}

function attempt(limits: { maximum: number; shared?: true }): WebAssembly.Memory | undefined {
  try {
    return new WebAssembly.Memory({ initial: INITIAL_PAGES, ...limits });
  } catch {
    return undefined;
  }
}

/**
 * Shared, because views of a shared memory stay valid when it grows. Phones may refuse to reserve 4 GiB, so smaller
 * maxima are tried in turn. Where address space is limited, half of it is left to the rest of the process.
 */
function createMemory(): [memory: WebAssembly.Memory, isShared: boolean] {
  requireWasm();
  const spare = spareAddressSpace();
  const most = Math.floor(Math.min(2 ** 32, (spare - ENGINE_BYTES) / 2) / PAGE);
  let shared: WebAssembly.Memory | undefined;
  for (let maximum = most; shared === undefined && maximum >= LEAST_PAGES; maximum >>= 1) {
    shared = attempt({ maximum, shared: true });
  }
  const made = shared ?? (most >= FIXED_PAGES ? attempt({ maximum: FIXED_PAGES }) : undefined);
  if (made === undefined || spareAddressSpace() < ENGINE_BYTES) {
    throw new OutOfMemoryError(`margay cannot start: ${whyNoMemory(spare)}`);
  }
  return [made, shared !== undefined];
}

export const [memory, isShared] = createMemory();

/** Patches a module's bytes, in place, so that it imports the kind of memory that there is. */
export function forOurMemory(bytes: Uint8Array<ArrayBuffer>): Uint8Array<ArrayBuffer> {
  if (isShared) return bytes;
  // The import's name and kind, then the flags of its limits, of which the second bit means shared.
  const entry = new TextEncoder().encode("\x06memory\x02\x03");
  bytes[bytes.findIndex((_, at) => entry.every((byte, step) => bytes[at + step] === byte)) + entry.length - 1] = 1;
  return bytes;
}
