// `margay/models`. It imports nothing of margay but other entry points, so it also shows how to write a model of your own.
export { type Classifier, classifier, type Reranker, reranker, type ScoreOptions } from "./encoders/classifier.js";
export { type Embedder, type EmbedOptions, embedder } from "./encoders/embedder.js";
export type { EncoderBlueprint, TextNetwork } from "./encoders/encoder.js";
export type { DownloadProgress, ModelSource, SourceOptions } from "./files/source.js";
export type { KVCache } from "./generation/kv-cache.js";
export type { GenerateOptions, Generation, LanguageModel, TokenIds } from "./language-model.js";
export { type LanguageModelOptions, languageModel } from "./load-language-model.js";
export type { ClassifyOptions, Prediction } from "./serving/labels.js";
export {
  type Segment,
  type TranscribeOptions,
  type Transcriber,
  type Transcript,
  transcriber,
} from "./speech/transcriber.js";
export type { ChatMessage, Tokenizer } from "./text/tokenizer.js";
export { type ImageClassifier, imageClassifier } from "./vision/image-classifier.js";
export type { ImageNetwork, VisionBlueprint } from "./vision/network.js";
