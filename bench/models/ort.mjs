// ONNX Runtime Web on wasm, with the float32 export of MiniLM and the tokenizer that margay uses.
import { Tokenizer } from "@huggingface/tokenizers";

async function read(file) {
  if (file.startsWith("http:")) return new Uint8Array(await (await fetch(file)).arrayBuffer());
  return (await import("node:fs")).readFileSync(file);
}

export async function open({ require, versionOf, threads }) {
  const ort = await require("onnxruntime-web");
  ort.env.wasm.numThreads = threads;
  ort.env.logLevel = "error";

  async function prepare({ op, text, files }) {
    if (op !== "embed") return null;
    const tokenizer = new Tokenizer(JSON.parse(new TextDecoder().decode(await read(files.tokenizer))), {});
    const model = await read(files.onnx);
    const session = await ort.InferenceSession.create(model, { executionProviders: ["wasm"], logSeverityLevel: 3 });
    async function run() {
      const { ids } = tokenizer.encode(text);
      const row = (of) => new ort.Tensor(BigInt64Array.from(ids, of), [1, ids.length]);
      const feeds = { input_ids: row(BigInt), attention_mask: row(() => 1n), token_type_ids: row(() => 0n) };
      const { data, dims } = (await session.run(feeds)).last_hidden_state;
      const sum = new Float32Array(dims[2]);
      for (let at = 0; at < data.length; at += sum.length) for (let i = 0; i < sum.length; i++) sum[i] += data[at + i];
      const length = Math.hypot(...sum);
      return sum.map((value) => value / length);
    }
    return { run, result: run, close: () => session.release() };
  }
  return { version: versionOf("onnxruntime-web"), prepare };
}
