// What the loaders need to know of an architecture. `registry.ts` lists those that they know.
import type * as m from "../index.js";
import type { Settings } from "./files/settings.js";
import type { Blueprint } from "./weights.js";

/** What a network takes and gives, which decides the loaders that can use it. */
export type ModelKind = "decoder" | "encoder" | "vision" | "speech";

export interface Architecture<Plan extends Blueprint<m.nn.Module> = Blueprint<m.nn.Module>> {
  readonly kind: ModelKind;
  /** The values of `model_type` in `config.json` that it stands for. */
  readonly modelTypes: readonly string[];
  /** Reads `config.json`. It follows each setting that changes a result, or refuses it. */
  fromJson(json: Settings): Plan;
  /** The value of `general.architecture` in a GGUF file, if llama.cpp has the architecture. */
  readonly ggufName?: string | undefined;
  /** Reads the GGUF metadata whose keys start with `ggufName`, given without that prefix. */
  fromGguf?(metadata: Settings, tensors: m.FileHeader["tensors"]): Plan;
}
