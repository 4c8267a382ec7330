// A Q4_0 file with the shapes of a Llama of a billion weights, for timing. Its weights are random and its tokenizer is
// SmolLM2's. Each digit's row of the output matrix is the embedding of the digit before it, so the model counts.
import { existsSync, renameSync, writeFileSync } from "node:fs";
import { inRoot, say } from "../../scripts/lib/steps.mjs";
import { q4File } from "../../tests/full/models/files.mjs";

const [WIDTH, HIDDEN, HEADS, KEY_HEADS] = [2048, 8192, 32, 8];
export const DIGITS = "0123456789";

/** The matrices of a layer, with their rows and columns. */
const MATRICES = {
  attn_q: [WIDTH, WIDTH],
  attn_k: [(WIDTH / HEADS) * KEY_HEADS, WIDTH],
  attn_v: [(WIDTH / HEADS) * KEY_HEADS, WIDTH],
  attn_output: [WIDTH, WIDTH],
  ffn_gate: [HIDDEN, WIDTH],
  ffn_up: [HIDDEN, WIDTH],
  ffn_down: [WIDTH, HIDDEN],
};

function tensorsOf(m, tokens, layers) {
  const table = m.randn([tokens.length, WIDTH]);
  const [gain, digits] = [m.ones([WIDTH]), m.tensor([...DIGITS].map((digit) => tokens.indexOf(digit))).long()];
  const tensors = { "token_embd.weight": m.quantize(table, "q8_0"), "output_norm.weight": gain };
  table.indexCopy_(0, digits.roll(-1), table.indexSelect(0, digits));
  tensors["output.weight"] = m.quantize(table, "q8_0");
  const layer = { attn_norm: gain, ffn_norm: gain };
  // They are small enough that a token's embedding still shows after the last layer.
  for (const [name, shape] of Object.entries(MATRICES))
    layer[name] = m.quantize(m.randn(shape).mul(0.3 / Math.sqrt(shape[1])), "q4_0");
  for (let at = 0; at < layers; at++)
    for (const [name, tensor] of Object.entries(layer)) tensors[`blk.${at}.${name}.weight`] = tensor;
  return tensors;
}

/** Gives the path of the file with so many layers, of which a billion weights make 16. */
export async function largeLlamaFile(layers) {
  const path = inRoot(`target/models/counting-llama-${layers}-q4_0.gguf`);
  if (existsSync(path)) return path;
  const [m, { ggufBytes }] = [
    await import("../../dist/node/index.mjs"),
    await import("../../tests/quick/models/support.mjs"),
  ];
  const { metadata } = m.inspectFile(await q4File());
  say(`… a Llama of ${layers} wide layers`);
  const fields = {
    ...metadata,
    "llama.block_count": layers,
    "llama.embedding_length": WIDTH,
    "llama.feed_forward_length": HIDDEN,
    "llama.attention.head_count": HEADS,
    "llama.attention.head_count_kv": KEY_HEADS,
    // This float is whole, and would be written as an integer.
    "llama.rope.freq_base": undefined,
  };
  for (const [key, value] of Object.entries(fields)) if (Number.isInteger(value)) fields[key] = BigInt(value);
  m.manualSeed(0);
  const tensors = () => tensorsOf(m, metadata["tokenizer.ggml.tokens"], layers);
  m.tidy(() => writeFileSync(`${path}.part`, ggufBytes(fields, tensors())));
  renameSync(`${path}.part`, path);
  return path;
}
