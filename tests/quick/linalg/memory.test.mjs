import assert from "node:assert/strict";
import { test } from "node:test";
import { isLinalg, watchInstances } from "../../support/wasm-memory.mjs";

const memories = [];
watchInstances((exports) => isLinalg(exports) && memories.push(exports.memory));
const m = await import("margay");
const transform = (length) =>
  assert.equal(
    Math.round(
      m.fft
        .rfft(m.ones([length]))
        .abs()
        .amax()
        .item(),
    ),
    length,
  );

test("the plans of repeated FFT lengths are kept, and those of ever new ones do not pile up", () => {
  for (let round = 0; round < 100; round++) transform(20_000 + (round % 10));
  assert.equal(memories.length, 1);
  for (let length = 20_010; length < 20_200; length++) transform(length);
  assert.ok(memories.length > 1 && memories.every(({ buffer }) => buffer.byteLength < 32 * 2 ** 20));
});
