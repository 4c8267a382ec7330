// The standard attention operators and rotary positions, and the parts that Microsoft's operators share with them.
import * as m from "../../index.js";
import type { Graph } from "../graph/graph.js";
import { type Attributes, DTYPE, GRAPH, NUMBER, oneOf, operator, required, type Table, UNREAD } from "./define.js";
import { count, F, padded, requireRank, span, widened } from "./shared.js";

/** `[batch, length, heads * size]` as `[batch, heads, length, size]`. A tensor of four dims is that already. */
export function splitHeads(x: m.Tensor, heads: number | undefined): m.Tensor {
  requireRank("a tensor of heads", x, 3, 4);
  if (x.ndim === 4) return x;
  if (!heads) throw new m.ValueError("a tensor of three dims needs the number of heads");
  return x.unflatten(2, [heads, x.shape[2] / heads]).transpose(1, 2);
}

export const joinHeads = (x: m.Tensor): m.Tensor => x.transpose(1, 2).flatten(2);

/** Repeats each head of a key or a value for the heads of the query that share it. */
const repeatHeads = (x: m.Tensor, { shape }: m.Tensor): m.Tensor =>
  x.shape[1] === shape[1] ? x : x.repeatInterleave(shape[1] / x.shape[1], 1);

/** A bool mask as what it adds to the scores: 0 where it is true. */
export const asBias = (mask: m.Tensor, dtype: m.DType, hidden = -Infinity): m.Tensor =>
  mask.dtype === "bool" ? m.where(mask, m.zeros([], { dtype, device: mask.device }), hidden) : mask.to(dtype);

/** Whether each query may see each key, if it may see those up to `offset` after its own place. */
export const causalMask = (query: m.Tensor, key: m.Tensor, offset: number): m.Tensor =>
  count(query.shape[2], query.device).add(offset).unsqueeze(1).ge(count(key.shape[2], key.device));

export interface Attending {
  /** What is added to the scores. */
  readonly biases: readonly (m.Tensor | undefined)[];
  /** If the attention is causal, how many keys come before the first query. */
  readonly causalOffset?: number | undefined;
  readonly scale?: number | undefined;
  /** If above 0, the scores are squashed to within this. */
  readonly softcap?: number;
  /** For each head, the score of a further key that has no value. */
  readonly sinks?: m.Tensor | undefined;
  /** Whether the scores are wanted too, which rules the fused kernel out. */
  readonly keepsScores?: boolean;
}

/** Attention over `[batch, heads, length, size]`. After the result come the scores: raw, capped, biased and normalised. */
export function attend(query: m.Tensor, key: m.Tensor, value: m.Tensor, how: Attending): m.Tensor[] {
  const { causalOffset, softcap = 0, sinks } = how;
  const scale = how.scale || 1 / Math.sqrt(query.shape[3]);
  const isFused = softcap <= 0 && sinks === undefined && !how.keepsScores;
  const biases = how.biases.filter((bias) => bias !== undefined);
  if (causalOffset !== undefined) {
    if (isFused && biases.length === 0)
      return [F.scaledDotProductAttention(query, key, value, { isCausal: true, causalOffset, scale, enableGqa: true })];
    biases.push(causalMask(query, key, causalOffset));
  }
  const added = biases.map((bias) => asBias(bias, query.dtype === "float64" ? "float64" : "float32"));
  const bias = added.length === 0 ? undefined : added.reduce((total, term) => total.add(term));
  if (isFused) return [F.scaledDotProductAttention(query, key, value, bias, { scale, enableGqa: true })];
  const raw = widened(query)
    .matmul(widened(repeatHeads(key, query)).mT)
    .mul(scale);
  const capped = softcap > 0 ? raw.div(softcap).tanh().mul(softcap) : raw;
  const biased = bias ? capped.add(bias) : capped;
  const all = sinks
    ? m.cat(
        [
          biased,
          sinks
            .to(biased.dtype)
            .reshape([-1, 1, 1])
            .expand([...biased.shape.slice(0, 3), 1]),
        ],
        3,
      )
    : biased;
  const weights = all.softmax(3).narrow(3, 0, key.shape[2]);
  return [weights.matmul(widened(repeatHeads(value, query))), raw, capped, biased, weights].map((x) =>
    x.to(query.dtype),
  );
}

/** Turns the leading elements of each head of `[batch, heads, length, size]` by the angles of `[batch, length, pairs]`. */
export function rotate(x: m.Tensor, cos: m.Tensor, sin: m.Tensor, isInterleaved: boolean, given = 0): m.Tensor {
  const [size, width] = [x.shape[3], given || x.shape[3]];
  const [c, s] = [cos, sin].map((angles) => angles.narrow(2, 0, width / 2).unsqueeze(1));
  const turned = F.rotaryEmbedding(x.narrow(3, 0, width), c, s, isInterleaved);
  return width === size ? turned : m.cat([turned, x.narrow(3, width, size - width)], 3);
}

export const extended = (past: m.Tensor | undefined, fresh: m.Tensor): m.Tensor =>
  past ? m.cat([past, fresh], 2) : fresh;

const LINEAR_ATTENTION = {
  chunk_size: UNREAD,
  kv_num_heads: required(NUMBER),
  q_num_heads: required(NUMBER),
  scale: 0,
  update_rule: oneOf("gated_delta", "linear", "gated", "delta"),
};

/** Each head keeps a `[key size, value size]` matrix, which every step decays, adds to and reads. */
function linearAttention(
  given: [m.Tensor, m.Tensor, m.Tensor, m.Tensor?, m.Tensor?, m.Tensor?],
  attributes: Attributes<typeof LINEAR_ATTENTION>,
): m.Tensor[] {
  const [[query, key, value, past, decay, beta], { kv_num_heads: heads, update_rule: rule }] = [given, attributes];
  if ((rule.includes("gated") && !decay) || (rule.includes("delta") && !beta))
    throw new m.ValueError(`the rule ${rule} lacks its decay or its beta`);
  // The query's heads that share a state are the rows of one matrix.
  const q = splitHeads(widened(query), attributes.q_num_heads).unflatten(1, [heads, -1]);
  const [k, v] = [key, value].map((x) => splitHeads(widened(x), heads));
  const kept = decay && rule.includes("gated") ? splitHeads(widened(decay), heads).exp() : undefined;
  const rates = beta && rule.includes("delta") ? splitHeads(widened(beta), beta.shape[2]) : undefined;
  let state = past
    ? widened(past).clone()
    : m.zeros([k.shape[0], heads, k.shape[3], v.shape[3]], { dtype: k.dtype, device: k.device });
  const outputs = span(0, k.shape[2]).map((time) => {
    const [next, output] = m.tidy(() => {
      const row = (x: m.Tensor): m.Tensor => x.narrow(2, time, 1);
      const decayed = kept ? state.mul(row(kept).mT) : state;
      const change = rates ? row(v).sub(row(k).matmul(decayed)).mul(row(rates)) : row(v);
      const next = decayed.addcmul(row(k).mT, change);
      return [next, q.select(3, time).matmul(next)];
    });
    state.dispose();
    state = next;
    return output.flatten(1);
  });
  const output = m.stack(outputs, 1).mul(attributes.scale || 1 / Math.sqrt(k.shape[3]));
  return [output.to(query.dtype), state.to((past ?? query).dtype)];
}

export const ATTENTION: Table = {
  Attention: operator(
    "tensor tensor tensor tensor? tensor? tensor? tensor?",
    // The softmax is taken in float32 or wider, whatever `softmax_precision` says.
    {
      is_causal: 0,
      kv_num_heads: NUMBER,
      q_num_heads: NUMBER,
      qk_matmul_output_mode: oneOf(0, 1, 2, 3),
      scale: NUMBER,
      softcap: 0,
      softmax_precision: DTYPE,
    },
    ([q, k, v, mask, pastKey, pastValue, lengths], attributes, { outputs }) => {
      const { is_causal, kv_num_heads, scale, softcap } = attributes;
      const query = splitHeads(q, attributes.q_num_heads);
      const [key, value] = [
        extended(pastKey, splitHeads(k, kv_num_heads)),
        extended(pastValue, splitHeads(v, kv_num_heads)),
      ];
      // A mask that is too short hides the keys after its end.
      const whole =
        mask &&
        padded(
          mask,
          mask.ndim - 1,
          [0],
          [key.shape[2] - mask.shape[mask.ndim - 1]],
          mask.dtype === "bool" ? false : -Infinity,
        );
      const unpadded = lengths && count(key.shape[2], key.device).lt(lengths.reshape([-1, 1, 1, 1]));
      const causalOffset = is_causal ? (pastKey?.shape[2] ?? 0) : undefined;
      const [result, ...scores] = attend(query, key, value.to(query.dtype), {
        biases: [whole, unpadded],
        causalOffset,
        scale,
        softcap,
        keepsScores: outputs > 3,
      });
      return [q.ndim === 3 ? joinHeads(result) : result, key, value, scores[attributes.qk_matmul_output_mode]];
    },
    { outputs: 4 },
  ),
  RotaryEmbedding: operator(
    "tensor tensor tensor tensor?",
    { interleaved: 0, num_heads: NUMBER, rotary_embedding_dim: 0 },
    ([x, cosines, sines, positions], attributes) => {
      const [cos, sin] = [cosines, sines].map((table) => (positions ? F.embedding(positions, table) : table));
      const turned = rotate(
        splitHeads(x, attributes.num_heads),
        cos,
        sin,
        attributes.interleaved !== 0,
        attributes.rotary_embedding_dim,
      );
      return x.ndim === 3 ? joinHeads(turned) : turned;
    },
  ),
  LinearAttention: operator("tensor tensor tensor tensor? tensor? tensor?", LINEAR_ATTENTION, linearAttention, {
    outputs: 2,
  }),
  "ai.onnx.preview.FlexAttention": operator(
    "tensor tensor tensor",
    { prob_mod: GRAPH, scale: NUMBER, score_mod: GRAPH, softmax_precision: DTYPE },
    ([query, key, value], { prob_mod, scale, score_mod, softmax_precision }, call) => {
      for (const x of [query, key, value]) requireRank("each of Q, K and V", x, 4);
      const modified = (x: m.Tensor, graph: Graph | undefined): m.Tensor =>
        graph ? call.tensor(call.run(graph, [x])[0]) : x;
      const scores = widened(query)
        .matmul(widened(repeatHeads(key, query)).mT)
        .mul(scale ?? 1 / Math.sqrt(query.shape[3]));
      const weights = modified(modified(scores.to(softmax_precision ?? scores.dtype), score_mod).softmax(3), prob_mod);
      return weights
        .to(scores.dtype)
        .matmul(widened(repeatHeads(value, query)))
        .to(query.dtype);
    },
    { folds: false },
  ),
};
