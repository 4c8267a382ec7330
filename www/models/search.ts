// Semantic search over the visitor's text.
import { DEVICE_NAMES, deviceInUse } from "../shell/device.js";
import { bar, byId, duration, html, whole } from "../shell/dom.js";
import { Client } from "../work/client.js";
import { Problem } from "../work/protocol.js";
import { onSubmit } from "./form.js";
import { sentencesOf } from "./sentences.js";

const MAX_CHARACTERS = 200_000;
const MAX_SENTENCES = 2000;

const client = new Client("models");

function passagesOf(text: string): string[] {
  if (text.length > MAX_CHARACTERS)
    throw new Problem(`The text has ${whole(text.length)} characters, and the limit is ${whole(MAX_CHARACTERS)}.`);
  const sentences = [...new Set(sentencesOf(text))];
  if (sentences.length === 0) throw new Problem("There is no text to search.");
  if (sentences.length > MAX_SENTENCES)
    throw new Problem(`The text has ${whole(sentences.length)} sentences, and the limit is ${whole(MAX_SENTENCES)}.`);
  return sentences;
}

onSubmit("search", async ({ source, ...listeners }) => {
  byId("matches").replaceChildren();
  const passages = passagesOf(byId<HTMLTextAreaElement>("search-text").value);
  const input = { source, passages, query: byId<HTMLInputElement>("search-query").value };
  const { matches, device, ms } = await client.call("search", await deviceInUse(), input, listeners);
  const items = matches.map(({ text, score }) =>
    html("li", {}, html("p", {}, text), bar(score), html("span", { class: "value" }, score.toFixed(2))),
  );
  byId("matches").replaceChildren(...items);
  const count = `${whole(passages.length)} sentence${passages.length === 1 ? "" : "s"}`;
  return `Searched ${count} in ${duration(ms)} on ${DEVICE_NAMES[device]}.`;
});
