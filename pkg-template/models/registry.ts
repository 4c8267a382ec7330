// The architectures that the loaders know, and the choice of one for a model's files.
import * as m from "../index.js";
import type { Architecture, ModelKind } from "./architecture.js";
import { gemma3 } from "./decoders/gemma3.js";
import { gpt2 } from "./decoders/gpt2.js";
import { granite } from "./decoders/granite.js";
import { llama, mistral } from "./decoders/llama.js";
import { phi3 } from "./decoders/phi3.js";
import { qwen2, qwen3 } from "./decoders/qwen.js";
import { bert, distilbert, mpnet, roberta } from "./encoders/bert.js";
import { modernBert } from "./encoders/modernbert.js";
import type { Settings } from "./files/settings.js";
import { isRecord, STRINGS, show, TEXT } from "./options.js";
import { whisper } from "./speech/whisper.js";
import { resnet } from "./vision/resnet.js";
import { vit } from "./vision/vit.js";
import type { Blueprint } from "./weights.js";

// biome-ignore format: one line for each architecture
const architectures: Architecture[] = [
  llama,
  mistral,
  qwen2,
  qwen3,
  gemma3,
  phi3,
  granite,
  gpt2,
  bert,
  roberta,
  distilbert,
  mpnet,
  modernBert,
  resnet,
  vit,
  whisper,
];

const KINDS: Record<ModelKind, { noun: string; loaders: string }> = {
  decoder: { noun: "a language model", loaders: "languageModel" },
  encoder: { noun: "a text encoder", loaders: "embedder, classifier or reranker" },
  vision: { noun: "an image model", loaders: "imageClassifier" },
  speech: { noun: "a speech model", loaders: "transcriber" },
};

/** Teaches the loaders an architecture. It takes the place of any other of the same `model_type` or GGUF name. */
export function registerArchitecture(architecture: Architecture): void {
  const fits =
    isRecord(architecture) &&
    Object.hasOwn(KINDS, architecture.kind) &&
    STRINGS[1](architecture.modelTypes) &&
    typeof architecture.fromJson === "function" &&
    (architecture.ggufName === undefined || typeof architecture.fromGguf === "function");
  if (!fits) {
    const wanted = `{ kind, modelTypes, fromJson }, where kind is one of ${Object.keys(KINDS).join(", ")}`;
    throw new m.ValueError(`expected ${wanted}; a ggufName also needs fromGguf`, "registerArchitecture");
  }
  architectures.push(architecture);
}

function find(kind: ModelKind, file: Settings, name: string, namesOf: (one: Architecture) => readonly string[]) {
  const found = architectures.filter((one) => namesOf(one).includes(name)).at(-1);
  if (found?.kind === kind) return found;
  const { noun } = KINDS[kind];
  if (found !== undefined) {
    const other = KINDS[found.kind];
    throw file.fault(`${show(name)} is ${other.noun}, not ${noun}; load it with ${other.loaders}`);
  }
  const known = new Set(architectures.filter((one) => one.kind === kind).flatMap(namesOf));
  throw file.fault(`unknown architecture for ${noun} ${show(name)}; the known ones are ${[...known].join(", ")}`);
}

/** Reads a `config.json`, which must describe a model of this kind. `Plan` is what that kind's architectures give. */
export function blueprintFromJson<Plan extends Blueprint<m.nn.Module>>(kind: ModelKind, json: Settings): Plan {
  const type = json.optional("model_type", TEXT);
  if (type === undefined)
    throw json.fault(
      "model_type is missing, so the model is not in transformers' format; timm's and others are not read",
    );
  const architecture = find(kind, json, type, (one) => one.modelTypes);
  // GPTQ, AWQ, bitsandbytes and the like store weights in forms of their own.
  json.only("quantization_config");
  return architecture.fromJson(json) as Plan;
}

/** The same for a GGUF file's header. */
export function blueprintFromGguf<Plan extends Blueprint<m.nn.Module>>(
  kind: ModelKind,
  metadata: Settings,
  tensors: m.FileHeader["tensors"],
): Plan {
  const name = metadata.required("general.architecture", TEXT);
  const architecture = find(kind, metadata, name, ({ ggufName }) => (ggufName === undefined ? [] : [ggufName]));
  const tokens = metadata.values["tokenizer.ggml.tokens"];
  const own = metadata.under(name).withDefaults(Array.isArray(tokens) ? { vocab_size: tokens.length } : {});
  return architecture.fromGguf?.(own, tensors) as Plan;
}
