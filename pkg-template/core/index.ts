// `margay/core`: the Rust `Tensor` class, with the op table's ops as methods. It has no autograd, and is freed by hand.
import { blame, DisposedError, showValue, typedError, ValueError } from "../errors.js";
import { CORE_OPS, type CoreMethods } from "../generated/core-ops.js";
import { Call, Tensor as RustTensor } from "../generated/margay.js";
import { evacuate } from "../runtime/heap.js";
import { linkOptionalCode } from "../runtime/optional/host.js";
import { encodeAttributes } from "../runtime/primitive.js";
import { cutThrough, recover } from "../runtime/wasm.js";
import { dtypeInfo, dtypeOfArray, requireAttached, type TypedArray } from "../tensor/dtypes.js";
import "../threads/pool.js";

declare module "../generated/margay.js" {
  interface Tensor extends CoreMethods {}
}

linkOptionalCode();

/** Calls into Rust, and gives its errors their class and the op's name. */
function guarded<T>(op: string, body: () => T): T {
  try {
    try {
      return body();
    } catch (error) {
      // The main entry's tensors share the heap, and can make room.
      if (!(error instanceof Error) || error.name !== "OutOfMemoryError") throw error;
      evacuate();
      return body();
    }
  } catch (error) {
    throw blame(typedError(recover(error)), op);
  }
}

function requireAlive(tensor: RustTensor): RustTensor {
  if ((tensor as unknown as { __wbg_ptr: number }).__wbg_ptr === 0)
    throw new DisposedError("the tensor has been freed");
  return tensor;
}

function addInput(call: Call, input: unknown): void {
  if (input instanceof RustTensor) call.tensor(requireAlive(input));
  else if (typeof input === "number") call.number(input);
  else if (input == null) call.absent();
  else throw new ValueError(`expected a margay/core tensor or a number, not ${showValue(input)}`);
}

const numbers = new Float64Array(256);

for (const [id, name, required, inputs, kinds] of CORE_OPS) {
  // The arguments are the required inputs, the attributes, and then the optional inputs.
  function method(this: RustTensor, ...values: unknown[]): RustTensor | RustTensor[] | undefined {
    return guarded(name, () => {
      const attributes = numbers.subarray(0, encodeAttributes(kinds, values.slice(required - 1), numbers));
      const call = new Call();
      let isBorrowed = false;
      try {
        addInput(call, this);
        for (let at = 1; at < inputs; at++) addInput(call, values[at - 1 + (at < required ? 0 : kinds.length)]);
        isBorrowed = true;
        const results = call.run(id, attributes);
        isBorrowed = false;
        return results.length > 1 ? results : results[0];
      } catch (error) {
        isBorrowed &&= cutThrough(error);
        throw error;
      } finally {
        if (!isBorrowed) call.free();
      }
    });
  }
  Object.defineProperty(RustTensor.prototype, name, { value: method, writable: true, configurable: true });
}

for (const name of ["shape", "strides", "offset", "numel", "dtype", "value", "data"]) {
  const descriptor = Object.getOwnPropertyDescriptor(RustTensor.prototype, name) as PropertyDescriptor;
  const key = descriptor.get === undefined ? "value" : "get";
  const read = descriptor[key] as () => unknown;
  descriptor[key] = function (this: RustTensor): unknown {
    const result = guarded(name, () => read.call(requireAlive(this)));
    if (name === "value") shown.add(this);
    return result;
  };
  Object.defineProperty(RustTensor.prototype, name, descriptor);
}

/** The tensors whose `value` has been read. Only `free` may take their memory, and not the garbage collector. */
const shown = new Set<RustTensor>();

const { data, free } = RustTensor.prototype;
RustTensor.prototype.data = function (this: RustTensor): TypedArray {
  const array = data.call(this);
  // The bits after the last packed element are whatever the memory held.
  const spare = 8 * array.byteLength - this.numel * dtypeInfo(this.dtype).bits;
  if (spare > 0) (array as Uint8Array)[array.length - 1] &= 0xff >> spare;
  return array;
};
// Freeing twice is harmless, as `dispose` is in the main entry.
RustTensor.prototype.free = function (this: RustTensor): void {
  shown.delete(this);
  if ((this as unknown as { __wbg_ptr: number }).__wbg_ptr !== 0) free.call(this);
};
if (Symbol.dispose !== undefined) RustTensor.prototype[Symbol.dispose] = RustTensor.prototype.free;

const isShape = (shape: number[]): boolean =>
  (Array.isArray(shape) || dtypeOfArray(shape) !== undefined) &&
  shape.length <= 64 &&
  Array.from({ length: shape.length }, (_, dim) => shape[dim]).every((size) => typeof size === "number");

/** A tensor whose storage Rust owns. Call `free()` when done with it. */
export type Tensor = RustTensor;
export const Tensor: typeof RustTensor = new Proxy(RustTensor, {
  construct: (Class, [data, shape, dtype]) =>
    guarded("Tensor", () => {
      if (ArrayBuffer.isView(data)) requireAttached(data);
      if (shape != null && !isShape(shape))
        throw new ValueError(`a shape is an array of up to 64 sizes, not ${showValue(shape)}`);
      if (ArrayBuffer.isView(shape)) requireAttached(shape);
      return new Class(data, shape, dtype == null ? dtype : dtypeInfo(dtype).name);
    }),
});
