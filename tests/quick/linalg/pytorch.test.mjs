// PyTorch's answers in double precision, which `pytorch.py` recorded.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import * as m from "margay";
import { assertClose } from "../../support/assert.mjs";

const calls = readFileSync(new URL("pytorch.jsonl", import.meta.url), "utf8")
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line));
const decode = (value) =>
  value?.shape ? m.tensor(Float64Array.from(value.data, Number), { shape: value.shape, dtype: value.dtype }) : value;

for (const name of new Set(calls.map(([op]) => op))) {
  test(name, () => {
    const op = name.split(".").reduce((namespace, key) => namespace[key], m);
    // A special function keeps its digits however small it is; a sum of products does not.
    const atol = /^(special\..*|abs|sqrt|log1p|expm1)$/.test(name) ? 0 : 1e-11;
    for (const [, args, options, expected] of calls.filter(([op]) => op === name)) {
      const results = [op(...args.map(decode), options)].flat();
      assert.deepEqual(
        results.map(({ dtype }) => dtype),
        expected.map(({ dtype }) => dtype),
      );
      for (const [at, result] of results.entries()) assertClose(result, decode(expected[at]), { rtol: 1e-10, atol });
    }
  });
}
