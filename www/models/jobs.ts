// The Text panel's workers: one searches, and one chats.
import * as m from "margay";
import {
  type ChatMessage,
  type Embedder,
  embedder,
  type KVCache,
  type LanguageModel,
  languageModel,
} from "margay/models";
import type { Context } from "../work/protocol.js";
import { holder, type News } from "./holder.js";

const PASSAGES_A_BATCH = 16;
const MATCHES = 5;

/** An embedder, with the vectors of the passages that it last saw. */
class Index {
  private known: { key: string; vectors: m.Tensor } | undefined;

  constructor(readonly model: Embedder) {}

  async vectorsOf(passages: string[], { emit, signal }: Context<News>): Promise<m.Tensor> {
    const key = JSON.stringify(passages);
    if (this.known?.key === key) return this.known.vectors;
    const parts: m.Tensor[] = [];
    for (let at = 0; at < passages.length; at += PASSAGES_A_BATCH) {
      emit({ working: `Reading ${passages.length} sentences…`, share: at / passages.length });
      parts.push(await this.model.embed(passages.slice(at, at + PASSAGES_A_BATCH), { signal }));
      await m.synchronize();
      // On the CPU nothing above leaves the task, and the page's request to stop comes in a task of its own.
      await new Promise((resolve) => setTimeout(resolve));
    }
    this.known = { key, vectors: m.cat(parts) };
    return this.known.vectors;
  }

  dispose(): void {
    this.model.dispose();
  }
}

const indexOf = holder(async (source: string, options) => new Index(await embedder(source, options)));

export async function search(input: { source: string; passages: string[]; query: string }, context: Context<News>) {
  const index = await indexOf(input.source, context);
  const began = performance.now();
  const vectors = await index.vectorsOf(input.passages, context);
  const query = await index.model.embed([input.query], { signal: context.signal });
  const { values, indices } = m.nn.functional
    .cosineSimilarity(vectors, query)
    .topk(Math.min(MATCHES, input.passages.length));
  const [scores, places] = await Promise.all([values.data(), indices.data()]);
  const matches = Array.from(places, (at, rank) => ({ text: input.passages[Number(at)], score: Number(scores[rank]) }));
  return { matches, device: values.device, ms: performance.now() - began };
}

/** The cache holds the conversation so far, so that each turn reads only what is new. */
const speakerOf = holder(async (source: string, options) => {
  const quantize = /\.gguf$/i.test(source) ? undefined : "q8_0";
  const model: LanguageModel = await languageModel(source, { ...options, quantize });
  const cache: KVCache = model.createCache();
  const dispose = (): void => {
    cache.dispose();
    model.dispose();
  };
  return { model, cache, dispose };
});

interface Turn {
  source: string;
  messages: ChatMessage[];
  temperature: number;
  maxNewTokens: number;
}

export async function chat({ source, messages, temperature, maxNewTokens }: Turn, context: Context<News>) {
  const { model, cache } = await speakerOf(source, context);
  const { emit, signal } = context;
  emit({ working: "Reading the conversation…" });
  const length = async () => model.tokenizer.encode(await model.tokenizer.applyChatTemplate(messages)).length;
  while (messages.length > 1 && (await length()) + maxNewTokens > model.contextLength) messages.splice(0, 2);

  const sampling = temperature > 0 ? { temperature, topK: 40, topP: 0.9 } : {};
  let first: { time: number; tokens: number } | undefined;
  const pieces = model.generate(messages, { ...sampling, maxNewTokens, cache, signal });
  let next = await pieces.next();
  for (; !next.done; next = await pieces.next()) {
    if (first === undefined) emit({ working: "Writing…" });
    first ??= { time: performance.now(), tokens: cache.length };
    emit({ text: next.value });
  }
  const tokensPerSecond = first ? (1000 * (cache.length - first.tokens)) / (performance.now() - first.time) : 0;
  return { device: m.info().device, tokensPerSecond, reason: next.value.reason, tokens: next.value.ids.length };
}
