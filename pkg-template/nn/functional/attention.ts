// Scaled dot-product attention.
import { joint } from "../../autograd/derivative.js";
import { mode } from "../../autograd/mode.js";
import { ShapeError, showShape, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { cast } from "../../ops/convert.js";
import { commonShape, requireSameDType } from "../../ops/dims.js";
import { draw } from "../../ops/random.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Int } from "../../types.js";
import { asBias, attendInBlocks, isConstant, isFusable, recordedGrads, repeatHeads } from "./attention-scores.js";
import { widened } from "./shared.js";

function checkOperands(query: Tensor, key: Tensor, value: Tensor): void {
  const fits =
    Math.min(query.ndim, key.ndim, value.ndim) >= 2 &&
    query.shape.at(-1) === key.shape.at(-1) &&
    key.shape.at(-2) === value.shape.at(-2);
  if (!fits) {
    const shapes = [query, key, value].map(({ shape }) => showShape(shape)).join(", ");
    throw new ShapeError(`query, key and value must be [..., L, E], [..., S, E] and [..., S, V], not ${shapes}`);
  }
  requireSameDType(query, key);
  requireSameDType(query, value);
}

/** Whether each head of the query has one key and one value, with no broadcasting but that of grouped heads. */
function isPaired({ shape }: Tensor, key: Tensor, value: Tensor, grouped: boolean): boolean {
  const rank = shape.length;
  if (key.ndim !== rank || value.ndim !== rank || (grouped && rank < 3)) return false;
  for (let dim = 0; dim < rank - 2; dim++) {
    const size = key.shape[dim];
    const isShared = dim === rank - 3 && (size === 1 || (grouped && shape[dim] % size === 0));
    if (size !== value.shape[dim] || (size !== shape[dim] && !isShared)) return false;
  }
  return true;
}

P.table.attention.derivative = joint("a b c d e f out out2", (g, context) => {
  const { a: query, b: key, c: value, attributes } = context;
  const [mask, padding, seeds] = (["d", "e", "f"] as const).map((name, at) =>
    context.has(3 + at) ? context[name] : undefined,
  );
  if (!mode.recording)
    return P.attentionGrad(g, query, key, value, context.out, context.out2, mask, padding, seeds, ...attributes);
  const [scale, causal, dropout] = attributes;
  return recordedGrads(g, { query, key, value, mask, padding, seeds, scale, causal, dropout });
});

interface Settings {
  mask: Tensor | undefined;
  /** A second mask. The two are never added to each other, since their sum may be as large as the scores. */
  padding?: Tensor | undefined;
  causal: Int | undefined;
  dropout: number;
  scale?: number | undefined;
  grouped?: boolean;
}

/** `scaledDotProductAttention`, for any combination of masks. */
export function attend(query: Tensor, key: Tensor, value: Tensor, settings: Settings): Tensor {
  const { causal, dropout, scale = 1 / Math.sqrt(query.shape[query.ndim - 1]), grouped = false } = settings;
  if (!(dropout >= 0 && dropout <= 1)) throw new ValueError(`the probability must be between 0 and 1, not ${dropout}`);
  let [q, k, v] = [widened(query), widened(key), widened(value)];
  if (!isPaired(q, k, v, grouped)) {
    const operands = grouped ? [q, repeatHeads(k, q), repeatHeads(v, q)] : [q, k, v];
    const batch = commonShape(operands.map(({ shape }) => shape.slice(0, -2)));
    [q, k, v] = operands.map((x) => P.expand(x, [...batch, ...x.shape.slice(-2)]));
  }
  const [mask, padding] = [
    settings.mask && asBias(settings.mask, q.dtype),
    settings.padding && asBias(settings.padding, q.dtype),
  ];
  const seeds = dropout === 0 ? undefined : draw(q.shape.with(-1, 1), "bits", "int32");
  if (isFusable(q) && isFusable(v) && isConstant(mask) && isConstant(padding))
    return cast(P.attention(q, k, v, mask, padding, seeds, scale, causal, dropout)[0], query.dtype);
  if (grouped) [k, v] = [repeatHeads(k, q), repeatHeads(v, q)];
  return cast(
    attendInBlocks({ query: q, key: k, value: v, mask, padding, seeds, scale, causal, dropout }),
    query.dtype,
  );
}

/**
 * `softmax(scale * query keyᵀ + mask) value`, for `[..., L, E]`, `[..., S, E]` and `[..., S, V]`.
 *
 * A bool `attnMask` is true where a query may attend, and a float one is added to the scores; a query that may attend
 * nowhere gives zeros. `isCausal` lets query `i` attend to the keys up to `i + causalOffset`; after a cache of earlier
 * keys, that offset is `S - L`. `scale` is `1 / sqrt(E)` unless given. With `enableGqa`, key and value may have fewer
 * heads (dim -3) than the query.
 *
 * @op nn.functional
 */
export function scaledDotProductAttention(
  query: Tensor,
  key: Tensor,
  value: Tensor,
  attnMask?: Tensor,
  dropoutP = 0,
  isCausal = false,
  scale?: number,
  enableGqa = false,
  causalOffset: Int = 0,
): Tensor {
  checkOperands(query, key, value);
  if (isCausal && attnMask !== undefined) throw new ValueError("give attnMask or isCausal, not both");
  if (!isCausal && causalOffset !== 0) throw new ValueError("causalOffset needs isCausal");
  const causal = isCausal ? causalOffset : undefined;
  return attend(query, key, value, { mask: attnMask, causal, dropout: dropoutP, scale, grouped: enableGqa });
}
