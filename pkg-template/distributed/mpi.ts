// The transport over Open MPI, called through the optional `koffi` package on tensors' bytes where they lie.
import { entropy } from "../generated/margay.js";
import { setting } from "../runtime/host.js";
import type { Tensor } from "../tensor/tensor.js";
import { libraryAdvice, requireAsLaunched } from "./launcher.js";
import {
  bytesOf,
  CALL_BYTES,
  DistributedError,
  ENDED,
  encodeCall,
  patience,
  type Team,
  type Transport,
} from "./transport.js";

type Argument = number | bigint | null | ArrayBufferView;

interface Library {
  func(name: string, result: string, parameters: string[]): (...values: (Argument | string)[]) => number;
  symbol(name: string): unknown;
}

/** What is used of `koffi`. */
export interface Koffi {
  load(path: string | null, options?: { global: boolean }): Library;
  address(pointer: unknown): bigint;
}

/** Each function's parameters: `p` for a pointer or a handle, and `i` for an int, which holds any tensor's bytes. */
const SIGNATURES = {
  Get_library_version: "pp",
  Initialized: "p",
  Init_thread: "ppip",
  Finalized: "p",
  Finalize: "",
  Comm_dup: "pp",
  Comm_set_errhandler: "pp",
  Comm_rank: "pp",
  Comm_size: "pp",
  Comm_split: "piip",
  Iallgather: "pippippp",
  Test: "ppp",
  Allreduce: "ppippp",
  Reduce_scatter_block: "ppippp",
  Allgather: "pippipp",
  Bcast: "pipip",
};

/** Open MPI's handles are the addresses of symbols, such as `ompi_mpi_float`. */
const HANDLES = {
  everyone: "comm_world",
  errorsReturn: "errors_return",
  sum: "op_sum",
  byte: "byte",
  float32: "float",
  float64: "double",
  int32: "int32_t",
  int64: "int64_t",
  uint64: "uint64_t",
};

const IN_PLACE = 1n;
/** The process has other threads, but only this one calls MPI. */
const THREAD_FUNNELED = 1;
/** The most bytes of an error's text, or of the library's description. */
const MAX_TEXT_BYTES = 256;
const RTLD_LAZY = 1;
const SPIN_MS = 2;
const NAP_MS = 0.05;

/** Open MPI 4 and 5 give their libraries the same name. */
const LIBRARY_FILE = process.platform === "darwin" ? "libmpi.40.dylib" : "libmpi.so.40";

/** The text that a function of MPI's writes. */
function textFrom(write: (text: Uint8Array, length: Int32Array) => void): string {
  const [text, length] = [new Uint8Array(MAX_TEXT_BYTES), new Int32Array(1)];
  write(text, length);
  return new TextDecoder().decode(text.subarray(0, length[0]));
}

function loadLibrary(koffi: Koffi, path: string): Library {
  // UCX and Open MPI would each patch the C library's `brk`. V8 may put its code just above the heap, and when the heap
  // reaches it, a patched `brk` lets `malloc` hand out memory that is not mapped.
  process.env.UCX_MEM_EVENTS ??= "no";
  process.env.OMPI_MCA_memory ??= "^patcher";
  try {
    // Open MPI's plug-ins look for its symbols among the global ones.
    const library = koffi.load(path, { global: true });
    library.symbol("ompi_mpi_comm_world");
    // koffi unloads its libraries as Node ends, but Open MPI 5 has left code to run at exit. This handle is never closed.
    koffi.load(null).func("dlopen", "void *", ["str", "int"])(path, RTLD_LAZY);
    return library;
  } catch (cause) {
    const message = `cannot load Open MPI from ${path}; install it, or ${libraryAdvice(LIBRARY_FILE)}`;
    throw new DistributedError(message, undefined, { cause });
  }
}

function mapValues<Key extends string, T>(
  object: Record<Key, string>,
  make: (key: string, value: string) => T,
): Record<Key, T> {
  const entries = Object.entries<string>(object).map(([key, value]) => [key, make(key, value)]);
  return Object.fromEntries(entries) as Record<Key, T>;
}

export class MpiTransport implements Transport {
  readonly name = "mpi";
  readonly rank: number;
  readonly size: number;
  readonly seed: bigint;
  private readonly mpi: Record<keyof typeof SIGNATURES, (...values: Argument[]) => void>;
  private readonly handles: Record<keyof typeof HANDLES, bigint>;
  /** A copy of `MPI_COMM_WORLD`, so that no call can be matched with one of another library's. */
  private readonly world: bigint;
  /** Whether MPI was started here, and so is ended here. */
  private readonly ownsMpi: boolean;
  private readonly communicators = new Map<string, bigint>();
  private readonly timeoutMs = patience();
  // MPI holds on to some of these between calls, and a shared buffer never moves.
  private readonly flag = new Int32Array(new SharedArrayBuffer(4));
  private readonly made = new BigUint64Array(new SharedArrayBuffer(8));
  private readonly calls: Uint8Array;
  private hasFailed = false;

  constructor(koffi: Koffi) {
    const path = setting("MARGAY_MPI_LIBRARY") ?? LIBRARY_FILE;
    const library = loadLibrary(koffi, path);
    this.handles = mapValues(HANDLES, (_, symbol) => koffi.address(library.symbol(`ompi_mpi_${symbol}`)));
    const explain = library.func("MPI_Error_string", "int", ["int", "void *", "void *"]);
    this.mpi = mapValues(SIGNATURES, (name, kinds) => {
      const parameters = [...kinds].map((kind) => (kind === "p" ? "void *" : "int"));
      const native = library.func(`MPI_${name}`, "int", parameters);
      return (...values: Argument[]): void => {
        const code = native(...values);
        if (code === 0) return;
        // After an error MPI's state is undefined, so it is not finalised.
        this.hasFailed = true;
        throw new DistributedError(`MPI_${name} failed: ${textFrom((...into) => explain(code, ...into))}`);
      };
    });
    const { mpi, flag, made, handles } = this;
    const ask = (question: (...values: Argument[]) => void, ...values: Argument[]): number => {
      question(...values, flag);
      return flag[0];
    };
    if (ask(mpi.Finalized) !== 0) throw new DistributedError("MPI has been finalised, and cannot start again");
    this.ownsMpi = ask(mpi.Initialized) === 0;
    if (this.ownsMpi && ask(mpi.Init_thread, null, null, THREAD_FUNNELED) < THREAD_FUNNELED)
      throw new DistributedError("this build of Open MPI cannot run in a process that has threads");
    mpi.Comm_dup(handles.everyone, made);
    this.world = made[0];
    // MPI's own handler aborts the process. Communicators that are split off inherit this one.
    mpi.Comm_set_errhandler(this.world, handles.errorsReturn);
    this.rank = ask(mpi.Comm_rank, this.world);
    this.size = ask(mpi.Comm_size, this.world);
    const [version] = textFrom(mpi.Get_library_version).split(",");
    requireAsLaunched(this.rank, this.size, `${path} (${version})`, libraryAdvice(LIBRARY_FILE));
    made[0] = entropy();
    mpi.Bcast(made, made.byteLength, handles.byte, 0, this.world);
    this.seed = made[0];
    this.calls = new Uint8Array(new SharedArrayBuffer(this.size * CALL_BYTES));
    this.communicators.set("", this.world);
    // Ahead of any listener in which whoever else started MPI ends it.
    process[this.ownsMpi ? "on" : "prependListener"]("exit", (code) => this.leave(code));
  }

  /** `mpirun` stops the whole job when a process ends with an error, or without `MPI_Finalize`. */
  private leave(code: number): void {
    if (this.hasFailed) process.exitCode = code || 1;
    if (this.hasFailed || code !== 0) return;
    this.mpi.Finalized(this.flag);
    if (this.flag[0] !== 0) return;
    // No time limit: another rank may have long work of its own left, such as an evaluation.
    this.meet(encodeCall(ENDED), Infinity);
    if (this.ownsMpi) this.mpi.Finalize();
  }

  abandon(): void {
    this.hasFailed = true;
  }

  /** It does not block in MPI, so that it can give up. */
  meet(call: Uint8Array, timeoutMs = this.timeoutMs): Uint8Array[] {
    const { mpi, handles, calls, flag, made: request } = this;
    calls.set(call, this.rank * CALL_BYTES);
    mpi.Iallgather(IN_PLACE, 0, handles.byte, calls, CALL_BYTES, handles.byte, this.world, request);
    const start = performance.now();
    for (mpi.Test(request, flag, null); flag[0] === 0; mpi.Test(request, flag, null)) {
      const waited = performance.now() - start;
      if (waited > timeoutMs) throw new DistributedError(`a rank did not join in within ${timeoutMs / 1000} s`);
      if (waited > SPIN_MS) Atomics.wait(flag, 0, 0, Math.min(NAP_MS + waited / 100, 20));
    }
    return Array.from({ length: this.size }, (_, rank) => calls.subarray(rank * CALL_BYTES, (rank + 1) * CALL_BYTES));
  }

  private communicator({ division, members, index }: Team): bigint {
    if (!this.communicators.has(division)) {
      this.mpi.Comm_split(this.world, members[0], index, this.made);
      this.communicators.set(division, this.made[0]);
    }
    return this.communicators.get(division) as bigint;
  }

  private typeOf({ dtype }: Tensor): bigint {
    return this.handles[dtype as "float32"];
  }

  allReduce(team: Team, data: Tensor): void {
    const { sum } = this.handles;
    this.mpi.Allreduce(IN_PLACE, bytesOf(data), data.numel, this.typeOf(data), sum, this.communicator(team));
  }

  reduceScatter(team: Team, whole: Tensor, part: Tensor): void {
    const [{ sum }, communicator] = [this.handles, this.communicator(team)];
    this.mpi.Reduce_scatter_block(bytesOf(whole), bytesOf(part), part.numel, this.typeOf(part), sum, communicator);
  }

  allGather(team: Team, part: Tensor, whole: Tensor): void {
    const [{ byte }, { bytes }] = [this.handles, part._layout];
    this.mpi.Allgather(bytesOf(part), bytes, byte, bytesOf(whole), bytes, byte, this.communicator(team));
  }

  broadcast(team: Team, data: Tensor, root: number): void {
    this.mpi.Bcast(bytesOf(data), data._layout.bytes, this.handles.byte, root, this.communicator(team));
  }
}
