// A transformer layer in which tokens see both ways. The text encoders, ViT and Whisper's encoder are made of these.
import * as m from "../../index.js";
import type { Activation } from "../activations.js";
import type { Settings } from "../files/settings.js";
import { inPieces, Stepped, type Steps } from "../serving/steps.js";

const { LayerNorm, Linear, functional: F } = m.nn;

export interface LayerConfig {
  readonly width: number;
  /** The width inside the feed-forward part. */
  readonly hidden: number;
  readonly heads: number;
  readonly eps: number;
  readonly activation: Activation;
  /** Whether a norm comes before each part, and not after its residual sum. */
  readonly normsFirst?: boolean;
  /** Whether the input comes normalised, so that there is no norm before the attention. */
  readonly skipsFirstNorm?: boolean;
  /** Whether `up` gives twice the hidden width, of which the second half multiplies the activated first. */
  readonly isGated?: boolean;
  /** Whether one matrix gives the queries, the keys and the values. */
  readonly isFused?: boolean;
  /** The parts that have no bias. `"queryValue"` and `"key"` come before attention, and `"merge"` after it. */
  readonly unbiased?: readonly ("queryValue" | "key" | "merge" | "feedForward" | "norms")[];
}

export function requireWholeHeads(json: Settings, { width, heads }: { width: number; heads: number }): void {
  if (width % heads !== 0) throw json.fault(`${heads} heads do not divide a width of ${width}`);
}

/** Consecutive tokens. */
export type Span = readonly [start: number, count: number];

/** How the tokens of one batch see each other. */
export interface Sight {
  /** `[batch, length]`, false at padding. */
  readonly mask?: m.Tensor | undefined;
  /** A token sees no further than this to either side. */
  readonly reach?: number | undefined;
  /** Added to the scores, as `[heads, length, length]`. */
  readonly bias?: m.Tensor | undefined;
  /** Encodes positions in the `[batch, heads, count, size]` queries or keys of a span. */
  rotate?(x: m.Tensor, span: Span): m.Tensor;
}

/** The queries that are masked together where tokens see only their neighbours. It keeps the cost linear in the length. */
const LOCAL_QUERIES = 256;

function maskOf({ mask, reach, bias }: Sight, queries: Span, keys: Span, device: m.Device): m.Tensor | undefined {
  let visible = mask
    ?.narrow(1, ...keys)
    .unsqueeze(1)
    .unsqueeze(1);
  if (reach !== undefined) {
    const offset = queries[0] - keys[0];
    const all = m.ones([queries[1], keys[1]], { dtype: "bool", device });
    const near = all.tril(offset + reach).triu(offset - reach);
    visible = visible?.logicalAnd(near) ?? near;
  }
  const added = bias?.narrow(1, ...queries).narrow(2, ...keys);
  return added && visible ? m.where(visible, added, -Infinity) : (added ?? visible);
}

/** Splits `[batch, length, heads * size]` into `[batch, heads, length, size]`. */
export const asHeads = (x: m.Tensor, heads: number): m.Tensor => x.unflatten(2, [heads, -1]).transpose(1, 2);

export class EncoderLayer extends Stepped<[x: m.Tensor, sight: Sight]> {
  query?: m.nn.Linear;
  key?: m.nn.Linear;
  value?: m.nn.Linear;
  qkv?: m.nn.Linear;
  merge: m.nn.Linear;
  attentionNorm?: m.nn.LayerNorm;
  up: m.nn.Linear;
  down: m.nn.Linear;
  outputNorm: m.nn.LayerNorm;

  constructor(readonly config: LayerConfig) {
    super();
    const { width, hidden, eps, unbiased = [] } = config;
    const has = (part: (typeof unbiased)[number]) => !unbiased.includes(part);
    if (config.isFused) {
      this.qkv = new Linear(width, 3 * width, has("queryValue"));
    } else {
      this.query = new Linear(width, width, has("queryValue"));
      this.key = new Linear(width, width, has("key"));
      this.value = new Linear(width, width, has("queryValue"));
    }
    this.merge = new Linear(width, width, has("merge"));
    if (!config.skipsFirstNorm) this.attentionNorm = new LayerNorm(width, { eps, bias: has("norms") });
    this.up = new Linear(width, config.isGated ? 2 * hidden : hidden, has("feedForward"));
    this.down = new Linear(hidden, width, has("feedForward"));
    this.outputNorm = new LayerNorm(width, { eps, bias: has("norms") });
  }

  #project(input: m.Tensor): m.Tensor[] {
    const x = (this.config.normsFirst && this.attentionNorm?.forward(input)) || input;
    const parts = this.qkv?.forward(x).chunk(3, 2) ?? [this.query, this.key, this.value].map((one) => one?.forward(x));
    return parts.map((part) => asHeads(part as m.Tensor, this.config.heads));
  }

  /** From the sum after the attention: what the layer's last sum adds to, and the feed-forward part's activations. */
  #widen(sum: m.Tensor): m.Tensor[] {
    const { activation, isGated, normsFirst } = this.config;
    const residual = normsFirst ? sum : (this.attentionNorm?.forward(sum) ?? sum);
    const wide = this.up.forward(normsFirst ? this.outputNorm.forward(sum) : residual);
    if (!isGated) return [residual, activation(wide)];
    const [input, gate] = wide.chunk(2, 2);
    return [residual, activation(input).mul(gate)];
  }

  #finish(residual: m.Tensor, active: m.Tensor): m.Tensor {
    const sum = this.down.forward(active).add(residual);
    return this.config.normsFirst ? sum : this.outputNorm.forward(sum);
  }

  /** @internal Once all keys and values exist, the rest of the layer can run on any span of tokens by itself. */
  *steps(x: m.Tensor, sight: Sight): Steps<m.Tensor> {
    const [{ device, shape }, { hidden, isGated }] = [x, this.config];
    const [batch, length, width] = shape;
    const { reach = length, rotate } = sight;
    const part = (of: m.Tensor, dim: number, span: Span) => (span[1] === length ? of : of.narrow(dim, ...span));
    const projecting = { length, device, dim: 2, work: 3 * batch * width * width };
    const [queries, keys, values] = yield* inPieces(projecting, (...span) => {
      const [q, k, v] = this.#project(part(x, 1, span));
      return rotate ? [rotate(q, span), rotate(k, span), v] : [q, k, v];
    });
    const most = reach < length ? LOCAL_QUERIES : length;
    const work =
      batch * width * Math.max(width + 2 * Math.min(length, most + 2 * reach), isGated ? 2 * hidden : hidden);
    const attend = (...span: Span): m.Tensor[] => {
      const first = Math.max(span[0] - reach, 0);
      const seen: Span = [first, Math.min(span[0] + span[1] + reach, length) - first];
      const [q, k, v] = [part(queries, 2, span), part(keys, 2, seen), part(values, 2, seen)];
      const attended = F.scaledDotProductAttention(q, k, v, maskOf(sight, span, seen, device));
      return [this.merge.forward(attended.transpose(1, 2).flatten(2)).add(part(x, 1, span))];
    };
    const [result] = yield* inPieces(
      { length, device, dim: 1, work, most },
      attend,
      ([sum]) => this.#widen(sum),
      ([residual, active]) => [this.#finish(residual, active)],
    );
    return result;
  }
}

/** Gives a tensor's key from its name in a file: the first pattern that matches is replaced. Other tensors keep their names. */
export const renaming =
  (rules: readonly (readonly [pattern: RegExp, key: string | undefined])[]) =>
  (name: string): string | undefined => {
    const rule = rules.find(([pattern]) => pattern.test(name));
    return rule === undefined ? name : rule[1] && name.replace(rule[0], rule[1]);
  };

/** Rules for `renaming` that take each part of a layer, named under `layers.N`, to its field. `layers` is a pattern. */
export const layerRules = (layers: string, parts: Readonly<Record<string, string>>, key = "layers") =>
  Object.entries(parts).map(
    ([field, part]) => [new RegExp(`^${layers}\\.(\\d+)\\.${part}\\.(?=\\w+$)`), `${key}.$1.${field}.`] as const,
  );
