// The shortest path into wasm: see `src/bindings/dense.rs`. Anything else goes through `frame.ts`.
import { dtypeInfo } from "../tensor/dtypes.js";
import type { Layout } from "../tensor/layout.js";
import { emptyTensor, Tensor } from "../tensor/tensor.js";
import { clock } from "./block.js";
import type { Primitive } from "./primitive.js";
import type { Storage } from "./storage.js";
import { wasm } from "./wasm.js";

const FLOAT32 = dtypeInfo("float32");
const FLOAT64 = dtypeInfo("float64");
const { runDense } = wasm;

/** Whether an input is a number, or a tensor with this very layout whose storage is ours. */
function fits(input: unknown, layout: Layout): input is Tensor | number {
  if (typeof input === "number") return true;
  return (
    input instanceof Tensor && input._layout === layout && input._storage !== null && input._storage.external === null
  );
}

function addressOf(input: Tensor | number, width: number): number {
  return typeof input === "number" ? 0 : (input._storage as Storage).address() + input._offset * width;
}

/** Runs a call that the dense path takes, and returns its result; `undefined` for any other. */
export function executeDense(op: Primitive, inputs: readonly unknown[], inPlace: boolean): Tensor | undefined {
  op.hasDensePath ??= wasm.hasDensePath(op.id) !== 0;
  if (!op.hasDensePath) return undefined;
  const a = inputs[0];
  const b = inputs[inputs.length - 1];
  const tensor = typeof a === "number" ? b : a;
  if (!(tensor instanceof Tensor)) return undefined;
  const layout = tensor._layout;
  const wide = layout.info === FLOAT64;
  if (!(wide || layout.info === FLOAT32) || !layout.canonical || !fits(a, layout) || !fits(b, layout)) return undefined;
  if (inPlace && b !== a && typeof b !== "number" && b._storage === tensor._storage) return undefined;

  clock.now++;
  const width = wide ? 8 : 4;
  addressOf(a, width);
  addressOf(b, width);
  const result = inPlace ? tensor : emptyTensor(layout);
  const number = typeof a === "number" ? a : typeof b === "number" ? b : 0;
  // Asking for the addresses again keeps the inputs reachable through a collection that the allocation may start.
  runDense(
    op.id,
    wide ? 1 : 0,
    layout.numel,
    addressOf(result, width),
    addressOf(a, width),
    addressOf(b, width),
    number,
  );
  if (inPlace) (tensor._storage as Storage).version++;
  return result;
}
