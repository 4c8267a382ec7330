import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";
import * as m from "margay";

export const pathOf = (name) => fileURLToPath(new URL(`files/${name}`, import.meta.url));

/** What `answers.py` recorded, by name. */
export const answers = m.load(new URL("answers.safetensors", import.meta.url));

/** The answers whose names match, as `[name, answer]`. */
export function answersLike(pattern) {
  const found = Object.entries(answers).filter(([name]) => pattern.test(name));
  assert.ok(found.length > 0);
  return found;
}

export function assertSame(actual, expected, label) {
  assert.deepEqual([actual.dtype, actual.shape], [expected.dtype, expected.shape], label);
  assert.deepEqual(actual.toFlatArray(), expected.toFlatArray(), label);
}

export const assertRejects = (promise, Class, pattern) =>
  assert.rejects(promise, (error) => {
    assert.ok(error instanceof Class, String(error));
    assert.match(error.message, pattern);
    return true;
  });
