// Choosing the next token. It all happens on the logits' device, so that only one number comes back.
import * as m from "../index.js";
import { COUNT, numberIn } from "./options.js";

export interface SamplingOptions {
  /** Divides the logits. At 0 the likeliest token is taken; that is the default, but with `topK` or `topP` it is 1. */
  temperature?: number | undefined;
  /** Draws among this many of the likeliest tokens. */
  topK?: number | undefined;
  /** Draws among the fewest of the likeliest tokens whose probabilities reach this sum. */
  topP?: number | undefined;
}

export const SAMPLING_OPTIONS = {
  temperature: numberIn("from 0 up", (value) => value >= 0 && value < Infinity),
  topK: COUNT,
  topP: numberIn("above 0 and at most 1", (value) => value > 0 && value <= 1),
};

/** Below this, dividing by the temperature could overflow, and the likeliest token would win anyway. */
const COLDEST = 1e-6;

/** The id of the next token, as a tensor of one element, given a vector of logits. `manualSeed` makes it repeatable. */
export function sample(logits: m.Tensor, { temperature, topK, topP }: SamplingOptions): m.Tensor {
  temperature ??= topK === undefined && topP === undefined ? 0 : 1;
  if (temperature < COLDEST) return m.argmax(logits);
  const cutsTail = topP !== undefined && topP < 1;
  const best = topK !== undefined || cutsTail ? m.topk(logits, Math.min(topK ?? Infinity, logits.numel)) : undefined;
  let chances = m.softmax(m.div(best?.values ?? logits, temperature), 0);
  if (cutsTail) chances = m.mul(chances, m.lt(m.sub(m.cumsum(chances, 0), chances), topP));
  // The first token at which the running sum reaches a draw from (0, total].
  const running = m.cumsum(chances, 0);
  const draw = m.mul(m.select(running, 0, -1), m.sub(1, m.rand([1], { device: logits.device })));
  const place = m.sum(m.lt(running, draw), 0, true);
  return best === undefined ? place : m.gather(best.indices, 0, place);
}
