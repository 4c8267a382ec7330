// The JSON files that models of images, speech and encoded text have in common.
import { FileError } from "../../index.js";
import { STRINGS } from "../options.js";
import type { Settings } from "./settings.js";
import type { Files } from "./source.js";

/** `config.json`, for a loader that does not read GGUF. */
export async function configOf(files: Files): Promise<Settings> {
  if (/\.gguf$/i.test(files.weights ?? ""))
    throw new FileError(`${files.weights} is GGUF, which only languageModel reads; this loader needs safetensors`);
  return files.settings("config.json");
}

/** `preprocessor_config.json`. transformers 5 saves a processor's instead, with these settings under `key`. */
export async function preprocessorOf(files: Files, key: string): Promise<Settings> {
  const nested = (await files.settings("processor_config.json", true)).nested(key);
  return Object.keys(nested.values).length > 0 ? nested : files.settings("preprocessor_config.json");
}

/** The task that a model was saved for, such as `"SequenceClassification"`, if its class in transformers tells. */
export function taskOf(json: Settings): string | undefined {
  return /For([A-Z]\w*)$/.exec(json.optional("architectures", STRINGS)?.[0] ?? "")?.[1];
}
