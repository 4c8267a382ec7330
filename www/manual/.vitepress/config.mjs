import { createHash } from "node:crypto";
import { posix, relative } from "node:path";
import { inRoot, writeFile } from "../../../scripts/lib/steps.mjs";
import { read } from "../documents.mjs";
import { writePages } from "../pages.mjs";
import { slugify } from "../reference.mjs";

const OUT = "www/public/manual";
/** Where the demo page remembers the choice of colours. */
const THEME_KEY = "margay-demo:theme";

/** Moves a page's inline scripts into files, so that the manual works under `script-src 'self'`. */
function withoutInlineScripts(html, file) {
  const root = relative(`${file}/..`, inRoot(OUT)).replaceAll("\\", "/");
  return html.replace(/<script(?: id="[^"]*")?>(.*?)<\/script>/gs, (_, inline) => {
    // The script that sets the colours before the first paint does not follow `storageKey`.
    const code = inline.replace("vitepress-theme-appearance", THEME_KEY);
    const name = `assets/inline.${createHash("sha256").update(code).digest("hex").slice(0, 8)}.js`;
    writeFile(`${OUT}/${name}`, code);
    return `<script src="${posix.join(root, name)}"></script>`;
  });
}

/** The documents are written for GitHub, so what VitePress would read as a Vue template has to stay text. */
function keepAsText(md) {
  const { rules } = md.renderer;
  for (const name of ["text", "code_inline"]) {
    const render = rules[name];
    rules[name] = (...args) => render(...args).replaceAll("{{", "&#123;&#123;");
  }
  rules.html_inline = (tokens, at) => {
    const { content, meta } = tokens[at];
    const isMarkup = meta?.isPermalinkSymbol || /^<(!--|\/?(br|sub|sup|kbd)\b)/.test(content);
    return isMarkup ? content : md.utils.escapeHtml(content);
  };
}

export default {
  title: "margay",
  description: "The manual of margay, a library of tensors and autograd for JavaScript and TypeScript.",
  base: "./",
  srcDir: "pages",
  outDir: inRoot(OUT),
  cacheDir: inRoot("target/manual-cache"),
  appearance: { storageKey: THEME_KEY },
  markdown: { anchor: { slugify }, attrs: false, emoji: false, component: false, config: keepAsText },
  head: [["link", { rel: "icon", href: `data:image/svg+xml,${encodeURIComponent(read("www/public/icon.svg"))}` }]],
  transformHtml: withoutInlineScripts,
  vite: { build: { chunkSizeWarningLimit: 4000, rolldownOptions: { checks: { bundlerTimings: false } } } },
  themeConfig: {
    logo: { src: "/icon.svg", alt: "" },
    nav: [
      { text: "Guide", link: "/guide.html" },
      { text: "Reference", link: "/api.html", activeMatch: "/api" },
      { text: "Demo", link: "/../index.html", target: "_self", noIcon: true },
      { text: "Playground", link: "/../index.html#playground", target: "_self", noIcon: true },
    ],
    sidebar: writePages(),
    outline: [2, 3],
    search: { provider: "local", options: { detailedView: true } },
  },
};
