// Runs one primitive, with no autograd, through the call frame of `src/bindings/frame.rs`.
import { OutOfMemoryError, showValue, typedError, ValueError } from "../errors.js";
import { takeError } from "../generated/margay.js";
import { DTYPE_INFOS, dtypeInfo } from "../tensor/dtypes.js";
import { internLayout, type Layout, reachOf } from "../tensor/layout.js";
import { isInteger } from "../tensor/plain-numbers.js";
import { emptyTensor, handle, storageOf, Tensor } from "../tensor/tensor.js";
import type { Operand } from "../types.js";
import { memory } from "./address-space.js";
import { doChore } from "./between-ops.js";
import { clock } from "./block.js";
import { executeDense } from "./dense.js";
import { evacuate } from "./heap.js";
import { checkNumbers } from "./integer-scalars.js";
import { encodeAttributes, type Primitive, type Script } from "./primitive.js";
import { track } from "./scope.js";
import { knownView, rememberView } from "./view-cache.js";
import { recover, wasm } from "./wasm.js";

/** An absent optional input is `undefined`. */
export type Inputs = readonly (Operand | undefined)[];

// A slot's fields, in 32-bit words. The first two hold a plain number.
const BASE = 2;
const CAPACITY = 3;
const OFFSET = 4;
const ROLE = 5;
const DTYPE = 6;
const RANK = 7;
const SHAPE = 8;
const STRIDES = SHAPE + 64;
const SLOT = STRIDES + 64;
export const INPUT_SLOTS = 10;
const RESULTS = INPUT_SLOTS * SLOT;
const FRAME_WORDS = RESULTS + 4 * SLOT;
const MAX_ATTRIBUTES = 256;

// The roles of an operand, here and in a recorded graph.
export const TENSOR = 0;
export const BOOLEAN = 1;
export const WHOLE = 2;
export const FRACTION = 3;
export const ABSENT = 4;

const { plan: planInWasm, run: runInWasm } = wasm;
const frame = wasm.frameAddress();
const words = new Int32Array(memory.buffer, frame, FRAME_WORDS + 2 * MAX_ATTRIBUTES);
const doubles = new Float64Array(memory.buffer, frame, FRAME_WORDS / 2);
const longs = new BigInt64Array(memory.buffer, frame, FRAME_WORDS / 2);
const attributeNumbers = new Float64Array(memory.buffer, frame + 4 * FRAME_WORDS, MAX_ATTRIBUTES);
const [FLOAT64, INT64, UINT64] = ["float64", "int64", "uint64"].map((name) => dtypeInfo(name).id);

/** The layout that each input slot holds, which a loop need not write again. */
const written: (Layout | null)[] = new Array(INPUT_SLOTS).fill(null);

function writeTensor(at: number, tensor: Tensor): void {
  const slot = at * SLOT;
  const layout = tensor._layout;
  // The core sees a complex tensor only to plan for it, as a real one with half the storage.
  const { part } = layout.info;
  words[slot + CAPACITY] = storageOf(tensor).length >>> (part === null ? 0 : 1);
  words[slot + OFFSET] = tensor._offset;
  if (written[at] === layout) return;
  const { dims, rank } = layout;
  words[slot + ROLE] = TENSOR;
  words[slot + DTYPE] = (part ?? layout.info).id;
  words[slot + RANK] = rank;
  for (let dim = 0; dim < rank; dim++) {
    words[slot + SHAPE + dim] = dims[dim];
    words[slot + STRIDES + dim] = dims[rank + dim];
  }
  written[at] = layout;
}

function writeOther(at: number, value: unknown): void {
  const slot = at * SLOT;
  written[at] = null;
  words[slot + BASE] = frame + 4 * slot;
  words[slot + CAPACITY] = 1;
  words[slot + OFFSET] = words[slot + RANK] = 0;
  words[slot + DTYPE] = FLOAT64;
  if (typeof value === "number") {
    doubles[slot / 2] = value;
    words[slot + ROLE] = Number.isInteger(value) && Math.abs(value) < 2 ** 63 ? WHOLE : FRACTION;
  } else if (typeof value === "boolean") {
    doubles[slot / 2] = Number(value);
    words[slot + ROLE] = BOOLEAN;
  } else if (typeof value === "bigint") {
    if (value < -(2n ** 63n) || value >= 2n ** 64n) throw new ValueError(`${value} does not fit 64 bits`);
    longs[slot / 2] = value;
    words[slot + DTYPE] = value < 2n ** 63n ? INT64 : UINT64;
    words[slot + ROLE] = WHOLE;
  } else if (value === undefined) {
    words[slot + ROLE] = ABSENT;
  } else {
    throw new ValueError(`expected a tensor or a number, not ${showValue(value)}`);
  }
}

let attributeCount = 0;

/** Checks a call, which stays in the frame, and returns the number of its results. */
export function plan(op: Primitive, inputs: Inputs, attributes: readonly unknown[], inPlace: boolean): number {
  attributeCount = op.kinds.length === 0 ? 0 : encodeAttributes(op.kinds, attributes, attributeNumbers);
  let areTensors = true;
  for (let at = 0; at < inputs.length; at++) {
    const input = inputs[at];
    if (input instanceof Tensor) {
      writeTensor(at, input);
    } else {
      writeOther(at, input);
      areTensors = false;
    }
  }
  let count: number;
  try {
    count = planInWasm(op.id, inputs.length, attributeCount, inPlace ? 1 : 0);
  } catch (error) {
    throw recover(error);
  }
  if (count < 0) throw typedError(takeError());
  if (!areTensors && (op.family === "pointwise" || op.name === "assign")) {
    const info = DTYPE_INFOS[words[(count === 0 ? 0 : RESULTS) + DTYPE]];
    if (isInteger(info) && !op.compares) checkNumbers(op.name, inputs, info);
  }
  return count;
}

/** Copies the planned call's attributes to `target` from `start` on, as two words each, and returns their number. */
export function copyPlannedAttributes(target: Int32Array, start: number): number {
  for (let at = 0; at < 2 * attributeCount; at++) target[start + at] = words[FRAME_WORDS + at];
  return attributeCount;
}

/** Copies the two words and the dtype of the planned call's input `at`, which is no tensor, and returns its role. */
export function copyPlannedNumber(at: number, target: Int32Array, start: number): number {
  target[start] = words[at * SLOT];
  target[start + 1] = words[at * SLOT + 1];
  target[start + 2] = words[at * SLOT + DTYPE];
  return words[at * SLOT + ROLE];
}

function plannedLayout(at: number): Layout {
  const slot = RESULTS + at * SLOT;
  return internLayout(DTYPE_INFOS[words[slot + DTYPE]], words[slot + RANK], words, slot + SHAPE, -1);
}

/** Checks a call without touching any element, and gives the layouts of its results: none for one in place. */
export function planLayouts(op: Primitive, inputs: Inputs, attributes: readonly unknown[], inPlace: boolean): Layout[] {
  if (op.script !== null) return op.script.plan(inputs, attributes);
  const layouts: Layout[] = [];
  for (let count = plan(op, inputs, attributes, inPlace); layouts.length < count; )
    layouts.push(plannedLayout(layouts.length));
  return layouts;
}

/** Allocates the planned call's result number `at`. */
function allocateResult(at: number): Tensor {
  const slot = RESULTS + at * SLOT;
  const layout = plannedLayout(at);
  const result = emptyTensor(layout);
  const { dims, rank } = layout;
  words[slot + BASE] = storageOf(result).address();
  words[slot + CAPACITY] = layout.numel;
  words[slot + OFFSET] = 0;
  for (let dim = 0; dim < rank; dim++) words[slot + STRIDES + dim] = dims[rank + dim];
  return result;
}

/** A multiple of every dtype's block size, so that a run of this many elements starts on a byte, and on a block. */
const STAGED_RUN = 256;

/** Copies in only the part of an input's external storage that the op's views of it reach, such as one batch. */
function stageInput(inputs: Inputs, at: number, writes: number): void {
  const input = inputs[at] as Tensor;
  const storage = storageOf(input);
  let [first, last, isWritten] = [Infinity, 0, false];
  for (let other = 0; other < inputs.length; other++) {
    const view = inputs[other];
    if (!(view instanceof Tensor) || view._storage !== storage) continue;
    const [low, high] = view.numel === 0 ? [0, view._offset] : reachOf(view._layout, view._offset);
    [first, last] = [Math.min(first, low), Math.max(last, high)];
    isWritten ||= other < writes;
  }
  const start = first - (first % STAGED_RUN);
  const end = Math.min(last - (last % STAGED_RUN) + STAGED_RUN, storage.length);
  const { bits } = input._layout.info;
  words[at * SLOT + BASE] = storage.stage((start * bits) / 8, Math.ceil((end * bits) / 8), isWritten);
  words[at * SLOT + OFFSET] = input._offset - start;
  words[at * SLOT + CAPACITY] = end - start;
}

/** Brings the inputs into wasm memory, where they stay until the clock moves. The op writes the first `writes`. */
function loadInputs(inputs: Inputs, writes: number): void {
  clock.now++;
  for (let at = 0; at < inputs.length; at++) {
    const input = inputs[at];
    if (!(input instanceof Tensor)) continue;
    const storage = storageOf(input);
    if (storage.external === null) words[at * SLOT + BASE] = storage.address();
    else stageInput(inputs, at, writes);
  }
}

function unstageInputs(inputs: Inputs, writes: number): void {
  for (let at = 0; at < inputs.length; at++) {
    const input = inputs[at];
    if (input instanceof Tensor && input._storage?.external) input._storage.unstage(at < writes);
  }
}

function run(op: Primitive, inputs: Inputs, results: number): void {
  if (runInWasm(op.id, inputs.length, attributeCount, results) === 0) return;
  const error = typedError(takeError());
  if (!(error instanceof OutOfMemoryError)) throw error;
  // Kernels take their scratch space before they change an input, so one that found no room can start again.
  evacuate();
  if (runInWasm(op.id, inputs.length, attributeCount, results) !== 0) throw typedError(takeError());
}

/** Runs an op into new tensors. Returns the first, and appends the others to `rest`. */
export function executeOnCpu(op: Primitive, inputs: Inputs, attributes: readonly unknown[], rest?: Tensor[]): Tensor {
  return executeDense(op, inputs, false) ?? executePlanned(op, inputs, attributes, rest);
}

function executeScript(script: Script, inputs: Inputs, attributes: readonly unknown[], rest?: Tensor[]): Tensor {
  const layouts = script.plan(inputs, attributes);
  clock.now++;
  const results = layouts.map(emptyTensor);
  script.run(inputs, results, attributes);
  rest?.push(...results.slice(1));
  return results[0];
}

function executePlanned(op: Primitive, inputs: Inputs, attributes: readonly unknown[], rest?: Tensor[]): Tensor {
  if (op.script !== null) return executeScript(op.script, inputs, attributes, rest);
  doChore();
  const count = plan(op, inputs, attributes, false);
  try {
    loadInputs(inputs, 0);
    const result = allocateResult(0);
    for (let at = 1; at < count; at++) (rest as Tensor[]).push(allocateResult(at));
    run(op, inputs, count);
    return result;
  } catch (error) {
    throw recover(error);
  } finally {
    unstageInputs(inputs, 0);
  }
}

/** Runs an op that writes its leading inputs, or a pointwise op into its first. */
export function executeInPlaceOnCpu(op: Primitive, inputs: Inputs, attributes: readonly unknown[]): void {
  if (executeDense(op, inputs, true) !== undefined) return;
  plan(op, inputs, attributes, true);
  let writes = 0;
  try {
    loadInputs(inputs, op.written || 1);
    run(op, inputs, 0);
    writes = op.written || 1;
    for (let at = 0; at < writes; at++) storageOf(inputs[at] as Tensor).version++;
  } catch (error) {
    throw recover(error);
  } finally {
    unstageInputs(inputs, writes);
  }
}

/** A view of `input`, or `undefined` where the op may copy and has to. */
export function executeView(op: Primitive, input: Tensor, attributes: readonly unknown[]): Tensor | undefined {
  const known = knownView(op, input._layout, attributes);
  if (known !== undefined) return track(handle(storageOf(input), known, input._offset));
  if (plan(op, [input], attributes, false) === 0) return undefined;
  const layout = internLayout(input._layout.info, words[RESULTS + RANK], words, RESULTS + SHAPE, RESULTS + STRIDES);
  rememberView(op, input._layout, attributes, layout);
  return track(handle(storageOf(input), layout, words[RESULTS + OFFSET]));
}
