// The programs in margay: with nothing freed, inside `tidy`, or under `jit`. Each run ends with its result in JavaScript.
import * as m from "../../dist/node/index.mjs";
import { nextTask, PROGRAMS } from "./programs.mjs";

/** `dtype` is that of the float inputs. */
export function prepareIn(dtype, variant, { op, size, inputs: specs }, inputs) {
  const { margay, yields, finish = (_, result) => result.data() } = PROGRAMS[op];
  const tensors = inputs.map(({ data, shape }, at) =>
    m.tensor(data, { shape }).cast(specs[at].classes ? "int64" : dtype),
  );
  const body = margay(m, tensors, size);
  const call = { eager: body, tidy: () => m.tidy(body), jit: m.jit(body) }[variant];
  async function run() {
    if (yields) await nextTask();
    const result = call();
    const values = await finish(m, result);
    if (variant === "tidy") result.dispose();
    return values;
  }
  return { run, result: run, close: () => tensors.map((tensor) => tensor.dispose()) };
}

export async function open({ variant, threads }) {
  m.setNumThreads(threads);
  await m.init();
  return { version: m.version, prepare: (spec, inputs) => prepareIn("float32", variant, spec, inputs) };
}
