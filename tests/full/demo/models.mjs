import assert from "node:assert/strict";
import * as m from "margay";
import { embedder, languageModel } from "margay/models";
import { finish, serveFolder } from "../../quick/models/support.mjs";
import { bertFiles, llamaFiles, TOKENS, writeFolder } from "../../quick/models/tiny.mjs";
import { assertClose } from "../../support/assert.mjs";
import { MINILM } from "../models/files.mjs";
import { assertShownAsText, MARKUP, NAMES, openTab, realModel, waitForText } from "./support.mjs";

// Each has every optional file, as a page reports a 404 as an error.
const encoder = writeFolder({ ...bertFiles(), "tokenizer_config.json": {} });
const decoder = writeFolder({ ...llamaFiles({ tie_word_embeddings: false }), "generation_config.json": {} });

/** A model that can write nothing but `MARKUP`: two tokens spell it, and one of their opposite logits always wins. */
function markupWriter() {
  const files = llamaFiles({ tie_word_embeddings: false, max_position_embeddings: 4096 });
  const head = m.zeros([272, 64]);
  for (const [at, content] of [MARKUP, `${MARKUP}!`].entries()) {
    const id = TOKENS.length + at;
    files["tokenizer.json"].added_tokens.push({
      ...files["tokenizer.json"].added_tokens[0],
      id,
      content,
      special: false,
    });
    head.set([id, 0], at === 0 ? 1 : -1);
  }
  files["model.safetensors"]["lm_head.weight"] = head;
  return writeFolder({ ...files, "generation_config.json": {} });
}

const SETTINGS = ["config", "tokenizer", "tokenizer_config", "modules", "sentence_bert_config", "1_Pooling/config"];

export default async function (t, page, device) {
  await openTab(page, "Text");
  for (const summary of await page.locator("#models-panel summary").all()) await summary.click();
  const use = async (form, folder) => {
    const hub = await serveFolder(t, folder);
    await page.fill(`#${form}-model`, `${hub.url}/`);
    return hub;
  };
  async function submit(field, text) {
    await page.fill(field, text);
    await page.press(field, "Enter");
  }

  if (device === "cpu") {
    await t.test("MiniLM finds the page's own example by meaning", async () => {
      await use("search", await realModel(MINILM, SETTINGS));
      await page.click("#search-start");
      await waitForText(page, "#search-status", /^Searched 8 sentences/);
      assert.match(await page.textContent("#matches li"), /^The margay/);
    });

    await t.test("Stop ends the reading of many sentences, and the next search does not wait for it", async () => {
      const long = (_, at) => `Sentence ${at} goes on ${"and on ".repeat(10)}to its end.`;
      await page.fill("#search-text", Array.from({ length: 500 }, long).join(" "));
      await page.click("#search-start");
      await waitForText(page, "#search-status", /^Reading/);
      await page.click("#search-stop");
      assert.equal(await page.textContent("#search-status"), "Stopped.");
      await page.fill("#search-text", "One.");
      await page.click("#search-start");
      await waitForText(page, "#search-status", /^Searched 1 sentence/);
    });

    await t.test("titles and wrapped lines do not cut a sentence, and a list keeps its items", async () => {
      const sentences = [
        "On Friday Dr. Chen will give flu shots in the room next to the canteen on the third floor of the old Harbour Building.",
        "Bring your card.",
        "- milk",
        "- two eggs",
        "Mrs. J. Smith",
      ];
      const mail = `> On Friday Dr. Chen will give flu shots in the room next
> to the canteen on the third floor of the old Harbour
> Building. Bring your card.`;
      await page.fill("#search-text", `${mail}\n- milk\n- two eggs\n\nMrs. J. Smith`);
      await submit("#search-query", "Who is the doctor?");
      await waitForText(page, "#search-status", /^Searched 5 sentences/);
      assert.deepEqual((await page.locator("#matches p").allTextContents()).sort(), sentences.toSorted());
    });
  }

  await t.test("search ranks pasted sentences as Node does, and shows markup as text", async () => {
    const sentences = ["The cat sat.", "Dogs bark loudly.", MARKUP, "Taxes are due."];
    await use("search", encoder);
    await page.fill("#search-text", `${sentences[0]} ${sentences.slice(1).join("\n\n")}`);
    await submit("#search-query", "a cat");
    await waitForText(page, "#search-status", new RegExp(`^Searched 4 sentences .* on ${NAMES[device]}`));
    const model = await embedder(encoder);
    const { values, indices } = (await model.embed(sentences)).matmul((await model.embed(["a cat"])).at(0)).topk(4);
    const expected = indices.toFlatArray().map((at) => sentences[at]);
    assert.deepEqual(await page.locator("#matches p").allTextContents(), expected);
    assertClose((await page.locator("#matches .value").allTextContents()).map(Number), values.val(), { atol: 0.006 });
    await assertShownAsText(page, "#matches");

    await page.fill("#search-text", " ");
    await page.click("#search-start");
    await waitForText(page, "#search-status", /^There is no text/);
    assert.equal(await page.locator("#matches li").count(), 0);
    await page.fill("#search-text", sentences[0]);
  });

  await t.test("a download shows its progress and can be stopped, and a bad model or text is named", async () => {
    const hub = await use("search", encoder);
    hub.intercept = ({ name }, response) => {
      if (name !== "model.safetensors") return false;
      response.writeHead(200, { "content-length": 4e6 }).write(Buffer.alloc(1e6));
      // The page reports at intervals, so a byte at a time keeps the news coming.
      const drip = setInterval(() => response.write(" "), 100);
      return response.on("close", () => clearInterval(drip));
    };
    await page.click("#search-start");
    await waitForText(page, "#search-status", /^Downloading model.safetensors: 1.0 of 4.0 MB$/);
    assertClose(await page.locator("#search-progress").evaluate(({ position }) => position), 0.25, { atol: 0.01 });
    await page.click("#search-stop");
    await waitForText(page, "#search-status", /^Stopped/);
    assert.equal(await page.locator("#matches li").count(), 0);

    const plain = MARKUP.replaceAll('"', "'").slice(0, 23);
    await use("search", writeFolder({ ...bertFiles({ model_type: plain }), "tokenizer_config.json": {} }));
    await page.click("#search-start");
    await waitForText(page, "#search-status", new RegExp(`^http:\\S+ cannot be loaded: .*${plain}`));
    assert.equal(await page.locator("#parsed").count(), 0);

    await page.fill("#search-model", " ");
    await page.click("#search-start");
    await waitForText(page, "#search-status", /^Name a model under Settings/);

    await page.fill("#search-text", "a".repeat(200_001));
    await page.click("#search-start");
    await waitForText(page, "#search-status", /200,001 characters, and the limit is 200,000/);
  });

  await t.test("chat gives Node's replies over two turns", async () => {
    await use("chat", decoder);
    await page.fill("#chat-temperature", "0");
    await page.fill("#chat-length", "4");
    const [model, messages] = [await languageModel(decoder, { quantize: "q8_0" }), []];
    for (const content of ["the cat", "sat in"]) {
      await submit("#chat-message", content);
      await waitForText(page, "#chat-status", new RegExp(`^Replied.* on ${NAMES[device]}`));
      messages.push({ role: "user", content });
      messages.push({ role: "assistant", content: (await finish(model.generate(messages, { maxNewTokens: 4 }))).text });
    }
    assert.deepEqual(
      await page.locator("#conversation p").allTextContents(),
      messages.map(({ content }) => content),
    );
    await page.click("#chat-clear");
    assert.equal(await page.textContent("#conversation"), "");
  });

  await t.test(
    "a setting past its limit is named, though Settings is closed, and a reply that it cuts says so",
    async () => {
      await use("chat", markupWriter());
      await page.fill("#chat-length", "5000");
      await page.locator("#chat-form summary").click();
      await submit("#chat-message", "go on");
      await waitForText(page, "#chat-status", /^Most tokens must be a whole number from 1 to 2,048/);
      await page.fill("#chat-length", "3");
      await submit("#chat-message", "go on");
      await waitForText(page, "#chat-status", /cut off after 3 tokens: that is Most tokens/);
      await page.click("#chat-clear");
    },
  );

  await t.test("a reply streams until it is stopped, and markup from either side shows as text", async () => {
    await use("chat", markupWriter());
    await page.fill("#chat-length", "2048");
    // From inside the page, as so small a model could finish before a click from outside.
    await page.locator("#conversation").evaluate((log) => {
      const stop = () => log.lastChild?.childNodes.length > 1 && document.getElementById("chat-stop").click();
      new MutationObserver(stop).observe(log, { childList: true, subtree: true });
    });
    await submit("#chat-message", MARKUP);
    await waitForText(page, "#chat-status", /^Stopped/);
    for (const role of ["user", "assistant"]) await assertShownAsText(page, `#conversation .${role}`);
  });
}
