// The wasm memory, as large and as shareable as the host allows.

export const PAGE = 65536;
/** The linker's `--initial-memory` in `scripts/lib/build-wasm.mjs`, and a page that wasm-bindgen adds. */
const INITIAL_PAGES = 65;
/** The size of a memory that is not shared. */
export const FIXED_PAGES = 2 ** 30 / PAGE;

/**
 * Shared, because views of a shared memory stay valid when it grows. Phones may refuse to reserve 4 GiB, so smaller
 * maxima are tried in turn.
 */
function createShared(maximum: number): WebAssembly.Memory | undefined {
  try {
    return new WebAssembly.Memory({ initial: INITIAL_PAGES, maximum, shared: true });
  } catch {
    return maximum > 1024 ? createShared(maximum / 2) : undefined;
  }
}

const shared = createShared(2 ** 32 / PAGE);
export const isShared = shared !== undefined;
export const memory = shared ?? new WebAssembly.Memory({ initial: INITIAL_PAGES, maximum: FIXED_PAGES });

/** Patches a module's bytes, in place, so that it imports the kind of memory that there is. */
export function forOurMemory(bytes: Uint8Array<ArrayBuffer>): Uint8Array<ArrayBuffer> {
  if (isShared) return bytes;
  // The import's name and kind, then the flags of its limits, of which the second bit means shared.
  const entry = new TextEncoder().encode("\x06memory\x02\x03");
  bytes[bytes.findIndex((_, at) => entry.every((byte, step) => bytes[at + step] === byte)) + entry.length - 1] = 1;
  return bytes;
}
