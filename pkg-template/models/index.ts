// `margay/models`. It imports nothing of margay but the main entry, so it also shows how to write a model of your own.
export { type Embedder, type EmbedOptions, embedder } from "./embedder.js";
export type { DownloadProgress, ModelSource, SourceOptions } from "./files/source.js";
export type { KVCache } from "./generation/kv-cache.js";
export type { GenerateOptions, Generation, LanguageModel, TokenIds } from "./language-model.js";
export { type LanguageModelOptions, languageModel } from "./load-language-model.js";
export type { ChatMessage, Tokenizer } from "./text/tokenizer.js";
