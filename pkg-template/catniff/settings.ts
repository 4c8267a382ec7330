// Checks the dims, sizes and rates that catniff's methods hand to margay's plain functions, which trust their types.

import { showValue, ValueError } from "../errors.js";
import { isListOf, isNumber } from "../ops/checks.js";

/** A letter for each argument: `d` for a whole number, `i` for one or more, `n` for a number, and `.` for any other. */
const KINDS: Readonly<Record<string, string>> = {
  i: "squeeze sum prod mean max min var std all any argmax argmin",
  d: "softmax softmin logSoftmax logsumexp sort",
  ".d": "chunk cat stack topk",
  "i.n": "pad rmsNorm",
  "i..n": "layerNorm",
  "..n": "instanceNorm",
  "...n": "groupNorm",
  "...n.n": "scaledDotProductAttention",
  "..iiid": "conv2d",
  n: "dropout",
};

const TESTS: Readonly<Record<string, [wanted: string, test: (value: unknown) => boolean]>> = {
  d: ["a whole number", Number.isInteger],
  i: ["a whole number or an array of them", (value) => Number.isInteger(value) || isListOf(value, Number.isInteger)],
  n: ["a number", isNumber],
};

export function kindsFor(method: string): string {
  return Object.keys(KINDS).find((kinds) => KINDS[kinds].split(" ").includes(method)) ?? "";
}

export function checkSettings(method: string, kinds: string, values: readonly unknown[]): void {
  for (let at = 0; at < kinds.length; at++) {
    const [rule, value] = [TESTS[kinds[at]], values[at]];
    if (rule !== undefined && value != null && !rule[1](value))
      throw new ValueError(`argument ${at + 1} must be ${rule[0]}, not ${showValue(value)}`, method);
  }
}
