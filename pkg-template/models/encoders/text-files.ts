// Reads the files of a text encoder, and what sentence-transformers has saved around it.
import * as m from "../../index.js";
import { configOf } from "../files/configs.js";
import { Settings } from "../files/settings.js";
import type { Files } from "../files/source.js";
import { COUNT, isRecord, numberIn, STRINGS, SWITCH, show, TEXT } from "../options.js";
import { blueprintFromJson } from "../registry.js";
import { Tokenizer } from "../text/tokenizer.js";
import type { EncoderBlueprint } from "./encoder.js";
import { TextReader, type TextSettings } from "./text-reader.js";

/** An entry of `modules.json`. */
export interface SavedModule {
  /** Its class in sentence-transformers, or the full name of one from elsewhere. */
  readonly kind: string;
  /** Empty, or ending in a slash. */
  readonly folder: string;
  /** Whether a recent version saved it. Earlier ones had all classes in one package, `models`. */
  readonly isRecent: boolean;
}

function moduleOf(entry: Settings): SavedModule {
  const [type, path] = [entry.required("type", TEXT), entry.optional("path", TEXT) ?? ""];
  return {
    kind: type.replace(/^sentence_transformers\..*\./, ""),
    folder: path.replace(/^\.$/, "").replace(/[^/]$/, "$&/"),
    isRecent: !type.startsWith("sentence_transformers.models."),
  };
}

/** The prompts that a model was trained with, by name. */
export class Prompts {
  /** sentence-transformers gives every model these two. */
  readonly #texts = new Map([
    ["query", ""],
    ["document", ""],
  ]);
  readonly usual: string;

  constructor(json: Settings) {
    const prompts = json.nested("prompts");
    for (const name of Object.keys(prompts.values)) this.#texts.set(name, prompts.optional(name, TEXT) ?? "");
    const name = json.optional("default_prompt_name", TEXT);
    if (name !== undefined && !this.#texts.has(name))
      throw json.fault(`default_prompt_name is ${show(name)}, which is not among the prompts`);
    this.usual = name === undefined ? "" : this.named(name);
  }

  named(name: string): string {
    const text = this.#texts.get(name);
    if (text !== undefined) return text;
    throw new m.ValueError(`the model has no prompt ${show(name)}; it has ${[...this.#texts.keys()].join(", ")}`);
  }
}

/** A tokenizer with no limit of its own is saved with one of 10³⁰. */
const LIMIT = numberIn("from 1 up", (value) => value >= 1);
const SIDES = ["left", "right"] as const;

/** The settings that an object holds under either of its names, of which the older wins. */
const argumentsOf = (json: Settings, older: string, newer: string): Settings =>
  json.nested(json.values[older] == null ? newer : older);

/** Refuses every key that has not been read. */
const refuseOthers = (json: Settings): void => json.refuseUnknown(/./);

/** `own` is the Transformer module's configuration, and `saved` the tokenizer's. The former's keys win. */
function textSettings(own: Settings, saved: Settings, body: EncoderBlueprint): TextSettings {
  const [loading, calls] = [argumentsOf(own, "tokenizer_args", "processor_kwargs"), own.nested("processing_kwargs")];
  const calling = calls.nested("text");
  const limits = [
    calling.optional("max_length", COUNT),
    loading.optional("model_max_length", LIMIT),
    own.optional("max_seq_length", COUNT),
    saved.optional("model_max_length", LIMIT) ?? saved.optional("max_len", LIMIT),
  ];
  const savedSide = saved.choice("truncation_side", "side", SIDES, "right");
  const side = loading.choice("truncation_side", "side", SIDES, savedSide);
  calling.only("truncation", true, "longest_first");
  calling.only("add_special_tokens", true);
  // Padding is masked, so it changes nothing.
  calling.ignore("padding", "pad_to_multiple_of");
  loading.ignore("trust_remote_code", "padding_side");
  const [modelArguments, configArguments] = ["model", "config"].map((of) =>
    argumentsOf(own, `${of}_args`, `${of}_kwargs`),
  );
  modelArguments.ignore("trust_remote_code", "attn_implementation", "add_pooling_layer", "torch_dtype", "dtype");
  configArguments.ignore("trust_remote_code");
  [loading, calls, calling, modelArguments, configArguments].forEach(refuseOthers);
  // Of transformers' tokenizers for these models, only BERT's hands the segments on.
  const inputs = saved.optional("model_input_names", STRINGS);
  const isBert = /^Bert|^$/.test(saved.optional("tokenizer_class", TEXT) ?? "");
  return {
    vocabulary: body.vocabulary,
    maxTokens: Math.floor(Math.min(limits.find((limit) => limit !== undefined) ?? Infinity, body.maxTokens)),
    cutsStart: side === "left",
    lowersCase: own.optional("do_lower_case", SWITCH) ?? false,
    hasSegments: body.hasSegments === true && (inputs?.includes("token_type_ids") ?? isBert),
  };
}

/** What a loader wants of the Transformer module, in sentence-transformers' words. */
const TASKS = {
  "feature-extraction": { saver: "SentenceTransformer", output: "last_hidden_state" },
  "sequence-classification": { saver: "CrossEncoder", output: "logits" },
};

const LOADERS: Partial<Record<string, string>> = {
  SentenceTransformer: "embedder",
  CrossEncoder: "reranker or classifier",
};

/** All that can be known of a text model without its tokenizer and its weights, so that a wrong one is refused early. */
export async function openTextModel(root: Files, task: keyof typeof TASKS) {
  const list = await root.settings("modules.json", true);
  const entries = Object.values(list.values).filter(isRecord);
  const [first, ...modules] = entries.map((entry) => moduleOf(new Settings(list.file, entry)));
  if (first !== undefined && first.kind !== "Transformer")
    throw list.fault(`the first module is ${show(first.kind)}, and only Transformer is supported`);
  const files = root.within(first?.folder ?? "");
  const json = await configOf(files);
  const body = blueprintFromJson<EncoderBlueprint>("encoder", json);
  const none = new Settings(list.file);
  const general = first ? await root.settings("config_sentence_transformers.json", true) : none;
  const saver = general.optional("model_type", TEXT) ?? TASKS[task].saver;
  if (saver !== TASKS[task].saver) {
    const remedy = LOADERS[saver] ? `; load it with ${LOADERS[saver]}` : "";
    throw general.fault(`the model is a ${saver}, not a ${TASKS[task].saver}${remedy}`);
  }

  async function reader(): Promise<TextReader> {
    let own = first ? await files.settings("sentence_bert_config.json", true) : none;
    if (first && Object.keys(own.values).length === 0)
      own = await files.settings(`sentence_${json.values.model_type}_config.json`, true);
    own.only("transformer_task", task);
    const text = own.nested("modality_config").nested("text");
    text.only("method", "forward");
    text.only("method_output_name", TASKS[task].output);
    own.nested("modality_config").only("message");
    // The two lengths apply only to the calls `encode_query` and `encode_document`.
    own.ignore("module_output_name", "unpad_inputs", "backend", "query_length", "document_length");
    const tokenizer = await Tokenizer.from(files, false);
    const settings = textSettings(own, tokenizer.settings, body);
    refuseOthers(own);
    return new TextReader(tokenizer, settings);
  }

  return { files, json, body, list, general, prompts: new Prompts(general), modules: first && modules, reader };
}
