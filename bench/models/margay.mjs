// `margay/models`, as an application calls it. Nothing is freed.
import * as m from "../../dist/node/index.mjs";
import { embedder, languageModel } from "../../dist/node/models.mjs";
import { CACHE, MINILM, q4File } from "../../tests/full/models/files.mjs";
import { codes } from "./cases.mjs";

export async function open({ threads }) {
  m.setNumThreads(threads);
  async function prepare({ op, text, prompt, newTokens }) {
    const model = await (op === "embed" ? embedder(MINILM, { cacheDir: CACHE }) : languageModel(await q4File()));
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
