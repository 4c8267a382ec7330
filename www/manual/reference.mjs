// The API reference is one long document. The manual has a page for each entry point and namespace in it.
import Slugger, { slug } from "github-slugger";

const LISTS = /^### (?:Functions|Values|Types|Methods|Statics)\n(?:(?!#).*\n)*/gm;
const ENTRY = /^- (`+ ?(?:(?:async|interface|type) )?(?:\w+\.)?([\w$]+).*)\n((?: {2}.*\n)*)/gm;

/** Gives each entry of a list a heading, which the search finds and a link can lead to. */
const withHeadings = (text) =>
  text.replace(LISTS, (list) =>
    list.replace(ENTRY, (_, line, name, members) => {
      const call = /^### (Values|Types)/.test(list) ? "" : "()";
      return `#### ${name}${call}\n\n${line}\n\n${members.replace(/^ {2}/gm, "")}\n`;
    }),
  );

/** As GitHub makes anchors, but that the function `tensor()` and the class `Tensor` get one each. */
export const slugify = (heading) => slug(heading.replace(/^(\w+)\(\)$/, "$1-function"));

/** Gives the introduction, the sections, and for each anchor of the document its section and its anchor there. */
export function splitReference(text) {
  const [introduction, ...parts] = text.split(/^(?=## )/m);
  const [whole, anchors] = [new Slugger(), new Map()];
  const sections = parts.map((part) => {
    const headings = [...part.matchAll(/^#+ (.*)/gm)].map(([, heading]) => heading);
    const page = `api/${slug(headings[0].replace(/[./]/g, "-"))}`;
    for (const [at, heading] of headings.entries())
      anchors.set(`#${whole.slug(heading)}`, { page, hash: at === 0 ? "" : `#${slugify(heading)}` });
    return { page, title: headings[0], text: withHeadings(part).replace(/^#(?=#+ )/gm, "") };
  });
  return { introduction, sections, anchors };
}
