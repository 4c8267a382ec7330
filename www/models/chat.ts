// A conversation with a language model.
import type { ChatMessage } from "margay/models";
import { DEVICE_NAMES, deviceInUse } from "../shell/device.js";
import { byId, html, rounded, whole } from "../shell/dom.js";
import { Client } from "../work/client.js";
import { onSubmit } from "./form.js";
import type { News } from "./holder.js";

const client = new Client("models");
const [log, field] = [byId("conversation"), byId<HTMLInputElement>("chat-message")];
const setting = (id: string): number => byId<HTMLInputElement>(id).valueAsNumber;
let history: ChatMessage[] = [];

onSubmit("chat", async ({ source, signal, onEvent: showNews }) => {
  const [earlier, content] = [history, field.value];
  const [question, answer] = [html("p", { class: "user" }, content), html("p", { class: "assistant" })];
  field.value = "";
  log.append(question, answer);
  log.scrollTop = log.scrollHeight;

  function onEvent(news: News): void {
    showNews(news);
    if (!("text" in news)) return;
    const follows = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
    answer.append(news.text);
    if (follows) log.scrollTop = log.scrollHeight;
  }

  const messages = [...earlier, { role: "user", content }];
  const turn = { source, messages, temperature: setting("chat-temperature"), maxNewTokens: setting("chat-length") };
  try {
    const { device, tokensPerSecond, reason, tokens } = await client.call("chat", await deviceInUse(), turn, {
      signal,
      onEvent,
    });
    const speed = tokensPerSecond > 0 ? ` at ${rounded(tokensPerSecond)} tokens/s` : "";
    const limit = tokens < turn.maxNewTokens ? "the model's context is full" : "that is Most tokens, under Settings";
    answer.classList.toggle("cut", reason === "length");
    const cut = reason === "length" ? ` The reply was cut off after ${whole(tokens)} tokens: ${limit}.` : "";
    return `Replied${speed} on ${DEVICE_NAMES[device]}.${cut}`;
  } finally {
    if (answer.textContent) earlier.push({ role: "user", content }, { role: "assistant", content: answer.textContent });
    else {
      // With no reply the turn did not happen, and the message can be sent again.
      question.remove();
      answer.remove();
      field.value ||= content;
    }
  }
});

byId("chat-clear").addEventListener("click", () => {
  byId("chat-stop").click();
  history = [];
  log.replaceChildren();
});
