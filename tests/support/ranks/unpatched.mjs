// Starting MPI must not rewrite the C library's functions that grow the heap and unmap memory.
import assert from "node:assert/strict";
import koffi from "koffi";

const libc = koffi.load(null);
const code = () => ["brk", "sbrk", "munmap"].map((name) => [...koffi.decode(libc.symbol(name), "uint8_t", 16)]);
const before = code();
const { world } = await import("margay/distributed");
const { rank, size } = world();
assert.deepEqual(code(), before);
console.log(`mpi ${rank}/${size} passed`);
