// The real models as plain files under `target/models`, for the full tests and the benchmark.
import { execFileSync } from "node:child_process";
import { createWriteStream, existsSync, mkdirSync, readFileSync, renameSync } from "node:fs";
import { dirname } from "node:path";
import { pipeline } from "node:stream/promises";
import { inRoot, say } from "../../../scripts/lib/steps.mjs";
import { pythonPath } from "../../support/python.mjs";

export const MINILM = "sentence-transformers/all-MiniLM-L6-v2";
export const SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct";
/** Where margay keeps what it downloads by name. */
export const CACHE = inRoot("target/models/cache");

/** What `answers.py` recorded from PyTorch and llama.cpp. */
export const answers = JSON.parse(readFileSync(new URL("answers.json", import.meta.url), "utf8"));
export const TEXT = readFileSync(new URL("text.txt", import.meta.url), "utf8");

/** A file of a model on the hub, downloaded without margay. Gives its path. */
export async function hubFile(model, name) {
  const path = inRoot("target/models", model, name);
  if (existsSync(path)) return path;
  say(`… ${model}/${name}`);
  const response = await fetch(`${process.env.HF_ENDPOINT ?? "https://huggingface.co"}/${model}/resolve/main/${name}`);
  if (!response.ok) throw new Error(`${response.url} answered ${response.status}`);
  mkdirSync(dirname(path), { recursive: true });
  await pipeline(response.body, createWriteStream(`${path}.part`));
  renameSync(`${path}.part`, path);
  return path;
}

/** SmolLM2 as a Q4_0 GGUF file that Python's `gguf` wrote. Gives its path. */
export async function q4File() {
  const path = inRoot("target/models/smollm2-q4_0.gguf");
  if (existsSync(path)) return path;
  for (const name of ["config.json", "tokenizer.json", "tokenizer_config.json"]) await hubFile(SMOLLM, name);
  const folder = dirname(await hubFile(SMOLLM, "model.safetensors"));
  say("… SmolLM2 as Q4_0");
  execFileSync(pythonPath(), [inRoot("tests/full/models/make-gguf.py"), folder, `${path}.part`, "Q4_0"]);
  renameSync(`${path}.part`, path);
  return path;
}
