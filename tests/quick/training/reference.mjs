// Reads what pytorch.py and pytorch-runs.py recorded.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import * as m from "margay";
import { assertClose } from "../../support/assert.mjs";

const cases = ["pytorch.jsonl", "pytorch-runs.jsonl"].flatMap((name) =>
  readFileSync(new URL(name, import.meta.url), "utf8")
    .trim()
    .split("\n")
    .map(JSON.parse),
);

export const recorded = (name) => cases.filter(({ section }) => section === name);

export const camelCase = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());

export const camelKeys = (options, map = (value) => value) =>
  Object.fromEntries(Object.entries(options).map(([name, value]) => [camelCase(name), map(value)]));

export function wave(shape, phase, dtype = "float64") {
  const length = shape.reduce((count, size) => count * size, 1);
  return m.tensor(
    (dtype === "float64" ? Float64Array : Float32Array).from({ length }, (_, at) =>
      Math.sin(at * at * 0.37 + at * 1.3 + phase),
    ),
    { shape },
  );
}

export const digest = (tensor) => [tensor.shape, tensor.detach().mul(wave(tensor.shape, 0.5)).sum().item()];

export function assertDigests(actual, expected) {
  assert.deepEqual(
    actual.map(([shape]) => shape),
    expected.map(([shape]) => shape),
  );
  assertClose(
    actual.map(([, sum]) => sum),
    expected.map(([, sum]) => sum),
    { rtol: 1e-8, atol: 1e-9 },
  );
}
