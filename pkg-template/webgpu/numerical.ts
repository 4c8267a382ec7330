// Runs the kernels of `linalg`, `fft` and `special` that have a form in WGSL: see `webgpu/src/numerical`.
import { canWaitForGpu } from "../device/support.js";
import type { MargayError } from "../errors.js";
import type { KernelCall } from "../runtime/backend.js";
import { cpu } from "../runtime/dispatch.js";
import { Primitive } from "../runtime/primitive.js";
import { scoped } from "../runtime/scope.js";
import { storageOf, type Tensor } from "../tensor/tensor.js";
import { enqueue } from "./enqueue.js";
import type { Origin } from "./faults.js";
import { GpuStorage } from "./storage.js";
import { contextOf, FLOAT64, gpuTensor } from "./tensors.js";
import { uploaded } from "./upload.js";

/** The op number of the first kernel, and their order, as Rust has them. */
const FIRST_OP = 2 ** 16;
const KERNELS = ["fft", "rfft", "irfft", "special", "cholesky", "lu", "lu_solve", "triangular_solve", "permutation"];

/**
 * One workgroup works on each matrix, so past 256 rows the CPU is faster, copies and all. Where the GPU cannot be waited
 * for, the limit is what one dispatch can do before the system's watchdog ends it.
 */
const mostRows = (): number => (canWaitForGpu() ? 256 : 1024);

function isTooLarge({ name, values }: KernelCall): boolean {
  const [rows, columns] = values as number[];
  if (name === "lu") return rows * columns * Math.min(rows, columns) > mostRows() ** 3;
  return /cholesky|solve/.test(name) && rows > mostRows();
}

/** A kernel logs a failure as its `info` and its entry of the batch. This closure must not hold the call's tensors. */
const originOf = (explain: KernelCall["explain"]): Origin => ({
  errorFor(index) {
    const { constructor: Class, message } = explain(Number(index & 0xffffffffn), Number(index >> 32n));
    return new (Class as typeof MargayError)(`in an earlier op on the GPU: ${message}`);
  },
});

/** The results of a call that has been queued, or `undefined` if WGSL cannot do it. */
export function runKernel(call: KernelCall): Tensor[] | undefined {
  const { name, inputs, layouts, isComplex, values, refuses, explain } = call;
  if (!KERNELS.includes(name) || inputs.some(({ _layout }) => _layout.info === FLOAT64) || isTooLarge(call))
    return undefined;
  return scoped(() => {
    const operands = inputs.map((input) => (storageOf(input) instanceof GpuStorage ? input : uploaded(cpu, input)));
    const context = contextOf(operands);
    const results = layouts.map((layout) => gpuTensor(context, layout));
    const op = new Primitive(FIRST_OP + KERNELS.indexOf(name), name, "compute");
    const attributes = Float64Array.from([isComplex, refuses, ...values], Number);
    return enqueue(context, op, operands, results, 0, originOf(explain), attributes) ? results : undefined;
  });
}
