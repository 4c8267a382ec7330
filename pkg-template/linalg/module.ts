// The kernels of the second wasm module as primitives. `linalg/src/lib.rs` has the other side.

import { MargayError, OutOfMemoryError, ValueError } from "../errors.js";
import { table } from "../generated/table.js";
import { LinAlgError } from "../ops/deferred.js";
import { product } from "../ops/dims.js";
import { whyNoMemory } from "../runtime/address-space.js";
import { requireBackend } from "../runtime/backend.js";
import { compile } from "../runtime/compile.js";
import { cpu, execute } from "../runtime/dispatch.js";
import type { Inputs } from "../runtime/frame.js";
import { compilesOnlyAtStart } from "../runtime/host.js";
import { scripted } from "../runtime/primitive.js";
import { complexOf, fromPairs, isComplexTensor, pairsOf, realOf } from "../tensor/complex.js";
import { dtypeInfo } from "../tensor/dtypes.js";
import { checkedLayout } from "../tensor/input.js";
import type { Layout } from "../tensor/layout.js";
import { storageOf, type Tensor } from "../tensor/tensor.js";
import { readLinalg } from "./host.js";

type Exports = Record<string, (...values: number[]) => number> & { memory: WebAssembly.Memory };

/** Wasm memory never shrinks, so an instance that has grown past this is dropped. */
const KEPT_BYTES = 128 * 2 ** 20;

/** Or past this beyond what its largest call can have needed: the rest is the plans of ever new FFT lengths. */
const PLAN_BYTES = 16 * 2 ** 20;
/** No kernel allocates more at once than this many times its operands. */
const MOST_SCRATCH = 32;
const PAGE = 65536;

let compiled = compilesOnlyAtStart ? compile(readLinalg()) : undefined;
let instance: Exports | undefined;
/** The operands of the instance's largest call, in bytes. */
let largest = 0;

/** A result: the slot that it is read from, its dims after the batch's, and its dtype beside the first input's. */
type Result = readonly [slot: number, dims: readonly number[], kind: "same" | "real" | "complex" | "int32"];

/** One call of a kernel. The inputs fill the first slots. */
export interface Launch {
  readonly batch: readonly number[];
  readonly values: readonly (number | boolean)[];
  readonly results: readonly Result[];
  /** Set for a kernel that takes the whole batch as one entry, and that tells only float32 from float64. */
  readonly whole?: true;
  /** The error for a number other than 0 in the last result. */
  readonly refuse?: ((info: number, where: string) => MargayError) | undefined;
}

const inEntry = (at: number, { batch }: Launch): string => (batch.length > 0 ? ` (entry ${at} of the batch)` : "");

const degreeTooHigh = (): MargayError => new ValueError("the degree is past the limit of a million");

/** The errors of a kernel on the GPU. The one that has no `info` and can fail is that of the polynomials. */
const explaining =
  (launch: Launch) =>
  (info: number, at: number): MargayError =>
    launch.refuse?.(info, inEntry(at, launch)) ?? degreeTooHigh();

function failure(status: number, launch: Launch): MargayError {
  const where = inEntry(Math.floor(status / 4), launch);
  if (status % 4 === 3) return degreeTooHigh();
  return new LinAlgError(
    `the iteration ${status % 4 === 1 ? "cannot converge, as the matrix is not finite" : "did not converge"}${where}`,
  );
}

const noRoom = (bytes: number, cause: unknown, reason = ""): MargayError =>
  new OutOfMemoryError(`there is no room to work on ${bytes} bytes${reason}`, undefined, { cause });

function start(bytes: number): Exports {
  largest = 0;
  compiled ??= compile(readLinalg());
  try {
    return new WebAssembly.Instance(compiled).exports as Exports;
  } catch (cause) {
    throw cause instanceof RangeError ? noRoom(bytes, cause, `: ${whyNoMemory()}`) : cause;
  }
}

function reserve(exports: Exports, slot: number, bytes: number): number {
  const address = exports.reserve(slot, bytes) >>> 0;
  if (address === 0) throw new OutOfMemoryError(`cannot allocate ${bytes} bytes to work in`);
  return address;
}

function copyIn(exports: Exports, slot: number, input: Tensor): number {
  const { bytes, contiguous, info } = input._layout;
  const address = reserve(exports, slot, bytes);
  if (bytes === 0) return address;
  const dense = contiguous ? input : cpu.execute(table.cast, [input], [info.name]);
  const start = (dense._offset * info.bits) / 8;
  new Uint8Array(exports.memory.buffer).set(
    storageOf(dense)
      .view()
      .subarray(start, start + bytes),
    address,
  );
  if (dense !== input) dense.dispose();
  return address;
}

function run(
  name: string,
  launch: Launch,
  inputs: readonly Tensor[],
  isComplex: boolean,
  results: readonly Tensor[],
): void {
  if (results.every(({ numel }) => numel === 0)) return;
  const bytes = [...inputs, ...results].reduce((sum, { _layout }) => sum + _layout.bytes, 0);
  instance ??= start(bytes);
  largest = Math.max(largest, bytes);
  const exports = instance;
  try {
    const addresses = inputs.map((input, slot) => copyIn(exports, slot, input));
    for (const [at, [slot]] of launch.results.entries())
      addresses[slot] ??= reserve(exports, slot, results[at]._layout.bytes);
    const element = Number(inputs[0].dtype === "float64") + (isComplex && !launch.whole ? 2 : 0);
    const status = exports[name](element, launch.whole ? 1 : product(launch.batch), ...(launch.values as number[]));
    if (status !== 0) throw failure(status, launch);
    const { buffer } = exports.memory;
    for (const [at, [slot]] of launch.results.entries()) {
      const { bytes } = results[at]._layout;
      if (bytes > 0)
        storageOf(results[at])
          .view()
          .set(new Uint8Array(buffer, addresses[slot], bytes));
    }
    if (launch.refuse === undefined) return;
    const infos = new Int32Array(buffer, addresses[launch.results[results.length - 1][0]], product(launch.batch));
    const at = infos.findIndex(Boolean);
    if (at >= 0) throw launch.refuse(infos[at], inEntry(at, launch));
  } catch (cause) {
    if (!(cause instanceof WebAssembly.RuntimeError)) throw cause;
    instance = undefined;
    // Rust traps when an allocation fails, too. It was that, if the memory cannot grow by more than any kernel asks.
    try {
      exports.memory.grow(Math.ceil((MOST_SCRATCH * bytes) / PAGE) + 64);
    } catch {
      throw noRoom(bytes, cause);
    }
    throw new MargayError(`internal error (${cause.message}); this is a bug in margay`, undefined, { cause });
  } finally {
    if (exports.memory.buffer.byteLength > Math.min(KEPT_BYTES, PLAN_BYTES + MOST_SCRATCH * largest))
      instance = undefined;
  }
}

/**
 * Declares a kernel, and gives the function that runs it with nothing recorded. `describe` gets the inputs' shapes, all
 * with the same batch dims. The primitive itself takes complex tensors as real pairs, and a first attribute that says
 * which those are.
 */
export function kernel<A extends readonly unknown[]>(
  name: string,
  describe: (shapes: (readonly number[])[], ...attributes: A) => Launch,
): (inputs: readonly Tensor[], ...attributes: A) => Tensor[] {
  type Full = readonly [complex: readonly boolean[], ...A];
  const launchOf = (inputs: readonly Tensor[], [complex, ...attributes]: Full): Launch =>
    describe(
      inputs.map(({ shape }, at) => (complex[at] ? shape.slice(0, -1) : shape)),
      ...(attributes as unknown as A),
    );
  const isPaired = ([, , kind]: Result, [complex]: Full): boolean =>
    kind === "complex" || (kind === "same" && complex[0]);
  const plan = (inputs: Inputs, attributes: Full): Layout[] => {
    const { batch, results } = launchOf(inputs as Tensor[], attributes);
    return results.map((result) =>
      checkedLayout(dtypeInfo(result[2] === "int32" ? "int32" : (inputs[0] as Tensor).dtype), [
        ...batch,
        ...result[1],
        ...(isPaired(result, attributes) ? [2] : []),
      ]),
    );
  };
  const op = scripted<Full>(
    name.replace(/_(.)/, (_, letter) => letter.toUpperCase()),
    {
      plan,
      run: (inputs, results, attributes) =>
        run(name, launchOf(inputs as Tensor[], attributes), inputs as Tensor[], attributes[0][0], results),
      gpu(inputs, attributes) {
        const launch = launchOf(inputs as Tensor[], attributes);
        return requireBackend().runKernel({
          name,
          values: launch.values,
          inputs: inputs as Tensor[],
          isComplex: attributes[0][0],
          layouts: plan(inputs, attributes),
          refuses: launch.refuse !== undefined,
          explain: explaining(launch),
        });
      },
    },
  );
  return (inputs, ...attributes) => {
    const full: Full = [inputs.map(isComplexTensor), ...attributes];
    const [real, rest] = [inputs.map((input) => (isComplexTensor(input) ? pairsOf(input) : input)), [] as Tensor[]];
    const { results } = launchOf(real, full);
    return [execute(op, real, full, rest), ...rest].map((result, at) =>
      isPaired(results[at], full) ? fromPairs(result) : result,
    );
  };
}

/** Runs a kernel that exists in double precision alone, and rounds its results to the input's precision. */
export function inDouble(input: Tensor, compute: (wide: Tensor) => Tensor[]): Tensor[] {
  const like = (tensor: Tensor, part: "float32" | "float64"): Tensor =>
    execute(table.cast, [tensor], [isComplexTensor(tensor) ? complexOf(part) : part]);
  if (realOf(input.dtype) === "float64") return compute(input);
  return compute(like(input, "float64")).map((result) => like(result, "float32"));
}
