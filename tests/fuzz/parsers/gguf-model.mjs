// Tiny random language models in GGUF, with a plain decoder and plain tokenizers to compare them with.
import assert from "node:assert/strict";
import * as m from "margay";
import { languageModel } from "margay/models";
import { ggufFile, ggufText, u32, u64 } from "../../quick/io/support.mjs";
import { assertClose } from "../../support/assert.mjs";
import { outcomeOf, REFUSED, shuffled, times } from "./checks.mjs";
import { damagedBytes, EDGES } from "./damage.mjs";

const SPECIALS = ["<unk>", "<s>", "</s>"];

/** Joins neighbours while any have a rank, the lowest and then the leftmost first. */
function merged(text, rankOf) {
  for (const parts = [...text]; ; ) {
    const ranks = parts.slice(1).map((right, at) => rankOf(parts[at], right) ?? Infinity);
    const least = Math.min(...ranks);
    if (least === Infinity) return parts;
    const at = ranks.indexOf(least);
    parts.splice(at, 2, parts[at] + parts[at + 1]);
  }
}

/** A tokenizer's metadata, and its `encode` for texts of a, b and spaces. */
function randomVocabulary(random) {
  const { pick, chance } = random;
  const isPieces = chance(0.5);
  const space = isPieces ? "▁" : "Ġ";
  const [tokens, merges] = [[...SPECIALS, "a", "b", space], []];
  for (let left = random.below(12); left > 0; left--) {
    const pair = times(2, () => pick(tokens.slice(3)));
    if (tokens.includes(pair.join("")) || pair.join("").length > 8) continue;
    tokens.push(pair.join(""));
    merges.push(pair.join(" "));
  }
  const scores = shuffled(random, [...tokens.keys()]).map((score) => -score - 0.5);
  const pre = pick([undefined, "gpt-2", "smollm", "llama-bpe", "qwen2"]);
  const [starts, ends, prefixes] = times(3, () => pick([undefined, true, false]));
  const hasIds = !isPieces || chance(0.7);
  const fields = {
    model: isPieces ? "llama" : "gpt2",
    tokens,
    token_type: tokens.map((_, id) => [2, 3, 3][id] ?? 1),
    ...(isPieces ? { scores, add_space_prefix: prefixes } : { merges, pre }),
    ...(hasIds ? { unknown_token_id: 0, bos_token_id: 1, eos_token_id: 2 } : {}),
    add_bos_token: starts,
    add_eos_token: ends,
  };
  const place = (list, item) => (list.includes(item) ? list.indexOf(item) : undefined);
  const byScore = (left, right) => (tokens.includes(left + right) ? -scores[tokens.indexOf(left + right)] : undefined);
  const inWord = (word) =>
    pre === "llama-bpe" && tokens.includes(word)
      ? [word]
      : merged(word, (left, right) => place(merges, `${left} ${right}`));
  function encode(text) {
    const parts = isPieces
      ? merged(`${prefixes === false ? "" : " "}${text}`.replaceAll(" ", space), byScore)
      : text.match(/ ?[ab]+| +(?![ab])| +/g).flatMap((word) => inWord(word.replaceAll(" ", space)));
    const ids = parts.map((part) => tokens.indexOf(part));
    return [...((starts ?? (isPieces || pre === "llama-bpe")) ? [1] : []), ...ids, ...(ends ? [2] : [])];
  }
  return {
    fields: Object.entries(fields).map(([key, value]) => [`tokenizer.ggml.${key}`, value]),
    size: tokens.length,
    encode,
  };
}

const dot = (a, b) => a.reduce((sum, value, at) => sum + value * b[at], 0);
const added = (a, b) => a.map((value, at) => value + b[at]);

/** The logits of a model of one layer. */
function logitsOf(ids, weights, { family, heads, keyHeads, size, eps, base, factor }) {
  const apply = (name, x) => weights[`${name}.weight`].map((row) => dot(row, x));
  const norm = (name, x) =>
    x.map((value, at) => (value * weights[`${name}.weight`][at]) / Math.sqrt(dot(x, x) / x.length + eps));
  const head = (x, at) => x.slice(at * size, (at + 1) * size);
  const rotated = (x, position) => {
    const result = [];
    for (let pair = 0; pair < size / 2; pair++) {
      const [i, j] = family === "llama" ? [2 * pair, 2 * pair + 1] : [pair, pair + size / 2];
      const angle = position / factor / base ** ((2 * pair) / size);
      result[i] = x[i] * Math.cos(angle) - x[j] * Math.sin(angle);
      result[j] = x[i] * Math.sin(angle) + x[j] * Math.cos(angle);
    }
    return result;
  };
  const inputs = ids.map((id) => weights["token_embd.weight"][id]);
  const [q, k, v] = [..."qkv"].map((name) =>
    inputs.map((x) => apply(`blk.0.attn_${name}`, norm("blk.0.attn_norm", x))),
  );
  return inputs.map((input, now) => {
    const attended = times(heads, (at) => {
      const [query, shared] = [rotated(head(q[now], at), now), Math.floor(at / (heads / keyHeads))];
      const shares = times(now + 1, (then) =>
        Math.exp(dot(query, rotated(head(k[then], shared), then)) / Math.sqrt(size)),
      );
      const total = shares.reduce((a, b) => a + b);
      return times(
        size,
        (item) =>
          dot(
            shares,
            v.map((values) => head(values, shared)[item]),
          ) / total,
      );
    });
    const x = added(input, apply("blk.0.attn_output", attended.flat()));
    const [gate, up] = ["gate", "up"].map((name) => apply(`blk.0.ffn_${name}`, norm("blk.0.ffn_norm", x)));
    const y = added(
      x,
      apply(
        "blk.0.ffn_down",
        gate.map((value, at) => (value / (1 + Math.exp(-value))) * up[at]),
      ),
    );
    return apply("output.weight" in weights ? "output" : "token_embd", norm("output_norm", y));
  });
}

function randomModel(random) {
  const { pick, chance } = random;
  const vocabulary = randomVocabulary(random);
  const [family, [heads, keyHeads], size] = [
    pick(["llama", "qwen2"]),
    pick([
      [1, 1],
      [2, 1],
      [2, 2],
      [4, 2],
    ]),
    pick([2, 4]),
  ];
  const [width, hidden] = [chance(0.7) ? heads * size : 6, 5];
  const [eps, base, factor] = [pick([undefined, 0.25]), pick([undefined, 7.5]), pick([undefined, 0, 2.5])];
  const scaling = pick([undefined, "linear", "none"]);
  const settings = {
    context_length: 64,
    embedding_length: width,
    feed_forward_length: hidden,
    block_count: 1,
    "attention.head_count": heads,
    "attention.head_count_kv": keyHeads === heads && chance(0.5) ? undefined : keyHeads,
    "attention.key_length": width === heads * size && chance(0.5) ? undefined : size,
    "attention.layer_norm_rms_epsilon": eps,
    "rope.dimension_count": pick([undefined, size]),
    "rope.freq_base": base,
    "rope.scaling.type": scaling,
    [pick(["rope.scaling.factor", "rope.scale_linear"])]: factor,
  };
  const metadata = new Map([
    ["general.architecture", family],
    ...Object.entries(settings).map(([key, value]) => [`${family}.${key}`, value]),
    ...vocabulary.fields,
  ]);
  const shapes = {
    token_embd: [vocabulary.size, width],
    ...(chance(0.5) ? { output: [vocabulary.size, width] } : {}),
    output_norm: [width],
    "blk.0.attn_norm": [width],
    "blk.0.attn_q": [heads * size, width],
    "blk.0.attn_k": [keyHeads * size, width],
    "blk.0.attn_v": [keyHeads * size, width],
    "blk.0.attn_output": [width, heads * size],
    "blk.0.ffn_norm": [width],
    "blk.0.ffn_gate": [hidden, width],
    "blk.0.ffn_up": [hidden, width],
    "blk.0.ffn_down": [width, hidden],
  };
  const filled = ([length, ...rest]) =>
    times(length, () => (rest.length > 0 ? filled(rest) : Math.fround(1.4 * random.float() - 0.7)));
  const weights = Object.fromEntries(Object.entries(shapes).map(([name, shape]) => [`${name}.weight`, filled(shape)]));
  const config = {
    family,
    heads,
    keyHeads,
    size,
    eps: eps ?? 1e-5,
    base: base ?? 10_000,
    factor: (scaling !== "none" && factor) || 1,
  };
  return { metadata, weights, encode: vocabulary.encode, logits: (ids) => logitsOf(ids, weights, config) };
}

/** A value's type and bytes. Writers differ in how wide they make a count. */
function encoded(value, isWide, isFloat = !Number.isInteger(value)) {
  if (typeof value === "string") return [8, ggufText(value)];
  if (typeof value === "boolean") return [7, Buffer.of(Number(value))];
  if (typeof value === "bigint") return [10, u64(value)];
  if (typeof value === "number")
    return isFloat ? [6, Float32Array.of(value)] : isWide ? [11, u64(value)] : [5, u32(value)];
  const items = value.map((item) => encoded(item, false, !value.every(Number.isInteger)));
  return [9, [u32(items[0]?.[0] ?? 8), u64(items.length), items.map(([, bytes]) => bytes)]];
}

function fileOf(random, { metadata, weights }) {
  const keys = [...metadata].flatMap(([key, value]) =>
    value === undefined ? [] : [[key, ...encoded(value, random.chance(0.2))]],
  );
  const data = [];
  const tensors = Object.entries(weights).map(([name, rows]) => {
    const offset = 4 * data.length;
    data.push(...rows.flat(), ...times(-rows.flat().length & 7, () => 0));
    return [name, Array.isArray(rows[0]) ? [rows[0].length, rows.length] : [rows.length], 0, offset];
  });
  return ggufFile({ keys: shuffled(random, keys), tensors, data: Float32Array.from(data) });
}

const randomText = (random) => times(1 + random.below(12), () => random.pick([..."aabb "])).join("");

export async function soundModel(random, { count, log }) {
  const made = randomModel(random);
  log(JSON.stringify([...made.metadata]));
  const model = await languageModel(new Blob([fileOf(random, made)]));
  try {
    for (const text of times(4, () => randomText(random))) {
      const ids = model.tokenizer.encode(text);
      assert.deepEqual(ids, made.encode(text), `the ids of "${text}"`);
      assert.equal(model.tokenizer.decode(ids, { skipSpecialTokens: true }), text);
    }
    const ids = made.encode(randomText(random));
    m.tidy(() => assertClose(model.forward(ids), made.logits(ids), { atol: 2e-4, rtol: 1e-3 }));
    count("models compared");
  } finally {
    model.dispose();
  }
}

const TEXTS = [
  "",
  " ",
  "a",
  "a  b",
  "zz yy",
  "<s>",
  "<0x41>",
  "<0xZZ>",
  "__proto__",
  "constructor",
  "(",
  "a".repeat(5000),
];
const NUMBERS = [0, -1, 1, 2, 3, 4, 6, 0.5, NaN, Infinity, 1e-30, 2 ** 31 - 1];
const ODD = [
  ...TEXTS,
  ...NUMBERS,
  ...EDGES,
  undefined,
  undefined,
  true,
  [],
  [[1]],
  ["a"],
  [1.5],
  "llama",
  "gpt2",
  "qwen2",
];

function oddValue(random, value) {
  if (!Array.isArray(value) || random.chance(0.2)) return random.pick(ODD);
  const item = random.pick(typeof value[0] === "number" ? NUMBERS : TEXTS);
  const at = random.below(value.length);
  return Array.isArray(value[0])
    ? []
    : value.toSpliced(at, ...random.pick([[1, item], [1, item], [0, item], [1], [value.length]]));
}

/** A model whose metadata is wrong is refused, or else works or throws typed errors. */
export async function oddModel(random, { count, log }) {
  const made = randomModel(random);
  const keys = [...made.metadata.keys(), "tokenizer.chat_template", "tokenizer.ggml.eot_token_id", "split.count"];
  const lists = keys.filter((key) => Array.isArray(made.metadata.get(key)));
  const changes = random.below(3);
  for (const key of times(changes, () => random.pick(random.pick([keys, lists])))) {
    made.metadata.set(key, oddValue(random, made.metadata.get(key)));
    log(`${key}: ${made.metadata.get(key)}`);
  }
  const whole = fileOf(random, made);
  const file = changes > 0 ? whole : damagedBytes(random, whole, 2000);
  const model = await outcomeOf(() => languageModel(new Blob([file])), [m.FileError, m.DTypeError, m.OutOfMemoryError]);
  count(model === REFUSED ? "odd models refused" : "odd models run");
  if (model === REFUSED) return;
  try {
    const text = randomText(random) + random.pick(TEXTS.slice(0, -1));
    const ids = await outcomeOf(() => model.tokenizer.encode(text), [m.ValueError]);
    assert.ok(ids === REFUSED || ids.every((id) => Number.isInteger(id) && id >= 0), `the ids of "${text}" are ${ids}`);
    assert.equal(typeof model.tokenizer.decode(times(20, (id) => id)), "string");
    const prompt = random.chance(0.2) ? [{ role: "user", content: text }] : text;
    await outcomeOf(async () => {
      for await (const piece of model.generate(prompt, { maxNewTokens: 2 })) assert.equal(typeof piece, "string");
    }, [m.ValueError, m.IndexError, m.DTypeError]);
  } finally {
    model.dispose();
  }
}
