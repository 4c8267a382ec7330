// A worker's side of the pool: a second instance of the core over the same memory, which only runs tasks.
import {
  BOARD_WORDS,
  ENTRY_WORDS,
  type Invitation,
  JOINED,
  KERNELS_ADDRESS,
  KERNELS_COUNT,
  KERNELS_VERSION,
  linkKernel,
} from "./board.js";

interface Core {
  __stack_pointer: WebAssembly.Global;
  functionTable: WebAssembly.Table;
  serveJobs(thread: number, kernels: number): void;
  abandonTask(): void;
}

/** Only the panic hook calls JavaScript from a task, so every imported function just ends the task. */
function instantiate({ module, memory }: Invitation): Core {
  const refuse = () => {
    throw new Error("a task called JavaScript");
  };
  const imports: WebAssembly.Imports = {};
  for (const { module: from, name, kind } of WebAssembly.Module.imports(module)) {
    imports[from] ??= {};
    imports[from][name] = kind === "memory" ? memory : refuse;
  }
  return new WebAssembly.Instance(module, imports).exports as unknown as Core;
}

/** Makes a function that brings the table up to date with `kernels.ts`'s list, and gives the list's version. */
function kernelFollower({ memory }: Invitation, board: Int32Array, table: WebAssembly.Table): () => number {
  const first = table.length;
  const linked: number[] = [];
  const copy = (address: number, bytes: number) => new Uint8Array(memory.buffer, address >>> 0, bytes).slice();

  // The list may change under the reader, so nothing read is used before the version is seen to have stood still.
  function follow(version: number): boolean {
    const isCurrent = () => Atomics.load(board, KERNELS_VERSION) === version;
    const [address, count] = [Atomics.load(board, KERNELS_ADDRESS), Atomics.load(board, KERNELS_COUNT)];
    if (!isCurrent()) return false;
    memory.grow(0);
    const entries = new Int32Array(copy(address, 4 * ENTRY_WORDS * count).buffer);
    if (!isCurrent()) return false;
    for (let slot = 0; slot < count; slot++) {
      const added = entries[slot * ENTRY_WORDS + 2];
      if (added === (linked[slot] ?? 0)) continue;
      const bytes = copy(entries[slot * ENTRY_WORDS], entries[slot * ENTRY_WORDS + 1]);
      if (!isCurrent()) return false;
      if (added === 0) table.set(first + slot, null);
      else linkKernel(bytes, memory, table, first + slot);
      linked[slot] = added;
    }
    return true;
  }

  return () => {
    for (;;) {
      const version = Atomics.load(board, KERNELS_VERSION);
      if (version % 2 !== 0) Atomics.wait(board, KERNELS_VERSION, version, 1);
      else if (follow(version)) return version;
    }
  };
}

/** Runs tasks until the worker is terminated. */
export function serve(invitation: Invitation, onReady?: () => void): never {
  const core = instantiate(invitation);
  const board = new Int32Array(invitation.memory.buffer, invitation.board, BOARD_WORDS);
  const followKernels = kernelFollower(invitation, board, core.functionTable);
  Atomics.add(board, JOINED, 1);
  onReady?.();
  for (;;) {
    const version = followKernels();
    core.__stack_pointer.value = invitation.stackTop;
    try {
      core.serveJobs(invitation.thread, version);
    } catch {
      core.abandonTask();
    }
  }
}
