// The model workloads. Each is timed from text to result, and its time is for one text or for one token.
import { statSync } from "node:fs";
import { dirname } from "node:path";
import { answers, hubFile, MINILM, q4File } from "../../tests/full/models/files.mjs";
import { codes } from "../checksum.mjs";
import { probe } from "../probe.mjs";
import { DIGITS, largeLlamaFile } from "./large-llama.mjs";

const ONNX = "Xenova/all-MiniLM-L6-v2";
const MINILM_FILES =
  "config.json,tokenizer.json,tokenizer_config.json,modules.json,1_Pooling/config.json,sentence_bert_config.json";
/** The tokens that the language-model peers make room for. */
export const CONTEXT = 512;

const embedding = (at) => ({
  op: "embed",
  inputs: [],
  text: answers.embeddings.texts[at],
  expected: answers.embeddings.rows[at].split(" ").map(Number),
  // Downloads take no part in a library's time limit. The adapters get these `files`, as paths or in a page as URLs.
  async fetch() {
    for (const name of MINILM_FILES.split(",")) await hubFile(MINILM, name);
    return {
      model: dirname(await hubFile(MINILM, "model.safetensors")),
      onnx: await hubFile(ONNX, "onnx/model.onnx"),
      tokenizer: await hubFile(ONNX, "tokenizer.json"),
    };
  },
});

/** SmolLM2 gives each character of this a token of its own, and any faithful engine goes on counting. */
const COUNTING = Array.from({ length: 60 }, (_, at) => `${at + 10},`).join("");
const counting = (op, length, newTokens, per, text = COUNTING, file = q4File) => ({
  op,
  inputs: [],
  prompt: text.slice(0, length),
  newTokens,
  per,
  expected: codes(text.slice(length, length + newTokens)),
  fetch: async () => ({ model: await file() }),
});

export const MODEL_CASES = {
  minilm16: embedding(0),
  minilm128: embedding(1),
  // Greedy steps after a prompt that the engine has kept.
  q4Decode: counting("decode", 48, 32, 32),
  // A prompt that the engine has not kept, up to the first new token.
  q4Prompt: counting("prompt", 128, 1, 128),
};

/** WebGPU's model rows. A software adapter is given fewer tokens, and fewer layers of the large model. */
export function gpuModelCases(shrink) {
  const tokens = Math.ceil(32 / shrink);
  const largeFile = () => largeLlamaFile(Math.ceil(16 / shrink));
  return {
    q4Decode: counting("decode", 48, tokens, tokens),
    q4DecodeLarge: counting("decode", 48, tokens, tokens, DIGITS.repeat(8), largeFile),
  };
}

/** The peak resident bytes of a new process that loads the Q4_0 file, reads 128 tokens and writes 64. */
export async function measurePeak(threads) {
  const file = await q4File();
  const body = `const [m, { languageModel }] = [await import("../dist/node/index.mjs"), await import("../dist/node/models.mjs")];
    m.setNumThreads(${threads});
    const model = await languageModel(process.argv[1]);
    for await (const _ of model.generate("${MODEL_CASES.q4Prompt.prompt}", { maxNewTokens: 64 }));
    return process.resourceUsage().maxRSS * 1024;`;
  return { bytes: probe("the model's peak memory", body, { args: [file] }), fileBytes: statSync(file).size };
}
