// A mock of the hub on the loopback address, which serves a tiny model.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { languageModel } from "margay/models";
import { assertClose } from "../../support/assert.mjs";
import { answers, ggufBytes, serveFolder } from "./support.mjs";
import { asGguf, llamaFiles, newFolder, writeFolder } from "./tiny.mjs";

export const WEIGHTS = "model.safetensors";
export const llama = writeFolder({ ...llamaFiles(), "sub/q 1.gguf": ggufBytes(...asGguf(llamaFiles())) });
export const bytes = readFileSync(join(llama, WEIGHTS));

/** A mock hub that the environment points at, with an empty cache. */
export async function mockHub(t, folder = llama) {
  const hub = await serveFolder(t, folder);
  for (const name of Object.keys(process.env)) if (/^HF_|_proxy$/i.test(name)) delete process.env[name];
  Object.assign(process.env, { HF_ENDPOINT: hub.url, HF_HOME: newFolder(), MARGAY_CACHE: newFolder() });
  return hub;
}

export const load = (options) => languageModel("owner/tiny", options);
export const forWeights = (hub) => hub.requests.filter(({ name }) => name === WEIGHTS);
export const cached = () =>
  readdirSync(process.env.MARGAY_CACHE, { recursive: true }).filter((name) => name.includes(WEIGHTS));
export const assertWorks = (model, name = "llama") =>
  assertClose(model.forward(answers[name].ids).at("::8, ::34"), answers[name].logits, { atol: 1e-4 });

/** Starts a download, and aborts it part of the way. */
export async function interrupt(hub) {
  const controller = new AbortController();
  hub.cut = ({ name }) => (name === WEIGHTS ? 100_000 : undefined);
  const onProgress = ({ file, loaded }) =>
    file === WEIGHTS && loaded === 100_000 && controller.abort(new Error("enough"));
  await assert.rejects(load({ onProgress, signal: controller.signal }), /enough/);
  hub.cut = () => {};
}
