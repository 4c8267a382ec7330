// `margay/models`. It imports nothing of margay but other entry points, so it also shows how to write a model of your own.

// The building blocks for a model of your own.
export { type Activation, activationOf } from "./activations.js";
export type { Architecture, ModelKind } from "./architecture.js";
export { type LlamaVariant, llamaLike } from "./decoders/llama-like.js";
export type { LlamaConfig } from "./decoders/llama-network.js";
export { type Rope, rotate } from "./decoders/rope.js";
export { type Classifier, classifier, type Reranker, reranker, type ScoreOptions } from "./encoders/classifier.js";
export { type Embedder, type EmbedOptions, embedder } from "./encoders/embedder.js";
export type { EncoderBlueprint, TextNetwork } from "./encoders/encoder.js";
export type { Settings } from "./files/settings.js";
export type { DownloadProgress, ModelSource, SourceOptions } from "./files/source.js";
export { type Files, readModelFiles } from "./files/source.js";
export type { Found } from "./files/types.js";
export {
  type AttendOptions,
  type Decoder,
  type DecoderModule,
  joinHeads,
  type Pass,
  splitHeads,
} from "./generation/decoder.js";
export { KVCache } from "./generation/kv-cache.js";
export { nextLogits, type TokenIds } from "./generation/next-logits.js";
export { type SamplingOptions, sample } from "./generation/sampling.js";
export type { GenerateOptions, Generation, LanguageModel } from "./language-model.js";
export { type LanguageModelOptions, languageModel } from "./load-language-model.js";
export { RULES as rules, type Rule } from "./options.js";
export { registerArchitecture } from "./registry.js";
export type { ClassifyOptions, Prediction } from "./serving/labels.js";
export {
  type Segment,
  type TranscribeOptions,
  type Transcriber,
  type Transcript,
  transcriber,
} from "./speech/transcriber.js";
export type { ChatMessage, Tokenizer } from "./text/tokenizer.js";
export { type ChatTemplateOptions, tokenizer } from "./text/tokenizer.js";
export { type ImageClassifier, imageClassifier } from "./vision/image-classifier.js";
export type { ImageNetwork, VisionBlueprint } from "./vision/network.js";
export { type Blueprint, loadNetwork, type NetworkOptions, type Weights } from "./weights.js";
