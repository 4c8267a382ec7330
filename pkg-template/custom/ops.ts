// `defineOp` and `customOp`. A user's op is a scripted primitive, so all that sees primitives sees it.

import { requireFunction } from "../api/arguments.js";
import { isPlainObject } from "../api/tree.js";
import { named, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { stack } from "../ops/join.js";
import { requireBackend } from "../runtime/backend.js";
import { cpu, execute } from "../runtime/dispatch.js";
import { planLayouts } from "../runtime/frame.js";
import { checkOptions } from "../runtime/options.js";
import { type Primitive, scripted } from "../runtime/primitive.js";
import { synchronous } from "../runtime/synchronous.js";
import { type DType, dtypeInfo } from "../tensor/dtypes.js";
import { checkedLayout } from "../tensor/input.js";
import { storageOf, Tensor } from "../tensor/tensor.js";
import { type BatchedCall, leading, run } from "../transforms/call.js";
import { type Kernel, type KernelCall, runKernel } from "./kernel.js";
import { callWithVjp } from "./vjp.js";

type Options = Readonly<Record<string, unknown>>;

export interface OpDefinition<Settings = Options> {
  /** The kernel, which runs on the CPU. */
  forward: Kernel<Settings>;
  /**
   * The kernel for tensors on the GPU; without it those are read back for `forward`. The shader's `@group(0)` has the
   * row-major inputs as read-only storage buffers, and then the result, which starts as zeros.
   */
  wgsl?(call: KernelCall<Settings>): { code: string; workgroups: number | readonly number[] };
  /** Each input's gradient, or `null`, written with ops. Without it, differentiating the op is an error. */
  backward?(
    grad: Tensor,
    inputs: Tensor[],
    output: Tensor,
    options: Settings,
  ): Tensor | readonly (Tensor | null | undefined)[];
  /** The result's shape from the inputs'; the first input's. It may throw to refuse a call. */
  shape?(shapes: (readonly number[])[], options: Settings): readonly number[];
  /** The result's dtype from the inputs'; the first input's. */
  dtype?(dtypes: DType[], options: Settings): DType;
  /** Whether the op takes one more leading dim on all its inputs, so that `vmap` can call it once and not for each sample. */
  batches?: boolean | undefined;
}

interface Defined {
  readonly op: Primitive<[Options]>;
  readonly backward: OpDefinition["backward"];
}

const defined = new Map<string, Defined>();

/** @internal */
export const isCustomOp = (name: string): boolean => defined.has(name);

function eachSample(call: BatchedCall): Tensor {
  const sample = (_: unknown, at: number): Tensor =>
    run(
      call,
      call.inputs.map((input, place) => (call.batched[place] ? P.select(input, 0, at) : input)),
    )[0];
  return stack(Array.from({ length: call.level.size }, sample));
}

/** Registers an op with one result, for `customOp`. Defining a name again changes later calls. */
export function defineOp<Settings = Options>(name: string, definition: OpDefinition<Settings>): void {
  if (typeof name !== "string" || name === "" || Object.hasOwn(P.table, name)) {
    throw new ValueError(
      `${showValue(name)} cannot name an op; to change a built-in kernel, call useKernels`,
      "defineOp",
    );
  }
  named("defineOp", () => checkOptions(definition, ["forward", "wgsl", "backward", "shape", "dtype", "batches"]));
  const {
    forward,
    wgsl,
    backward,
    shape = ([first]) => first,
    dtype = ([first]) => first,
    batches,
  } = definition as OpDefinition;
  for (const rule of [forward, wgsl ?? forward, backward ?? forward, shape, dtype]) requireFunction("defineOp", rule);
  const op: Primitive<[Options]> = scripted(name, {
    plan(inputs, [options]) {
      const tensors = inputs as Tensor[];
      tensors.forEach(storageOf);
      const [shapes, dtypes] = [tensors.map((input) => input.shape), tensors.map((input) => input.dtype)];
      return [checkedLayout(dtypeInfo(synchronous(dtype(dtypes, options))), synchronous(shape(shapes, options)))];
    },
    run(inputs, [result], [options]) {
      const computed = runKernel(forward, inputs as Tensor[], result._layout, options);
      if (computed === undefined) throw new ValueError("forward returned false, and there is no other kernel");
      cpu.executeInPlace(P.table.assign, [result, computed], []);
      computed.dispose();
    },
    gpu(inputs, [options]) {
      if (wgsl === undefined) return undefined;
      const [tensors, [layout]] = [inputs as Tensor[], planLayouts(op, inputs, [options], false)];
      if ([layout, ...tensors.map((input) => input._layout)].some(({ info }) => info.name === "float64"))
        return undefined;
      const shader = wgsl({
        shapes: tensors.map((input) => input.shape),
        shape: layout.shape,
        dtype: layout.info.name,
        options,
      });
      synchronous(shader);
      return [requireBackend().runShader(shader?.code, shader?.workgroups, tensors, layout)];
    },
    batch: batches ? leading : eachSample,
  });
  defined.set(name, { op, backward });
}

/** Calls an op that `defineOp` registered on one or more tensors. A trailing object is passed to its rules as `options`. */
export function customOp(name: string, ...inputs: Tensor[] | [...Tensor[], object]): Tensor {
  const entry = defined.get(name);
  if (entry === undefined) throw new ValueError(`there is no op ${showValue(name)}; call defineOp first`, "customOp");
  const { op, backward } = entry;
  const options: Options = Object.freeze(isPlainObject(inputs.at(-1)) ? { ...inputs.pop() } : {});
  return named(name, () => {
    const other = inputs.findIndex((input) => !(input instanceof Tensor));
    if (inputs.length === 0 || other >= 0) {
      throw new ValueError(`expected a tensor, not ${showValue(inputs[other])}; other values go in a trailing object`);
    }
    return callWithVjp(
      name,
      (tensors) => execute(op, tensors as Tensor[], [options]),
      backward && ((grad, tensors, output) => backward(grad as Tensor, tensors as Tensor[], output as Tensor, options)),
      inputs,
    ) as Tensor;
  });
}
