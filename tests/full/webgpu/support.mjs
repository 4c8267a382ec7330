// What the checks in a page share.
import * as m from "margay";

/** A device with WebGPU's default limits. */
export async function requestDevice(descriptor) {
  return (await navigator.gpu.requestAdapter()).requestDevice(descriptor);
}

export async function setUp(asHardware) {
  if (!asHardware) return m.init({ device: "webgpu" });
  const device = await requestDevice({ requiredFeatures: ["subgroups"] });
  Object.defineProperty(device, "adapterInfo", { value: {} });
  return m.init({ device });
}

export function ok(holds, what) {
  if (!holds) throw new Error(what);
}

const show = (value) =>
  JSON.stringify(value, (_, item) => (ArrayBuffer.isView(item) ? Array.from(item, String).map(Number) : item));

export function same(actual, expected) {
  ok(show(actual) === show(expected), `got ${show(actual)}, expected ${show(expected)}`);
}

export async function refuses(action, Class, pattern) {
  const error = await (async () => action())().then(
    () => undefined,
    (error) => error,
  );
  ok(error instanceof Class && pattern.test(error.message), `expected ${Class.name} ${pattern}, got ${error}`);
}

/** Without `compares`, `agree` only queues its work on the GPU. */
export const settings = { compares: true };

const elementsOf = (tensor) => (tensor.isFloatingPoint() ? tensor.cast("float32") : tensor.contiguous()).data();

/**
 * Runs `body` on copies of CPU tensors on each device, with that as the default. Floats must agree within
 * `atol + rtol · |expected|` and all else exactly, with nothing computed on the CPU for the GPU.
 */
export async function agree(label, inputs, body, { rtol = 2e-6, atol = 0 } = {}) {
  const [answers, before] = [[], m.info().gpu.cpuFallbacks];
  for (const device of settings.compares ? ["cpu", "webgpu"] : ["webgpu"]) {
    await m.init({ device });
    m.manualSeed(7);
    const copies = inputs.map((input) => input.detach().to(device, { copy: true }).requiresGrad_(input.requiresGrad));
    const results = [body(...copies)].flat();
    if (!settings.compares) return;
    for (const result of results) ok(result.device === device, `${label}: a result is on the ${result.device}`);
    answers.push(
      await Promise.all(results.map(async (result) => [`${result.dtype} ${result.shape}`, await elementsOf(result)])),
    );
  }
  ok(m.info().gpu.cpuFallbacks === before, `${label} ran on the CPU: ${show(m.info().gpu.cpuFallbacksByOp)}`);
  for (const [n, [kind, expected]] of answers[0].entries()) {
    const [actualKind, actual] = answers[1][n];
    ok(actualKind === kind, `${label}[${n}] is ${actualKind}, not ${kind}`);
    const isFloat = expected instanceof Float32Array;
    const at = expected.findIndex((want, at) => {
      const got = actual[at];
      const isNear = isFloat && Number.isFinite(want) && Math.abs(got - want) <= atol + rtol * Math.abs(want);
      return !(got === want || Object.is(got, want) || isNear);
    });
    if (at < 0) continue;
    const operands = inputs.filter((input) => input.numel === expected.length).map((input) => input.flatten().get(at));
    throw new Error(`${label}[${n}] at ${at} (${operands}): got ${actual[at]}, expected ${expected[at]}`);
  }
}

/** Runs every check, and reports all that fail. */
export async function each(items, check) {
  const failures = [];
  for (const item of items) await check(item).catch((error) => failures.push(error.message));
  ok(failures.length === 0, failures.join("\n"));
}

export const onCpu = { device: "cpu" };
