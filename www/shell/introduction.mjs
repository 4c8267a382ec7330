// Fills the first screen in when the page is built: the package's version, and an example of the playground in colour.
import { typescriptLanguage } from "@codemirror/lang-javascript";
import { classHighlighter, highlightCode } from "@lezer/highlight";
import { read } from "../manual/documents.mjs";

function coloured(code) {
  let markup = "";
  const putText = (text, classes) => {
    const escaped = text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
    markup += classes ? `<span class="${classes}">${escaped}</span>` : escaped;
  };
  highlightCode(code, typescriptLanguage.parser.parse(code), classHighlighter, putText, () => putText("\n"));
  return markup;
}

export const introduction = () => ({
  name: "introduction",
  transformIndexHtml: (html) =>
    html
      .replace("%VERSION%", JSON.parse(read("package.json")).version)
      .replace("%EXAMPLE%", () => coloured(read("www/playground/examples/line.ts").trim())),
});
