// Generated kernels, at the same index in every thread's function table.
//
// Workers never see a message, so each module's bytes are listed in wasm memory. A worker that finds the list at a new
// version compiles what it lacks before it takes another task.
import { forOurMemory, memory } from "../runtime/address-space.js";
import { allocateRaw } from "../runtime/heap.js";
import { bytesUpTo, wasm } from "../runtime/wasm.js";
import { ENTRY_WORDS, KERNELS_ADDRESS, KERNELS_COUNT, KERNELS_VERSION, linkKernel } from "./board.js";
import { board } from "./pool.js";

const table = (wasm as unknown as { functionTable: WebAssembly.Table }).functionTable;
const first = table.length;
const freeSlots: number[] = [];
let entries: Int32Array = new Int32Array(0);

/** Changes the list, which has an odd version meanwhile. `edit` gets the version that follows. */
function change(edit: (version: number) => void): void {
  edit(Atomics.add(board, KERNELS_VERSION, 1) + 2);
  Atomics.add(board, KERNELS_VERSION, 1);
}

function growList(): void {
  const [old, slots] = [entries, entries.length / ENTRY_WORDS];
  const count = Math.max(16, 2 * slots);
  const address = allocateRaw(4 * ENTRY_WORDS * count);
  entries = new Int32Array(memory.buffer, address, ENTRY_WORDS * count).fill(0);
  entries.set(old);
  change(() => {
    board[KERNELS_ADDRESS] = address;
    board[KERNELS_COUNT] = count;
  });
  if (slots > 0) wasm.freeBlock(old.byteOffset, old.byteLength);
  for (let slot = count - 1; slot >= slots; slot--) freeSlots.push(slot);
}

/**
 * Compiles a module that exports a function `kernel`, and gives that function's index, which Rust can call as a pointer
 * on any thread. The module may import `env.memory` and `env.table`. This allocates, so blocks may move.
 */
export function installKernel(bytes: Uint8Array<ArrayBuffer>): number {
  if (freeSlots.length === 0) growList();
  const slot = freeSlots[freeSlots.length - 1];
  linkKernel(forOurMemory(bytes), memory, table, first + slot);
  const address = allocateRaw(bytes.length);
  bytesUpTo(address + bytes.length).set(bytes, address);
  freeSlots.pop();
  change((version) => entries.set([address, bytes.length, version], slot * ENTRY_WORDS));
  return first + slot;
}

/** Frees a kernel that will not be called again. */
export function removeKernel(index: number): void {
  const at = (index - first) * ENTRY_WORDS;
  const [address, length] = entries.subarray(at);
  change(() => entries.fill(0, at, at + ENTRY_WORDS));
  wasm.freeBlock(address, length);
  table.set(index, null);
  freeSlots.push(index - first);
}
