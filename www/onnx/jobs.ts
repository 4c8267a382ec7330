// The ONNX panel's worker, which runs a model on inputs that it makes up.
import * as m from "margay";
import { loadOnnx, type OnnxValue, type ValueInfo } from "margay/onnx";
import { causeOf, holder, type News } from "../models/holder.js";
import { type Context, Problem } from "../work/protocol.js";

export interface Source {
  /** Tells one drop from another. */
  id: number;
  name: string;
  model: File | string;
  externalData: Record<string, File>;
}

const MAX_ELEMENTS = 50_000_000;
const SHOWN_ELEMENTS = 6;
/** A model is run again, to time it without its first run's set-up, up to so many times and for so long. */
const [REPEATS, REPEAT_MS] = [5, 1000];

const modelOf = holder(({ model, externalData }: Source, options) => loadOnnx(model, { ...options, externalData }));

export async function describe(source: Source, context: Context<News>) {
  const model = await modelOf(source, context);
  return { inputs: [...model.inputs] };
}

/** Made on the CPU, so that both devices get the same numbers. */
function madeUp({ dtype = "float32", isSequence }: ValueInfo, shape: number[]): OnnxValue {
  const tensor = /float/.test(dtype)
    ? m.rand(shape, { device: "cpu" }).to(dtype)
    : m.ones(shape, { dtype, device: "cpu" });
  return isSequence ? [tensor] : tensor;
}

async function summary(name: string, tensor: m.Tensor) {
  const values = (await (/^b?float(8|16)/.test(tensor.dtype) ? tensor.float() : tensor).data()) as ArrayLike<
    number | bigint
  >;
  let [least, most, sum] = [Infinity, -Infinity, 0];
  for (let at = 0; at < values.length; at++) {
    const value = Number(values[at]);
    least = Math.min(least, value);
    most = Math.max(most, value);
    sum += value;
  }
  const first = Array.from({ length: Math.min(values.length, SHOWN_ELEMENTS) }, (_, at) => Number(values[at]));
  const count = values.length;
  return { name, dtype: tensor.dtype, shape: [...tensor.shape], count, first, least, most, mean: sum / count };
}

export type Summary = Awaited<ReturnType<typeof summary>>;

export async function run({ source, shapes }: { source: Source; shapes: number[][] }, context: Context<News>) {
  const count = shapes.reduce((sum, shape) => sum + shape.reduce((product, size) => product * size, 1), 0);
  if (count > MAX_ELEMENTS) {
    const [given, most] = [count, MAX_ELEMENTS].map((number) => number.toLocaleString("en"));
    throw new Problem(`The inputs are too large: they have ${given} elements, and the limit is ${most}.`);
  }
  const model = await modelOf(source, context);
  context.emit({ working: "Running…" });
  m.manualSeed(0);
  const inputs = Object.fromEntries(model.inputs.map((info, at) => [info.name, madeUp(info, shapes[at])]));

  async function timed() {
    const began = performance.now();
    const results = model.forward<Record<string, OnnxValue>>(inputs);
    await m.synchronize();
    const ms = performance.now() - began;
    const named = Object.entries(results).flatMap(([name, value]): [string, m.Tensor][] =>
      value instanceof m.Tensor ? [[name, value]] : (value ?? []).map((item, at) => [`${name}[${at}]`, item]),
    );
    return { named, ms };
  }

  try {
    const first = await timed();
    const outputs = await Promise.all(first.named.map(([name, tensor]) => summary(name, tensor)));
    const times: number[] = [];
    for (let spent = first.ms; times.length < REPEATS && spent < REPEAT_MS; spent += times[0])
      times.unshift((await timed()).ms);
    return {
      outputs,
      device: m.info().device,
      firstMs: first.ms,
      laterMs: times.sort((a, b) => a - b).at(times.length >> 1),
    };
  } catch (error) {
    if (!(error instanceof m.MargayError) || error instanceof m.DeviceError) throw error;
    throw new Problem(`The model did not run on these inputs: ${causeOf(error)}`);
  }
}
