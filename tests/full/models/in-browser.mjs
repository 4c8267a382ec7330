// What `hosts.test.mjs` runs in a page and in a worker.
import * as m from "margay";
import { embedder, languageModel } from "margay/models";

export async function run({ decoder, encoder, options, texts, prompt, device, abortAt }) {
  if (device !== undefined) await m.init({ device });
  const controller = new AbortController();
  const onProgress = ({ loaded }) => loaded >= abortAt && controller.abort(new Error("enough"));
  const language = await languageModel(decoder, { ...options, onProgress, signal: controller.signal });
  const steps = language.generate(prompt, { maxNewTokens: 12, topK: 1 });
  let step = await steps.next();
  while (!step.done) step = await steps.next();
  const embeddings = await (await embedder(encoder)).embed(texts);
  return {
    greedy: step.value.ids,
    chat: await language.tokenizer.applyChatTemplate([{ role: "user", content: "hi" }]),
    embeddings: [...(await embeddings.at(":, ::4").data())],
    logits: [...(await language.forward([5, 80, 200]).data())],
    devices: [embeddings.device, language.forward([1]).device],
  };
}

if (globalThis.document === undefined) {
  globalThis.onmessage = ({ data }) => run(data).then(postMessage, (error) => postMessage({ error: error.stack }));
}
