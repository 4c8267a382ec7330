// Runs the cases that `node_cases.py` and `runtime_cases.py` gather, in Node or in a page.
import * as m from "margay";
import { loadOnnx } from "margay/onnx";

/** These expect the numbers of NumPy's random stream, which the standard does not define. */
const RANDOM = /^test_bernoulli/;
const REFUSAL = /margay lacks|not support/;

const tensorsOf = (value) => [value].flat().filter(Boolean);
export const isFloat32 = ({ inputs, outputs }) =>
  Object.values({ ...inputs, ...outputs })
    .flatMap(tensorsOf)
    .every(({ dtype }) => dtype === "float32" || !dtype.includes("float"));

function decoded(value, data, device) {
  if (value === null || Array.isArray(value)) return value?.map((item) => decoded(item, data, device)) ?? null;
  const { dtype, shape, bytes } = value;
  const count = shape.reduce((a, b) => a * b, 1);
  return m
    .frombuffer(data.subarray(...bytes), dtype, count, { device: "cpu" })
    .view(shape)
    .to(device);
}

/** A case's own `tolerance` is a share of its largest element. */
async function difference(actual, expected, tolerance) {
  if (expected === null || actual === null) return actual === expected ? undefined : "one of the two is empty";
  if (Array.isArray(expected)) {
    if (actual.length !== expected.length) return `${actual.length} items, not ${expected.length}`;
    return (await Promise.all(expected.map((item, at) => difference(actual[at], item, tolerance)))).find(Boolean);
  }
  const [found, wanted] = [actual, expected].map(({ dtype, shape }) => `${dtype} [${shape}]`);
  if (found !== wanted) return `${found}, not ${wanted}`;
  const [ours, theirs] = [(await actual.cpuAsync()).toFlatArray(), expected.toFlatArray()];
  // The node tests' own tolerance is 1e-3 and 1e-7, but some of their zeros hold more of NumPy's rounding than that. Their
  // halves were computed in half precision, and ours are in float32.
  const usual = { bfloat16: [2 ** -6, 1e-7], float16: [2e-3, 1e-4] }[expected.dtype] ?? [1e-3, 3e-7];
  const [rtol, atol] = tolerance === undefined ? usual : [0, tolerance * Math.max(...theirs.map(Number).map(Math.abs))];
  const isExact = !expected.isFloatingPoint() && !tolerance;
  const isClose = (x, y) =>
    x === y || (!isExact && (Object.is(x, y) || (Number.isFinite(y) && Math.abs(x - y) <= atol + rtol * Math.abs(y))));
  const at = ours.findIndex((x, at) => !isClose(x, theirs[at]));
  return at < 0 ? undefined : `element ${at} is ${ours[at]}, not ${theirs[at]}`;
}

/** Gives how many pass, and what went amiss with each of the others: a refusal, or a fault. */
export async function runCases(cases, data, device) {
  const report = { passed: 0, refused: [], random: [], faults: [] };
  for (const { name, model: bytes, inputs, outputs, tolerance } of cases) {
    let model;
    try {
      model = await loadOnnx(data.subarray(...bytes), { device });
      const results = model.forward(
        Object.fromEntries(Object.entries(inputs).map(([key, value]) => [key, decoded(value, data, device)])),
      );
      const faults = [];
      for (const [key, value] of Object.entries(outputs))
        faults.push(await difference(results[key], decoded(value, data, "cpu"), tolerance));
      const fault = faults.find(Boolean);
      if (RANDOM.test(name) && !/\[/.test(fault)) report.random.push(name);
      else if (fault === undefined) report.passed++;
      else report.faults.push(`${name}: ${fault}`);
    } catch (error) {
      report[error instanceof m.MargayError && REFUSAL.test(error.message) ? "refused" : "faults"].push(
        `${name}: ${error.message}`,
      );
    }
    model?.dispose();
  }
  return report;
}
