// Semantic search over a folder of text: `npm run embed -- [folder] [question ...] [--model SOURCE]`.
// With no question it asks for them. With no folder it searches margay's docs.
import { readdirSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";
import { cat, type Tensor } from "margay";
import { embedder } from "margay/models";
import { asTyped, fail, reportErrors, sourceOf } from "./lib/models.js";
import { progressBar } from "./lib/terminal.js";

const RESULTS = 3;
/** About what the model reads of one text. */
const PASSAGE_LETTERS = 800;
const STEP = 32;

reportErrors();
const { values, positionals } = parseArgs({ options: { model: { type: "string" } }, allowPositionals: true });
const [given, ...questions] = positionals;
const folder = given === undefined ? "docs" : asTyped(given);

function textFiles(place: string): string[] {
  return readdirSync(place, { withFileTypes: true }).flatMap((entry) => {
    const path = join(place, entry.name);
    if (entry.isDirectory()) return /^(\.|node_modules$)/.test(entry.name) ? [] : textFiles(path);
    // The API reference is a list, and longer than all the other docs together.
    return /\.(txt|md|rst)$/i.test(entry.name) && path !== join("docs", "api.md") ? [path] : [];
  });
}

function textOf(path: string): string {
  const bytes = readFileSync(path);
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    return fail(`${path} is not UTF-8. Save it in that encoding, or move it out of the folder`);
  }
}

/** A file's paragraphs, without bare headings. A long one is cut between words. */
function passagesOf(path: string): { place: string; text: string }[] {
  const pieces = new RegExp(`\\S.{0,${PASSAGE_LETTERS}}(?= |$)|\\S{1,${PASSAGE_LETTERS}}`, "g");
  let line = 1;
  return textOf(path)
    .split(/(?<=\n\r?\n)/)
    .flatMap((paragraph) => {
      const place = `${relative(folder, path)}:${line}`;
      line += paragraph.split("\n").length - 1;
      if (/^#+ .*$/.test(paragraph.trim())) return [];
      return (
        paragraph
          .replace(/[\s\p{Cc}]+/gu, " ")
          .trim()
          .match(pieces) ?? []
      ).map((text) => ({ place, text }));
    });
}

const passages = textFiles(folder).flatMap(passagesOf);
if (passages.length === 0) fail(`There is no text in .txt, .md or .rst files under ${folder}`);
// Texts of like length make batches with little padding.
passages.sort((a, b) => a.text.length - b.text.length);

const model = await embedder(sourceOf(values.model ?? "sentence-transformers/all-MiniLM-L6-v2"));
const [progress, parts] = [progressBar("indexing", passages.length), [] as Tensor[]];
for (let done = 0; done < passages.length; done += STEP) {
  parts.push(await model.embed(passages.slice(done, done + STEP).map(({ text }) => text)));
  progress(Math.min(done + STEP, passages.length), `${passages.length} passages`);
}
// Between vectors of unit length, the dot product is the cosine.
const index = cat(parts).normalize();

async function search(question: string): Promise<void> {
  const query = (await model.embed([question])).normalize().flatten();
  const best = index.mv(query).topk(Math.min(RESULTS, passages.length));
  const scores = await best.values.data();
  console.log(`\n${question}`);
  for (const [rank, at] of (await best.indices.data()).entries()) {
    const { place, text } = passages[Number(at)];
    console.log(
      `  ${Number(scores[rank]).toFixed(2)}  ${place}  ${text.length > 140 ? `${text.slice(0, 140)}…` : text}`,
    );
  }
}

for (const question of questions) await search(question);
if (questions.length === 0) {
  console.log("Type a question, such as: do I have to free tensors? Ctrl-D ends.");
  for await (const line of createInterface({ input: process.stdin })) if (line.trim() !== "") await search(line);
}
