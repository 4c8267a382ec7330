// A conversation with a language model: `npm run chat -- [message ...] [--model SOURCE] [--temperature T]`.
// With no message it asks for them. Ctrl-C stops a reply, and Ctrl-D ends the chat.
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";
import { type ChatMessage, languageModel } from "margay/models";
import { reportErrors, sourceOf } from "./lib/models.js";

const REPLY_TOKENS = 256;

reportErrors();
const { values, positionals } = parseArgs({
  options: { model: { type: "string" }, temperature: { type: "string" } },
  allowPositionals: true,
});
const source = sourceOf(values.model ?? "HuggingFaceTB/SmolLM2-135M-Instruct");
// So small a model loses much at four bits, and nearly nothing at eight.
const model = await languageModel(source, { quantize: /\.gguf$/i.test(source) ? undefined : "q8_0" });
const sampling = { temperature: Number(values.temperature ?? 0.4), topK: 40, topP: 0.9 };

// The cache holds the conversation so far, so that each turn reads only what is new.
const cache = model.createCache();
const messages: ChatMessage[] = [];
let replying: AbortController | undefined;

async function answer(content: string): Promise<void> {
  messages.push({ role: "user", content });
  const length = async () => model.tokenizer.encode(await model.tokenizer.applyChatTemplate(messages)).length;
  while (messages.length > 1 && (await length()) + REPLY_TOKENS > model.contextLength) messages.splice(0, 2);

  replying = new AbortController();
  const { signal } = replying;
  let reply = "";
  let first: { time: number; tokens: number } | undefined;
  try {
    for await (const piece of model.generate(messages, { ...sampling, maxNewTokens: REPLY_TOKENS, cache, signal })) {
      first ??= { time: performance.now(), tokens: cache.length };
      process.stdout.write(piece);
      reply += piece;
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  }
  replying = undefined;
  messages.push({ role: "assistant", content: reply });
  const rate = first ? (1000 * (cache.length - first.tokens)) / (performance.now() - first.time) : 0;
  console.log(rate > 0 ? `\n(${rate.toFixed(1)} tokens a second)\n` : "\n");
}

for (const message of positionals) await answer(message);
if (positionals.length === 0) {
  console.log("Type a message. Ctrl-C stops a reply, and Ctrl-D ends the chat.");
  const lines = createInterface({ input: process.stdin, output: process.stdout });
  let isOpen = true;
  lines.on("close", () => {
    isOpen = false;
  });
  lines.on("SIGINT", () => (replying ? replying.abort() : lines.close()));
  lines.prompt();
  for await (const line of lines) {
    if (line.trim() !== "") await answer(line);
    if (isOpen) lines.prompt();
  }
}
