// What all decoders share in their files.
import type * as m from "../../index.js";
import type { Settings } from "../files/settings.js";
import { COUNT } from "../options.js";

/** The kinds of setting that change a decoder's results. One of them that its reader did not ask for is refused. */
export const RESULT_KEYS =
  /rope|rotary|window|softcap|alibi|expert|multiplier|clamp|clip_qkv|bidirectional|layer_types|qk_norm|(logit|residual|embedding|attention)[._]scale/;

/** Replaces each dotted part of a GGUF tensor's name that `names` lists. */
export const ggufRenaming =
  (names: Readonly<Record<string, string>>) =>
  (name: string): string =>
    name.replace(/[^.]+/g, (part) => (Object.hasOwn(names, part) ? names[part] : part));

/** The rows of the embedding table, which in a split model may come in a later part than the header's. */
export function ggufVocabulary(metadata: Settings, tensors: m.FileHeader["tensors"]): number {
  return tensors["token_embd.weight"]?.shape[0] ?? metadata.required("vocab_size", COUNT);
}
