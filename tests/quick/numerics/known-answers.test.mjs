import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { knownAnswers } from "../../support/known-answers.mjs";

/** Both sides of a vector, of a fused kernel's unrolled loop, and of its blocks and tiles. */
const LENGTHS = [4, 16, 256, 1024, 8192].flatMap((size) => [size - 1, size, size + 1]);

for (const [way, wrap] of Object.entries({ eager: (body) => body, fused: m.jit })) {
  test(`${way} code gives the known answers`, () => {
    for (const { name, inputs, body, expected } of knownAnswers(LENGTHS)) {
      const run = wrap(body);
      for (let call = 0; call < 2; call++)
        assert.deepEqual(
          run(...inputs()).map((result) => result.val()),
          expected,
          name,
        );
    }
  });
}
