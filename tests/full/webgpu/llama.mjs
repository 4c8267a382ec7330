// Runs a GGUF file of a language model on a device, in a page.
import * as m from "margay";
import { languageModel } from "margay/models";
import { setUp } from "./support.mjs";

/** The logits after a prompt and after one more token, and some greedy tokens. */
export async function decode(bytes, ids, device) {
  await (device === "cpu" ? m.init({ device }) : setUp(device === "hardware"));
  const model = await languageModel(new Blob([Uint8Array.from(bytes)]));
  const cache = model.createCache();
  const logits = m.cat([ids.slice(0, -1), ids.slice(-1)].map((part) => model.forward(part, { cache })));
  const tokens = model.generate("the cat", { maxNewTokens: 12 });
  let step;
  do step = await tokens.next();
  while (!step.done);
  const fallbacks = m.info().gpu?.cpuFallbacksByOp;
  return { logits: [...(await logits.data())], device: logits.device, greedy: step.value.ids, fallbacks };
}
