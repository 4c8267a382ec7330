// The random programs of `tests/fuzz/programs.mjs` reach every op of the reference, and notice faults that are planted.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertSame, callMargay, checkProgram, outcomesOf } from "../../support/differential/compare.mjs";
import { randomProgram } from "../../support/differential/programs.mjs";
import { REFERENCE } from "../../support/differential/reference.mjs";

const programs = Array.from({ length: 300 }, (_, seed) => randomProgram(seed));
const uses = ({ instructions }, op) => instructions.some(({ name }) => name === op);

test("the programs use every op that the reference has", () => {
  const unused = Object.keys(REFERENCE).filter((op) => !op.endsWith("_") && !programs.some((one) => uses(one, op)));
  assert.deepEqual(unused, []);
});

function withoutLast(result) {
  const copy = result.clone();
  if (copy.numel % 4 === 3) copy.view(-1).narrow(0, -1, 1).fill_(0);
  return copy;
}

/** Each changes what an op gives. */
const FAULTS = [
  ["an element after the last whole vector is skipped", "add", withoutLast],
  ["a result is off in its fifth digit", "tanh", (result) => result.mul(1.00003)],
  ["a product is rounded to half precision", "matmul", (result) => result.half().cast(result.dtype)],
  ["a NaN is lost", "mul", (result) => result.maskedFill(result.isnan(), 0)],
  ["a view is a copy", "narrow", (result) => result.clone()],
  ["a result has another dtype", "sum", (result) => result.double()],
  ["a gradient does not flow", "clamp", (result) => result.detach()],
  ["a gradient is off in its fourth digit", "grad", (grads) => grads.map((grad) => grad.mul(1.0003))],
];

for (const [title, op, spoil] of FAULTS) {
  test(`the comparison fails if ${title}`, async () => {
    const call = (name, args) => (name === op ? spoil(callMargay(name, args)) : callMargay(name, args));
    const checkAll = async () => {
      for (const program of programs.filter((one) => uses(one, op))) await checkProgram(program, call);
    };
    await assert.rejects(checkAll, /but the reference has/);
  });
}

test("two runs that differ in a last bit are told apart", async () => {
  const program = randomProgram(0, { dtypes: ["float32"] });
  const { eager } = await outcomesOf(program);
  const other = structuredClone(eager);
  assertSame(other, eager, "copied");
  new Int32Array(other.get("%0").elements.buffer)[0] ^= 1;
  assert.throws(() => assertSame(other, eager, "changed"), /element 0 of %0/);
});
