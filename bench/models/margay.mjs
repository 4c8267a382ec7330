// `margay/models`, as an application calls it. Nothing is freed.
import * as m from "../../dist/node/index.mjs";
import { embedder, languageModel } from "../../dist/node/models.mjs";
import { codes } from "../checksum.mjs";

export async function open({ threads, device }) {
  m.setNumThreads(threads);
  await m.init({ device });
  async function prepare({ op, text, prompt, newTokens, files }) {
    const model = await (op === "embed" ? embedder : languageModel)(files.model);
    const cache = op === "decode" ? model.createCache() : undefined;
    async function run() {
      if (op === "embed") return (await model.embed([text])).data();
      let reply = "";
      for await (const piece of model.generate(prompt, { maxNewTokens: newTokens, cache })) reply += piece;
      return codes(reply);
    }
    return { run, result: run, close: () => model.dispose() };
  }
  return { version: m.version, prepare };
}
