// The words that the threads share, as `Board` in `src/cpu/parallel/team.rs` lays them out.

export const LIMIT = 0;
export const JOINED = 1;
/** Odd while the list of generated kernels is being changed. */
export const KERNELS_VERSION = 2;
export const KERNELS_ADDRESS = 3;
export const KERNELS_COUNT = 4;
export const WAITING = 5;
export const FAILED = 6;
export const UNFINISHED = 16;
export const BOARD_WORDS = 17;

/** A generated kernel's entry: where its module's bytes are, their length, and the version that added it. */
export const ENTRY_WORDS = 3;

/** What a worker is given to start with. */
export interface Invitation {
  module: WebAssembly.Module;
  memory: WebAssembly.Memory;
  /** The address of the board. */
  board: number;
  thread: number;
  stackTop: number;
}

/** A started worker, as the pool holds it. */
export interface WorkerHandle {
  terminate(): unknown;
}

/** Compiles a generated module, and puts its function in a thread's table. */
export function linkKernel(
  bytes: Uint8Array<ArrayBuffer>,
  memory: WebAssembly.Memory,
  table: WebAssembly.Table,
  index: number,
): void {
  const { exports } = new WebAssembly.Instance(new WebAssembly.Module(bytes), { env: { memory, table } });
  if (index >= table.length) table.grow(index + 1 - table.length);
  table.set(index, exports.kernel);
}
