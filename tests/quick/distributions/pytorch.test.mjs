// PyTorch's answers in double precision, which `pytorch.py` recorded.
import { test } from "node:test";
import { checkCases, readCases } from "../../support/recorded.mjs";

const cases = readCases(new URL("pytorch.jsonl", import.meta.url));
const subjectOf = ({ source }) => source.match(/D\.(\w+)/)[1];

for (const subject of new Set(cases.map(subjectOf))) {
  const own = cases.filter((recorded) => subjectOf(recorded) === subject);
  test(subject, () => checkCases(own));
  // Compiling is the slow part, so every fourth case stands for the rest.
  const some = own.filter((_, at) => at % 4 === 0);
  test(`${subject} in float32 under jit`, () =>
    checkCases(some, { dtype: "float32", compiled: true, tolerance: 3e-4 }));
}
