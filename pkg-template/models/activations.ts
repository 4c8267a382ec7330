// The activation functions that a configuration can name.
import { nn, type Tensor } from "../index.js";
import type { Settings } from "./files/settings.js";

export type Activation = (x: Tensor) => Tensor;

const F = nn.functional;
const tanhGelu: Activation = (x) => F.gelu(x, "tanh");

/** By their names in transformers. */
export const ACTIVATIONS = {
  silu: (x) => F.silu(x),
  swish: (x) => F.silu(x),
  relu: (x) => F.relu(x),
  relu2: (x) => F.relu(x).square(),
  gelu: (x) => F.gelu(x),
  gelu_new: tanhGelu,
  gelu_fast: tanhGelu,
  gelu_pytorch_tanh: tanhGelu,
  quick_gelu: (x) => x.mul(x.mul(1.702).sigmoid()),
  tanh: (x) => x.tanh(),
} satisfies Record<string, Activation>;

type ActivationName = keyof typeof ACTIVATIONS;

/** The function that a key of a configuration names. */
export function activationOf(json: Settings, key: string, usual: ActivationName): Activation {
  return ACTIVATIONS[json.choice(key, "activation", Object.keys(ACTIVATIONS) as ActivationName[], usual)];
}
