// Passes one op's call to the GPU's wasm module, in the words that `webgpu/src/bindings/call.rs` reads.
import { typedError } from "../errors.js";
import type { GpuQueue } from "../generated/webgpu.js";
import { clock } from "../runtime/block.js";
import { copyPlannedAttributes, copyPlannedNumber, INPUT_SLOTS, type Inputs, TENSOR } from "../runtime/frame.js";
import type { Primitive } from "../runtime/primitive.js";
import { storageOf, Tensor } from "../tensor/tensor.js";
import type { Context } from "./context.js";
import { IMMEDIATE_WORDS, writeElement } from "./immediates.js";
import { GpuStorage } from "./storage.js";

const MAX_OPERANDS = INPUT_SLOTS + 4;
// The words start with the id of each operand's buffer. Then come the inputs as immediates, and then the call.
const IMMEDIATES = MAX_OPERANDS;
const CALL = IMMEDIATES + IMMEDIATE_WORDS * INPUT_SLOTS;
/** Stands for the buffer of an operand that is an immediate. */
const NO_BUFFER = -1;

/** There is room for 256 attributes, and for 64 dims in each operand. */
const words = new Int32Array(CALL + 4 + 2 * 256 + MAX_OPERANDS * (6 + 2 * 64));
/** For each length, a view of so many words. Making one for every call would take longer than filling it. */
const prefixes: Uint32Array[] = [];

function writeHead(start: number, role: number, dtype: number, buffer: number, offset: number, length: number): void {
  words[start] = role;
  words[start + 1] = dtype;
  words[start + 2] = buffer;
  words[start + 3] = offset;
  words[start + 4] = length;
}

/**
 * `operands` are the call's inputs, of which there are `inputs`, and then its results. Returns the number of its
 * submission, or 0 if WGSL cannot do it.
 */
function queueCall(
  queue: GpuQueue,
  op: Primitive,
  operands: Inputs,
  inputs: number,
  attributes?: Float64Array,
): number {
  const buffers: GPUBuffer[] = [];
  words[CALL] = op.id;
  words[CALL + 1] = attributes?.length ?? copyPlannedAttributes(words, CALL + 4);
  if (attributes !== undefined) words.set(new Int32Array(attributes.buffer), CALL + 4);
  words[CALL + 2] = inputs;
  words[CALL + 3] = operands.length - inputs;
  let end = CALL + 4 + 2 * words[CALL + 1];
  for (let at = 0; at < operands.length; at++) {
    const operand = operands[at];
    const immediate = IMMEDIATES + IMMEDIATE_WORDS * at;
    words[at] = 0;
    if (!(operand instanceof Tensor)) {
      const role = copyPlannedNumber(at, words, immediate);
      writeHead(end, role, words[immediate + 2], NO_BUFFER, 0, 1);
      words[end + 5] = 0;
      end += 6;
      continue;
    }
    const storage = storageOf(operand);
    const { info, rank, dims } = operand._layout;
    if (storage instanceof GpuStorage) {
      const { id, buffer } = storage.pooled();
      words[at] = id;
      buffers[at] = buffer;
      // Views of one buffer must share a binding, so each names the first operand that has it.
      let first = 0;
      while (words[first] !== id) first++;
      writeHead(end, TENSOR, info.id, first, operand._offset, storage.length);
    } else {
      writeElement(words, immediate, storage, info, operand._offset);
      writeHead(end, TENSOR, info.id, NO_BUFFER, 0, 1);
    }
    words[end + 5] = rank;
    end += 6;
    for (let dim = 0; dim < rank; dim++) {
      words[end++] = dims[dim];
      words[end++] = dims[rank + dim];
    }
  }
  prefixes[end] ??= new Uint32Array(words.buffer, 0, end);
  return queue.run(prefixes[end], IMMEDIATES, CALL, buffers);
}

/**
 * Queues the call that has just been planned, which writes its first `writes` inputs, and tells whether WGSL can do it.
 * An op that the core has not planned brings its `attributes`.
 */
export function queueOp(
  context: Context,
  op: Primitive,
  inputs: Inputs,
  results: Tensor[],
  writes: number,
  attributes?: Float64Array,
): boolean {
  const operands = [...inputs, ...results];
  clock.now++;
  let submission: number;
  try {
    submission = queueCall(context.queue, op, operands, inputs.length, attributes);
  } catch (error) {
    throw typedError(error);
  } finally {
    context.ticket = context.queue.ticket();
    context.schedule();
  }
  if (submission === 0) return false;
  for (let at = 0; at < operands.length; at++) {
    const storage = (operands[at] as Tensor | undefined)?._storage;
    if (storage instanceof GpuStorage) storage.touch(submission, at < writes || at >= inputs.length);
  }
  return true;
}
