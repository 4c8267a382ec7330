// PyTorch's answers for composite ops, which `pytorch.py` recorded.
import { test } from "node:test";
import { checkCases, readCases } from "../../support/recorded.mjs";

const cases = readCases(new URL("pytorch.jsonl", import.meta.url));

test("in float64", () => checkCases(cases));
test("in float64 under jit", () => checkCases(cases, { compiled: true }));
test("in float32", () => checkCases(cases, { dtype: "float32", tolerance: 1e-4 }));
