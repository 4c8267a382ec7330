// Each program at a usual size and at ten times it. Its answer is the plain loop's, or without one margay's in float64.
import { makeInputs } from "../cases.mjs";
import { open } from "./plain.mjs";
import { PROGRAMS } from "./programs.mjs";

async function answer(spec) {
  const inputs = makeInputs(spec);
  const job = open().prepare(spec, inputs) ?? (await import("./margay.mjs")).prepareIn("float64", "tidy", spec, inputs);
  return job.result();
}

export const PROGRAM_CASES = Object.fromEntries(
  Object.entries(PROGRAMS).flatMap(([op, { inputs }]) =>
    [1, 10].map((size) => [size === 1 ? op : `${op}10`, { op, size, inputs: inputs(size), answer }]),
  ),
);
