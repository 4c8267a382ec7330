// The documents' code blocks that the playground can run.
import Slugger from "github-slugger";
import { documents, pageOf, read, titleOf } from "./documents.mjs";

const HEADING_OR_BLOCK = /^#+ (?<heading>.*)|^(?<indent> *)```(?<info>.*)\n(?<code>[\s\S]*?)^\k<indent>```$/gm;

/** A block that is marked `nocheck` is a fragment, and one that is marked `node` needs what a page lacks. */
function runsInPage({ info, code }) {
  const imports = [...code.matchAll(/\b(?:from|import) "(.*?)"/g)].map(([, name]) => name);
  return /^(ts|js)$/.test(info) && imports.length > 0 && imports.every((name) => /^margay(\/|$)/.test(name));
}

/** Each has the place where its block ends in the text. Its id comes from its heading, so that it outlasts most edits. */
export function examplesIn(path, text = read(path)) {
  const [slugger, examples] = [new Slugger(), []];
  let [heading, count] = ["", 0];
  for (const { 0: whole, index, groups } of text.matchAll(HEADING_OR_BLOCK)) {
    if (groups.heading !== undefined) [heading, count] = [groups.heading.replaceAll("`", ""), 0];
    else if (runsInPage(groups))
      examples.push({
        id: `${pageOf(path)}.${slugger.slug(heading)}`,
        title: ++count > 1 ? `${heading}, ${count}` : heading,
        source: groups.code.replace(new RegExp(`^${groups.indent}`, "gm"), ""),
        indent: groups.indent,
        end: index + whole.length,
      });
  }
  return examples;
}

/** The playground's menu of them, as `virtual:manual-examples`. */
export function manualExamples() {
  const NAME = "virtual:manual-examples";
  const groupOf = (path) => ({
    label: titleOf(read(path)) ?? pageOf(path),
    examples: examplesIn(path).map(({ id, title, source }) => ({ id, title, source })),
  });
  const groups = () =>
    documents()
      .map(groupOf)
      .filter(({ examples }) => examples.length > 0);
  return {
    name: NAME,
    resolveId: (id) => (id === NAME ? `\0${NAME}` : undefined),
    load: (id) => (id === `\0${NAME}` ? `export default ${JSON.stringify(groups())}` : undefined),
  };
}
