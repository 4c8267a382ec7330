import { readFileSync } from "node:fs";
import { inRoot } from "../scripts/lib/steps.mjs";
import { manualExamples } from "./manual/examples.mjs";
import { introduction } from "./shell/introduction.mjs";

// In a project that has installed margay, its `exports` do this.
const { exports } = JSON.parse(readFileSync(inRoot("package.json"), "utf8"));
const alias = Object.entries(exports)
  .filter(([, files]) => files.default !== undefined)
  .map(([entry, files]) => ({
    find: new RegExp(`^margay${entry.slice(1)}$`),
    replacement: inRoot(files.default.default),
  }));

/** Without these a page has no shared memory, and margay runs on one thread. */
const headers = { "Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp" };

export default {
  base: "./",
  appType: "mpa",
  plugins: [introduction(), manualExamples()],
  resolve: { alias },
  worker: { format: "es" },
  // The dev server does not look inside workers, and would reload the page on meeting these.
  optimizeDeps: {
    include: [
      "sucrase",
      "acorn",
      "d3-scale",
      "@dagrejs/dagre",
      "@huggingface/tokenizers",
      "@huggingface/jinja",
      "@audio/decode-wav",
    ],
  },
  server: { headers, fs: { allow: ["www", "dist", "node_modules"].map((folder) => inRoot(folder)) } },
  preview: { headers },
  build: {
    chunkSizeWarningLimit: 4000,
    reportCompressedSize: false,
    rolldownOptions: { checks: { bundlerTimings: false } },
  },
};
