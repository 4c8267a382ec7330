// Runs a user's JavaScript kernel. It gets copies, so it may keep its arrays or call other ops, and spoils no tensor.

import { ValueError } from "../errors.js";
import { table } from "../generated/table.js";
import { cpu } from "../runtime/dispatch.js";
import { scoped, unscoped } from "../runtime/scope.js";
import { synchronous } from "../runtime/synchronous.js";
import { type DType, dtypeInfo, type NumberArray } from "../tensor/dtypes.js";
import { contiguousLayout, type Layout } from "../tensor/layout.js";
import { copyElements, readableDType } from "../tensor/output.js";
import type { Tensor } from "../tensor/tensor.js";

/** What a kernel is told beside its arrays. */
export interface KernelCall<Options> {
  /** The shape of each input. */
  readonly shapes: readonly (readonly number[])[];
  /** The shape of the result. */
  readonly shape: readonly number[];
  /** The dtype of the result. */
  readonly dtype: DType;
  readonly options: Options;
}

/**
 * Fills `output`, which starts as zeros. All the arrays are row-major. Narrow floats come as a `Float32Array`, packed
 * integers as an `Int32Array`, and the elements of `int64` and `uint64` are BigInts, although they are typed as numbers.
 */
export type Kernel<Options> = (inputs: NumberArray[], output: NumberArray, call: KernelCall<Options>) => unknown;

const KERNEL_RULE = "a kernel must write into its second argument before it returns";

function arrayOf(input: Tensor): NumberArray {
  const dtype = readableDType(input);
  const isReady = dtype === input.dtype && input._layout.contiguous;
  if (isReady) return copyElements(input) as NumberArray;
  const dense = cpu.execute(table.cast, [input], [dtype]);
  const array = copyElements(dense);
  dense.dispose();
  return array as NumberArray;
}

/** @internal The result as a new tensor on the CPU, or `undefined` if the kernel returns `false`. */
export function runKernel<Options>(
  kernel: Kernel<Options>,
  inputs: readonly (Tensor | undefined)[],
  layout: Layout,
  options: Options,
): Tensor | undefined {
  const { shape, info } = layout;
  const readable = contiguousLayout(dtypeInfo(readableDType({ _layout: layout } as Tensor)), shape);
  const arrays = inputs.map((input) => input && arrayOf(input)) as NumberArray[];
  const output = new readable.info.Array(readable.bytes / readable.info.Array.BYTES_PER_ELEMENT);
  const call = { shapes: inputs.map((input) => input?.shape ?? []), shape, dtype: info.name, options };
  const returned = unscoped(() => synchronous(kernel(arrays, output as NumberArray, call), undefined, KERNEL_RULE));
  if (returned === false) return undefined;
  if (ArrayBuffer.isView(returned) && returned !== output) throw new ValueError(KERNEL_RULE);
  return scoped(() => {
    // Any byte but 0 counts as true, and a bool tensor may hold only 0 and 1.
    const staging = info.kind === "bool" ? contiguousLayout(dtypeInfo("uint8"), shape) : readable;
    const result = cpu.create(staging, new Uint8Array(output.buffer));
    return staging.info === info ? result : cpu.execute(table.cast, [result], [info.name]);
  });
}
