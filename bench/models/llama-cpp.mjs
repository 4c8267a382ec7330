// Native llama.cpp on the CPU, from node-llama-cpp's prebuilt binaries, which pick the processor's widest vectors.
import { getLlama } from "node-llama-cpp";
import { codes } from "../checksum.mjs";
import { CONTEXT } from "./cases.mjs";

export async function open({ versionOf, threads }) {
  const llama = await getLlama({ gpu: false, build: "never", logLevel: "error", maxThreads: threads });

  async function prepare({ op, prompt, newTokens, files }) {
    if (op === "embed") return null;
    const model = await llama.loadModel({ modelPath: files.model });
    const sequence = (await model.createContext({ contextSize: CONTEXT, threads })).getSequence();
    async function run() {
      const ids = model.tokenize(prompt);
      const kept = op === "decode" ? Math.min(ids.length - 1, sequence.nextTokenIndex) : 0;
      await sequence.eraseContextTokenRanges([{ start: kept, end: sequence.nextTokenIndex }]);
      const reply = [];
      for await (const id of sequence.evaluate(ids.slice(kept), { temperature: 0 })) {
        if (reply.push(id) === newTokens) break;
      }
      return codes(model.detokenize(reply));
    }
    return { run, result: run, close: () => model.dispose() };
  }
  return { version: versionOf("node-llama-cpp"), prepare };
}
