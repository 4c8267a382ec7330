// Writes the documents out as VitePress's pages, with their links led to the manual's own addresses.
import { existsSync, readFileSync, rmSync } from "node:fs";
import { posix } from "node:path";
import { inRoot, writeFile } from "../../scripts/lib/steps.mjs";
import { ABOUT, documents, pageOf, REFERENCE, read, titleOf } from "./documents.mjs";
import { examplesIn } from "./examples.mjs";
import { splitReference } from "./reference.mjs";

const FOLDER = "www/manual/pages";
const CODE_OR_LINK = /```[\s\S]*?```|`[^`\n]*`|\]\((?![a-z]+:)([^)#\s]*)(#[^)\s]*)?\)/g;

const from = (page, path) => `./${posix.relative(posix.dirname(`/${page}`), `/${path}`)}`;

/** Copies a file that is no document. A picture is bundled, and anything else is served as plain text. */
function copy(path) {
  const isPicture = /\.(png|svg|jpe?g|gif|webp)$/.test(path);
  const name = `files/${path}${isPicture || path.endsWith(".txt") ? "" : ".txt"}`;
  writeFile(`${FOLDER}/${isPicture ? "" : "public/"}${name}`, readFileSync(inRoot(path)));
  return name;
}

/** Puts a link under each example. Its target makes it leave the manual's router. */
function withPlaygroundLinks(path, text) {
  const demo = from(`manual/${pageOf(path)}`, "index.html");
  return examplesIn(path, text).reduceRight((result, { id, indent, end }) => {
    const address = `${demo}?example=${encodeURIComponent(id)}#playground`;
    const link = `<p class="try"><a href="${address}" target="_self">Open in the playground</a></p>`;
    return `${result.slice(0, end)}\n\n${indent}${link}\n${result.slice(end)}`;
  }, text);
}

/** Gives the sidebars, by the start of the addresses that show them. The first that fits is shown. */
export function writePages() {
  const [paths, reference] = [documents(), splitReference(read(REFERENCE))];

  function addressOf(path, hash) {
    const moved = path === REFERENCE && reference.anchors.get(hash);
    if (moved) return `${moved.page}.md${moved.hash}`;
    return paths.includes(path) ? `${pageOf(path)}.md${hash}` : copy(path);
  }

  function write(path, page, text, title = titleOf(text) ?? page) {
    const linked = text.replace(CODE_OR_LINK, (whole, file, hash = "") => {
      if (file === undefined) return whole;
      const target = file === "" ? path : posix.join(path, "..", decodeURI(file));
      if (!existsSync(inRoot(target))) throw new Error(`${path} links to ${file}, which does not exist`);
      return `](${from(page, addressOf(target, hash))})`;
    });
    writeFile(`${FOLDER}/${page}.md`, linked);
    return { text: title, link: `/${page}.html` };
  }

  const writeDocument = (path) =>
    write(path, pageOf(path), withPlaygroundLinks(path, read(path)), path === "README.md" ? "Introduction" : undefined);

  rmSync(inRoot(FOLDER), { recursive: true, force: true });
  writeFile(`${FOLDER}/public/icon.svg`, read("www/public/icon.svg"));
  const sections = reference.sections.map(({ page, text, title }) => write(REFERENCE, page, text, title));
  const overview = write(REFERENCE, pageOf(REFERENCE), reference.introduction, "Overview");
  const pages = paths.filter((path) => ![REFERENCE, ...ABOUT].includes(path));
  return {
    "/api": [{ text: "API reference", items: [overview, ...sections] }],
    "/": [
      { text: "Manual", items: pages.map(writeDocument) },
      { text: "More", items: [{ ...overview, text: "API reference" }, ...ABOUT.map(writeDocument)] },
    ],
  };
}
