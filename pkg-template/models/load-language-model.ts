// From a source to a `LanguageModel`: a GGUF file holds everything, and other weights come with JSON files.
import * as m from "../index.js";
import { taskOf } from "./files/configs.js";
import { Settings } from "./files/settings.js";
import {
  type Files,
  type ModelSource,
  partsOf,
  SOURCE_OPTIONS,
  type SourceOptions,
  withFiles,
} from "./files/source.js";
import type { DecoderModule } from "./generation/decoder.js";
import { GenerationDefaults } from "./generation/defaults.js";
import { LanguageModel } from "./language-model.js";
import { checkOptions, rule, show } from "./options.js";
import { blueprintFromGguf, blueprintFromJson } from "./registry.js";
import { ggufEndIds, ggufTokenizer } from "./text/gguf.js";
import { type CodecClass, codecClass } from "./text/peers.js";
import { Tokenizer } from "./text/tokenizer.js";
import { type Blueprint, loadNetwork } from "./weights.js";

export interface LanguageModelOptions extends SourceOptions {
  /**
   * Quantises each matrix as it is read. The one that gives the logits is always `"q8_0"`, as it suffers most. Without
   * this, matrices keep the file's dtype; either way the model computes in float32.
   */
  quantize?: "q4_0" | "q8_0" | undefined;
}

const QUANTIZE = rule('"q4_0" or "q8_0"', (value) => value === "q4_0" || value === "q8_0");
/** The weights in a block of either dtype. */
const BLOCK = 32;

/** All of a model but its weights. */
interface Description {
  blueprint: Blueprint<DecoderModule>;
  tokenizer: Tokenizer;
  defaults: GenerationDefaults;
}

async function describeFolder(files: Files): Promise<Description> {
  const json = await files.settings("config.json");
  const blueprint = blueprintFromJson<Blueprint<DecoderModule>>("decoder", json);
  const task = taskOf(json);
  if (task !== undefined && task !== "CausalLM" && task !== "ConditionalGeneration") {
    throw json.fault(`it is a model for ${show(task)}, not a language model`);
  }
  const tokenizer = await Tokenizer.from(files, true);
  const own = await files.settings("generation_config.json", true);
  // Older models keep these settings in config.json.
  const generation = Object.keys(own.values).length > 0 ? own : json;
  const endIds = [generation.values.eos_token_id ?? json.values.eos_token_id ?? tokenizer.endId].flat();
  return { blueprint, tokenizer, defaults: new GenerationDefaults(generation, new Set(endIds)) };
}

function describeGguf(
  files: Files,
  Codec: CodecClass,
  metadata: Settings,
  tensors: m.FileHeader["tensors"],
): Description {
  const [parts, named] = [Number(metadata.values["split.count"]), partsOf(files.weights as string).length];
  if (parts > 1 && parts !== named) {
    throw metadata.fault(
      `it is one of ${parts} parts of a split model, which must be files side by side with names that end as in -00001-of-${`${parts}`.padStart(5, "0")}.gguf`,
    );
  }
  return {
    blueprint: blueprintFromGguf<Blueprint<DecoderModule>>("decoder", metadata, tensors),
    tokenizer: ggufTokenizer(Codec, metadata),
    defaults: new GenerationDefaults(new Settings(metadata.file), new Set(ggufEndIds(metadata))),
  };
}

function converted(tensor: m.Tensor, dtype: "q4_0" | "q8_0" | undefined): m.Tensor {
  if (tensor.ndim !== 2 || tensor.dtype === "float64") return tensor.cast("float32");
  if (dtype === undefined || dtype === tensor.dtype) return tensor;
  if (tensor.shape[1] % BLOCK === 0) return m.quantize(tensor, dtype);
  throw new m.ValueError(`cannot quantize a matrix [${tensor.shape.join(", ")}]: its rows are not blocks of ${BLOCK}`);
}

/** The keys of the matrices that give logits: a head, or else the table that is tied to it. */
const [HEAD, TABLE] = [/^(lm_head|output)\.weight$/, /(embed_tokens|wte|embeddings?)\.weight$/];

/**
 * Loads a language model onto the default device, from Hugging Face's files or from GGUF.
 *
 * @throws {FileError} If a file is missing, corrupt or cannot be downloaded, or the architecture is unknown.
 */
export async function languageModel(source: ModelSource, options: LanguageModelOptions = {}): Promise<LanguageModel> {
  checkOptions("languageModel", options, { quantize: QUANTIZE, ...SOURCE_OPTIONS });
  return withFiles("languageModel", source, options, async (files) => {
    const [Codec, { quantize }] = [await codecClass(), options];
    const hasJson = files.weights === undefined || /\.(safetensors|json|bin)$/i.test(files.weights);
    let description = hasJson ? await describeFolder(files) : undefined;
    let hasHead = hasJson && (await files.settings("config.json")).values.tie_word_embeddings === false;
    function plan({ format, metadata, tensors }: m.FileHeader, label: string): Blueprint<DecoderModule> {
      const settings = new Settings(label, metadata);
      if (hasJson === (format === "gguf")) {
        throw settings.fault(`it is ${format}; a model is a GGUF file, or a .safetensors file beside its config.json`);
      }
      hasHead ||= Object.keys(tensors).some((name) => HEAD.test(name));
      // The first part of a split model holds the metadata.
      description ??= describeGguf(files, Codec, settings, tensors);
      return description.blueprint;
    }
    const givesLogits = (key: string) => HEAD.test(key) || (!hasHead && TABLE.test(key));
    const cast = (tensor: m.Tensor, key: string) => converted(tensor, quantize && givesLogits(key) ? "q8_0" : quantize);
    const model = await loadNetwork(files, plan, { cast });
    const { tokenizer, defaults } = description as Description;
    return new LanguageModel(model, tokenizer, defaults);
  });
}
