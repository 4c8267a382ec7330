// The attention operators of ONNX Runtime's own domain, which its optimiser and its model builder write.
import * as m from "../../index.js";
import { asBias, attend, causalMask, extended, joinHeads, rotate, splitHeads } from "./attention.js";
import { type Attributes, NUMBER, NUMBERS, oneOf, operator, required, type Table, UNREAD } from "./define.js";
import { writeAt } from "./indexing.js";
import { affine } from "./products.js";
import { count, F, padded, requireRank } from "./shared.js";

const MASKED = { mask_filter_value: -10000, num_heads: required(NUMBER), scale: NUMBER, unidirectional: 0 };

/** Which keys each query may see. The mask gives each row's length, its end and its start, or a 1 for each such key. */
function visibleKeys(mask: m.Tensor, batch: number, keys: number): m.Tensor {
  requireRank("the mask", mask, 1, 2, 3);
  if (mask.ndim > 1) return (mask.ndim === 2 ? mask.unsqueeze(1) : mask).unsqueeze(1).gt(0);
  if (mask.numel !== batch && mask.numel !== 2 * batch)
    throw new m.ShapeError(`a mask of ${mask.numel} numbers for a batch of ${batch} is not supported`);
  const [at, [ends, starts]] = [count(keys, mask.device), mask.reshape([-1, batch, 1, 1, 1]).unbind(0)];
  return starts ? at.lt(ends).logicalAnd(at.ge(starts)) : at.lt(ends);
}

function maskedAttention(
  [query, key, value]: m.Tensor[],
  mask: m.Tensor | undefined,
  bias: m.Tensor | undefined,
  attributes: Attributes<typeof MASKED>,
): m.Tensor {
  const { mask_filter_value, scale, unidirectional } = attributes;
  const offset = unidirectional && query.shape[2] > 1 ? key.shape[2] - query.shape[2] : undefined;
  if (mask === undefined)
    return joinHeads(attend(query, key, value, { biases: [bias], causalOffset: offset, scale })[0]);
  const padding = asBias(visibleKeys(mask, query.shape[0], key.shape[2]), "float32", mask_filter_value);
  return joinHeads(
    attend(query, key, value, {
      biases: [bias, padding, offset === undefined ? undefined : causalMask(query, key, offset)],
      scale,
    })[0],
  );
}

/** The rows of the tables of cosines and sines for `[batch, length]` positions. */
const anglesAt = (positions: m.Tensor, ...tables: m.Tensor[]) =>
  tables.map((table) => F.embedding(positions, table)) as [m.Tensor, m.Tensor];

const GROUPED = {
  causal: oneOf(1),
  do_rotary: 0,
  k_quant_type: oneOf("NONE"),
  v_quant_type: oneOf("NONE"),
  kv_num_heads: required(NUMBER),
  local_window_size: -1,
  num_heads: required(NUMBER),
  qk_output: oneOf(0),
  rotary_interleaved: 0,
  scale: NUMBER,
  sliding_window_cache: oneOf(0),
  smooth_softmax: 0,
  softcap: 0,
};

export const MICROSOFT_ATTENTION: Table = {
  "com.microsoft.Attention": operator(
    "tensor tensor tensor? tensor? tensor? tensor?",
    {
      ...MASKED,
      do_rotary: oneOf(0),
      past_present_share_buffer: oneOf(0),
      qkv_hidden_sizes: NUMBERS,
      rotary_embedding_dim: UNREAD,
    },
    ([x, weights, bias, mask, past, added], attributes, { outputs }) => {
      const parts = affine(x, weights, bias).split(attributes.qkv_hidden_sizes ?? weights.shape[1] / 3, 2);
      const [query, ...fresh] = parts.map((part) => splitHeads(part, attributes.num_heads));
      const cached = fresh.map((part, at) => extended(past?.select(0, at), part));
      return [maskedAttention([query, ...cached], mask, added, attributes), outputs > 1 ? m.stack(cached) : undefined];
    },
    { outputs: 2 },
  ),
  "com.microsoft.MultiHeadAttention": operator(
    "tensor tensor? tensor? tensor? tensor? tensor? tensor? tensor?",
    MASKED,
    ([q, k, v, bias, mask, added, ...past], attributes) => {
      // Packed inputs are `[batch, length, heads, 2 or 3, size]`.
      const parts = [q, k, v].flatMap((x) => (x?.ndim === 5 ? x.unbind(3).map((part) => part.flatten(2)) : (x ?? [])));
      if (parts.length !== 3) throw new m.ValueError("expected a query, a key and a value");
      const width = parts[0].shape[2];
      const biases = bias?.split([width, width, bias.numel - 2 * width]);
      // A key and a value that come split into heads have had their bias already.
      const [query, ...fresh] = parts.map((x, at) =>
        splitHeads(biases && x.ndim === 3 ? x.add(biases[at]) : x, attributes.num_heads),
      );
      const cached = fresh.map((part, at) => extended(past[at], part));
      return [maskedAttention([query, ...cached], mask, added, attributes), ...cached];
    },
    { outputs: 3 },
  ),
  "com.microsoft.GroupQueryAttention": operator(
    "tensor tensor? tensor? tensor? tensor? tensor number tensor? tensor? tensor? tensor? tensor?",
    GROUPED,
    ([q, k, v, pastKey, pastValue, lasts, total, cosines, sines, positionIds, bias, sinks], attributes, { device }) => {
      const { num_heads, kv_num_heads, local_window_size, scale, softcap } = attributes;
      let [query, key, value] =
        k && v
          ? [splitHeads(q, num_heads), splitHeads(k, kv_num_heads), splitHeads(v, kv_num_heads)]
          : splitHeads(q, num_heads + 2 * kv_num_heads).split([num_heads, kv_num_heads, kv_num_heads], 1);
      const length = query.shape[2];
      // Each row of the batch has its own length, which is never read, so that a GPU need not wait. A first prompt starts
      // at 0, and is padded at its end.
      const last = lasts.long().reshape([-1, 1]);
      const positions = count(length, device).add(length === total ? m.zerosLike(last) : last.add(1 - length));
      if (attributes.do_rotary) {
        if (!cosines || !sines) throw new m.ValueError("do_rotary needs cos_cache and sin_cache");
        const angles = anglesAt(positionIds && length !== total ? positionIds : positions, cosines, sines);
        [query, key] = [query, key].map((x) =>
          rotate(x, ...angles, attributes.rotary_interleaved !== 0, 2 * cosines.shape[1]),
        );
      }
      // The cache is either as long as the past, or a buffer with room for the longest sequence.
      const cached = [key, value].map((fresh, at) => {
        const past = [pastKey, pastValue][at] ?? fresh.narrow(2, 0, 0);
        return writeAt(padded(past, 2, [0], [Math.max(total - past.shape[2], 0)]), 2, positions, fresh);
      });
      const [keys, own] = [count(total, device), positions.unsqueeze(1).unsqueeze(3)];
      const visible =
        local_window_size > 0 ? keys.le(own).logicalAnd(keys.gt(own.sub(local_window_size))) : keys.le(own);
      const [seenKeys, seenValues] = cached.map((cache) => cache.narrow(2, 0, total));
      const smooth = attributes.smooth_softmax > 0 ? m.zeros([1], "float32", { device }) : undefined;
      const [result] = attend(query, seenKeys, seenValues, {
        biases: [visible, bias],
        scale,
        softcap,
        sinks: sinks ?? smooth,
      });
      return [joinHeads(result), ...cached];
    },
    { outputs: 3 },
  ),
  "com.microsoft.RotaryEmbedding": operator(
    "tensor tensor tensor tensor",
    { interleaved: 0, is_packed_batching: oneOf(0), num_heads: 0, rotary_embedding_dim: 0, scale: oneOf(1) },
    ([x, given, cosines, sines], { interleaved, num_heads, rotary_embedding_dim }, { device }) => {
      const heads = splitHeads(x, num_heads || x.shape[2] / (2 * cosines.shape[1]));
      // A single position is that of the first step.
      const positions =
        given.ndim === 2 && given.numel > 1 ? given : count(heads.shape[2], device).add(given.reshape([1, 1]));
      const turned = rotate(heads, ...anglesAt(positions, cosines, sines), interleaved !== 0, rotary_embedding_dim);
      return x.ndim === 3 ? joinHeads(turned) : turned;
    },
  ),
};
