// sentence-transformers' modules after the encoder: pooling its states into one vector, and the layers that follow.
import * as m from "../../index.js";
import type { Settings } from "../files/settings.js";
import type { Files } from "../files/source.js";
import { COUNT, rule, SWITCH, show } from "../options.js";
import { loadNetwork } from "../weights.js";
import type { SavedModule } from "./text-files.js";

/** The tokens of a row that count: from `first` to before `end`. */
export type Counted = readonly [first: number, end: number];

/** Every mode but `"max"` is a weighted sum. These give the weight of a token that counts. */
const WEIGHTS = {
  cls: (at: number, [first]: Counted) => Number(at === first),
  mean: (_: number, [first, end]: Counted) => 1 / (end - first),
  mean_sqrt_len_tokens: (_: number, [first, end]: Counted) => (end - first) ** -0.5,
  weightedmean: (at: number, [first, end]: Counted) => (2 * (at + 1)) / ((end - first) * (first + end + 1)),
  lasttoken: (at: number, [, end]: Counted) => Number(at === end - 1),
  max: () => 1,
};

export type PoolingMode = keyof typeof WEIGHTS;

/** Older files have a switch for each mode, and join the results in this order. */
const SWITCHES: Record<string, PoolingMode> = {
  pooling_mode_cls_token: "cls",
  pooling_mode_max_tokens: "max",
  pooling_mode_mean_tokens: "mean",
  pooling_mode_mean_sqrt_len_tokens: "mean_sqrt_len_tokens",
  pooling_mode_weightedmean_tokens: "weightedmean",
  pooling_mode_lasttoken: "lasttoken",
};

/** `[batch, length, width]` states as `[batch, modes * width]`. */
export function pool(states: m.Tensor, modes: readonly PoolingMode[], rows: readonly Counted[]): m.Tensor {
  const [[batch, length], { device }] = [states.shape, states];
  const pooled = modes.map((mode) => {
    const values = new Float32Array(batch * length);
    for (const [row, counted] of rows.entries())
      for (let at = counted[0]; at < counted[1]; at++) values[row * length + at] = WEIGHTS[mode](at, counted);
    const weights = m.tensor(values, { shape: [batch, 1, length], device });
    if (mode !== "max") return weights.matmul(states).squeeze(1);
    return states.maskedFill(weights.transpose(1, 2).eq(0), -Infinity).amax(1);
  });
  return pooled.length === 1 ? pooled[0] : m.cat(pooled, 1);
}

const MODES = rule<string | string[]>("a name or a list of names", (value) => [value].flat().length > 0);

function poolingOf(json: Settings): Pick<Recipe, "modes" | "countsPrompt"> {
  const switched = Object.keys(SWITCHES).flatMap((key) => (json.optional(key, SWITCH) ? SWITCHES[key] : []));
  const modes = [json.optional("pooling_mode", MODES) ?? (switched.length > 0 ? switched : "mean")].flat();
  const unknown = modes.findIndex((mode) => !Object.hasOwn(WEIGHTS, mode));
  if (unknown >= 0)
    throw json.fault(`unknown pooling ${show(modes[unknown])}; the known ones are ${Object.keys(WEIGHTS).join(", ")}`);
  const countsPrompt = json.optional("include_prompt", SWITCH) ?? true;
  json.refuseUnknown(/^pooling/);
  return { modes: modes as PoolingMode[], countsPrompt };
}

const ACTIVATIONS = ["Tanh", "Identity", "ReLU", "GELU", "SiLU", "Sigmoid", "LeakyReLU", "ELU", "Mish"] as const;

class Dense extends m.nn.Module {
  linear: m.nn.Linear;
  activation: m.nn.Identity;
  residual: m.nn.Linear | m.nn.Identity | undefined;

  constructor(json: Settings, inputs: number) {
    super();
    const outputs = json.required("out_features", COUNT);
    if (json.required("in_features", COUNT) !== inputs)
      throw json.fault(`in_features is ${json.values.in_features}, but the module before gives ${inputs}`);
    this.linear = new m.nn.Linear(inputs, outputs, json.optional("bias", SWITCH) ?? true);
    const named = String(json.values.activation_function ?? "torch.nn.Tanh");
    const name = ACTIVATIONS.find((one) => named.startsWith("torch.nn.") && named.endsWith(`.${one}`));
    if (name === undefined)
      throw json.fault(`unknown activation_function ${show(named)}; the known ones are ${ACTIVATIONS.join(", ")}`);
    const { Tanh, Identity, ReLU, GELU, SiLU, Sigmoid, LeakyReLU, ELU, Mish } = m.nn;
    this.activation = new { Tanh, Identity, ReLU, GELU, SiLU, Sigmoid, LeakyReLU, ELU, Mish }[name]();
    if (json.optional("use_residual", SWITCH))
      this.residual = inputs === outputs ? new m.nn.Identity() : new m.nn.Linear(inputs, outputs, false);
  }

  forward(x: m.Tensor): m.Tensor {
    const y = this.activation.forward(this.linear.forward(x));
    return this.residual ? y.add(this.residual.forward(x)) : y;
  }
}

/** What makes an embedding of an encoder's states. */
export interface Recipe {
  readonly modes: readonly PoolingMode[];
  /** Whether the tokens of a prompt are pooled with the text's. */
  readonly countsPrompt: boolean;
  /** The layers after the pooling. */
  readonly head: m.nn.Sequential;
  /** The size of what they give. */
  readonly width: number;
}

const normalize = (x: m.Tensor): m.Tensor => x.normalize(2, 1);

/** A plain encoder, which has no modules, is mean-pooled and normalised. */
export const plainRecipe = (width: number): Recipe => ({
  modes: ["mean"],
  countsPrompt: true,
  head: new m.nn.Sequential(normalize),
  width,
});

const LAYERS = ["Dense", "LayerNorm", "Dropout", "Normalize"];

/** `modules` are those after the encoder in `list`, which is `modules.json`. */
export async function loadRecipe(files: Files, list: Settings, modules: readonly SavedModule[], stateWidth: number) {
  for (const [at, { kind }] of modules.entries()) {
    if (at === 0 ? kind !== "Pooling" : !LAYERS.includes(kind))
      throw list.fault(`unknown module ${show(kind)} here; after Transformer come Pooling, then ${LAYERS.join(", ")}`);
  }
  if (modules.length === 0) throw list.fault("there is no Pooling module, so the model gives no embedding of a text");
  const pooling = poolingOf(await files.settings(`${modules[0].folder}config.json`));
  const head = new m.nn.Sequential();
  let width = stateWidth * pooling.modes.length;
  try {
    for (const { kind, folder, isRecent } of modules.slice(1)) {
      if (kind === "Dense" || (kind === "Normalize" && isRecent && folder !== "")) {
        const json = await files.settings(`${folder}config.json`, kind === "Normalize");
        for (const key of ["module_input_name", "module_output_name"]) json.only(key, "sentence_embedding");
        if (kind === "Dense") {
          const dense = await loadNetwork(files, { build: () => new Dense(json, width) }, { folder });
          [width] = dense.linear.weight.shape;
          head.append(dense);
        }
      }
      if (kind === "Normalize") head.append(normalize);
      if (kind === "LayerNorm")
        head.append(await loadNetwork(files, { prefix: "norm", build: () => new m.nn.LayerNorm(width) }, { folder }));
    }
  } catch (error) {
    head.dispose();
    throw error;
  }
  return { ...pooling, head, width } satisfies Recipe;
}
