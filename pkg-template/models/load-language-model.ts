// From a source to a `LanguageModel`: a GGUF file holds everything, and safetensors come with JSON files.
import * as m from "../index.js";
import { Settings } from "./files/settings.js";
import { Files, loading, type ModelSource, SOURCE_OPTIONS, type SourceOptions } from "./files/source.js";
import { LanguageModel } from "./language-model.js";
import { Llama } from "./llama.js";
import { configFromGguf, configFromJson, type LlamaConfig, llamaName } from "./llama-config.js";
import { checkOptions, rule } from "./options.js";
import { ggufTokenizer } from "./text/gguf.js";
import { codecClass } from "./text/peers.js";
import { Tokenizer } from "./text/tokenizer.js";
import { Weights } from "./weights.js";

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
  config: LlamaConfig;
  tokenizer: Tokenizer;
  endIds: unknown[];
}

async function describeFolder(files: Files): Promise<Description> {
  const json = await files.settings("config.json");
  const config = configFromJson(json);
  const tokenizer = await Tokenizer.from(files, true);
  const generation = await files.settings("generation_config.json", true);
  return {
    config,
    tokenizer,
    endIds: [json.values.eos_token_id, generation.values.eos_token_id, tokenizer.endId].flat(),
  };
}

function converted(tensor: m.Tensor, dtype: "q4_0" | "q8_0" | undefined): m.Tensor {
  if (tensor.ndim !== 2 || tensor.dtype === "float64") return tensor.cast("float32");
  if (dtype === undefined || dtype === tensor.dtype) return tensor;
  if (tensor.shape[1] % BLOCK === 0) return m.quantize(tensor, dtype);
  throw new m.ValueError(`cannot quantize a matrix [${tensor.shape.join(", ")}]: its rows are not blocks of ${BLOCK}`);
}

/**
 * Loads a language model of the Llama family onto the default device, from safetensors or from GGUF.
 *
 * @throws {FileError} If a file is missing, corrupt or cannot be downloaded, or the architecture is unknown.
 */
export async function languageModel(source: ModelSource, options: LanguageModelOptions = {}): Promise<LanguageModel> {
  checkOptions("languageModel", options, { quantize: QUANTIZE, ...SOURCE_OPTIONS });
  return loading("languageModel", async () => {
    const [files, Codec] = [new Files(source, options), await codecClass()];
    const hasJson = files.weights === undefined || /\.(safetensors|json)$/i.test(files.weights);
    let description = hasJson ? await describeFolder(files) : undefined;
    let isTied = description?.config.tied;
    function onHeader({ format, metadata, tensors }: m.FileHeader, label: string): void {
      const settings = new Settings(label, metadata);
      if (format !== (hasJson ? "safetensors" : "gguf")) {
        throw settings.fault(`it is ${format}; a model is a GGUF file, or a .safetensors file beside its config.json`);
      }
      if (hasJson) return;
      const config = configFromGguf(settings, tensors["token_embd.weight"]?.shape[0]);
      const endIds = ["eos", "eot", "eom"].map((name) => metadata[`tokenizer.ggml.${name}_token_id`]);
      description = { config, tokenizer: ggufTokenizer(Codec, settings), endIds };
      isTied = !("output.weight" in tensors);
    }
    const givesLogits = (name: string) => name === "lm_head.weight" || (isTied && name === "model.embed_tokens.weight");
    const weights = new Weights(files);
    let model: Llama | undefined;
    try {
      await weights.read({
        onHeader,
        rename: llamaName,
        convert: (tensor, name) => converted(tensor, options.quantize && givesLogits(name) ? "q8_0" : options.quantize),
      });
      const { config, tokenizer, endIds } = description as Description;
      model = new Llama(weights, config).eval();
      weights.requireAllTaken();
      return new LanguageModel(model, tokenizer, endIds);
    } catch (error) {
      model?.dispose();
      weights.dispose();
      throw error;
    }
  });
}
