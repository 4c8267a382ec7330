// Choosing the next token. It all happens on the logits' device, so that only one number comes back.
import * as m from "../../index.js";
import { COUNT, checkOptions, listOf, numberIn, POSITIVE, rule, show, wholeFrom } from "../options.js";

export interface SamplingOptions {
  /** Divides the logits. At 0 the likeliest token is taken; that is the default, but with `topK`, `topP` or `minP` it is 1. */
  temperature?: number | undefined;
  /** Draws among this many of the likeliest tokens, or with `Infinity` among all. */
  topK?: number | undefined;
  /** Draws among the fewest of the likeliest tokens whose probabilities reach this sum. */
  topP?: number | undefined;
  /** Draws among the tokens whose probability is at least this share of the likeliest one's. */
  minP?: number | undefined;
  /** Divides the positive logits of the tokens that came before, and multiplies their negative ones; 1. */
  repetitionPenalty?: number | undefined;
  /** The random stream to draw from, in place of the one that `manualSeed` seeds. */
  generator?: m.Generator | undefined;
}

export const SAMPLING_OPTIONS = {
  temperature: numberIn("from 0 up", (value) => value >= 0 && value < Infinity),
  topK: rule<number>("a whole number from 1 up, or Infinity", (value) => COUNT[1](value) || value === Infinity),
  topP: numberIn("above 0 and at most 1", (value) => value > 0 && value <= 1),
  minP: numberIn("from 0 to 1", (value) => value >= 0 && value <= 1),
  repetitionPenalty: POSITIVE,
  generator: rule("a Generator", (value) => value instanceof m.Generator),
};

/** Below this, dividing by the temperature could overflow, and the likeliest token would win anyway. */
const COLDEST = 1e-6;

/** Whether these options draw at random, and do not just take the likeliest token. */
export const isRandom = ({ temperature, topK, topP, minP }: SamplingOptions): boolean =>
  (temperature ?? ((topK ?? topP ?? minP) === undefined ? 0 : 1)) >= COLDEST;

/** A bool vector with an element for each of `logits`' last dim, true at `ids`. */
export function maskOf(ids: Iterable<number>, { shape, device }: m.Tensor): m.Tensor {
  const index = m.tensor(Int32Array.from(ids), { device });
  return m.zeros(shape.slice(-1), { dtype: "bool", device }).indexFill_(0, index, 1);
}

/** `sample` without its checks and its `tidy`, and with the last dim kept. `seen` is true at the earlier tokens. */
export function draw(given: m.Tensor, options: SamplingOptions, seen: m.Tensor | undefined): m.Tensor {
  const { temperature = 1, topK = Infinity, topP = 1, minP = 0, repetitionPenalty: penalty = 1 } = options;
  const logits = seen ? m.where(seen, m.where(given.lt(0), given.mul(penalty), given.div(penalty)), given) : given;
  if (!isRandom(options)) return m.argmax(logits, -1, true);
  const vocabulary = logits.shape[logits.ndim - 1];
  const best = topK < Infinity || topP < 1 ? m.topk(logits, Math.min(topK, vocabulary)) : undefined;
  let chances = m.softmax(m.div(best?.values ?? logits, temperature), -1);
  if (topP < 1) chances = m.mul(chances, m.lt(m.sub(m.cumsum(chances, -1), chances), topP));
  if (minP > 0) chances = m.mul(chances, m.ge(chances, m.mul(m.amax(chances, -1, true), minP)));
  // The first token at which the running sum reaches a draw from (0, total].
  const running = m.cumsum(chances, -1);
  const total = running.narrow(-1, -1, 1);
  const drawn = m.mul(
    total,
    m.sub(1, m.rand(total.shape, total.dtype, { device: logits.device, generator: options.generator })),
  );
  const place = m.sum(m.lt(running, drawn), -1, true);
  return best === undefined ? place : m.gather(best.indices, -1, place);
}

/**
 * The int64 id of the next token for each row of `[..., vocabulary]` logits. The options act in the order
 * `repetitionPenalty`, `temperature`, `topK`, `topP` and `minP`. The penalty falls on the ids in `previous`.
 */
export function sample(
  logits: m.Tensor,
  options: SamplingOptions & { previous?: readonly number[] | undefined } = {},
): m.Tensor {
  checkOptions("sample", options, { ...SAMPLING_OPTIONS, previous: listOf("token ids", wholeFrom(0)) });
  if (!(logits instanceof m.Tensor) || logits.ndim === 0 || logits.numel === 0) {
    const given = logits instanceof m.Tensor ? `a tensor of shape [${logits.shape.join(", ")}]` : show(logits);
    throw new m.ValueError(`expected [..., vocabulary] logits, not ${given}`, "sample");
  }
  const { previous } = options;
  return m.tidy(() => m.noGrad(() => draw(logits, options, previous && maskOf(previous, logits)).squeeze(-1)));
}
