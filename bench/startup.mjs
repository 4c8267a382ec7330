// What a library costs before it computes: the time from import to a first result in Node, and what a page downloads.
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";
import { buildSync } from "esbuild";
import { probe } from "./probe.mjs";
import { median } from "./table.mjs";

const here = fileURLToPath(new URL(".", import.meta.url));

const MARGAY = {
  first: `const m = await import("../dist/node/index.mjs"), x = m.tensor([1, 2]); return x.add(x).val()[0];`,
  page: ["../dist/browser/index.js"],
};

/** `first` computes [1, 2] + [1, 2] and yields the first element. `page` is what a page imports, and `wasm` what it then fetches. */
const LIBRARIES = {
  margay: MARGAY,
  // The first import on a machine, and every one in Node 20, which has no such cache.
  "margay, no compile cache": { ...MARGAY, env: { NODE_DISABLE_COMPILE_CACHE: "1" } },
  tfjs: {
    first: `const tf = require("@tensorflow/tfjs-core"); require("@tensorflow/tfjs-backend-wasm"); await tf.setBackend("wasm");
      const x = tf.tensor([1, 2]); return tf.add(x, x).dataSync()[0];`,
    page: ["@tensorflow/tfjs-core", "@tensorflow/tfjs-backend-wasm"],
    wasm: "@tensorflow/tfjs-backend-wasm/dist/tfjs-backend-wasm-simd.wasm",
  },
  ort: {
    first: `const { open } = await import("./adapters/ort.mjs"), input = { data: Float32Array.of(1, 2), shape: [2] };
      const library = await open({ require, versionOf() {}, variant: "io", threads: 1 });
      return (await library.prepare({ op: "add" }, [input, input])).run();`,
    page: ["onnxruntime-web/wasm"],
    wasm: "onnxruntime-web/dist/ort-wasm-simd-threaded.wasm",
  },
  jax: {
    first: `const jax = await import("@jax-js/jax"); await jax.init("wasm"); jax.defaultDevice("wasm");
      const x = jax.numpy.array([1, 2]); return x.ref.add(x).js()[0];`,
    page: ["@jax-js/jax"],
  },
  "numpy-ts": {
    first: `const np = await import("numpy-ts"), x = np.array([1, 2], "float32"); return np.add(x, x).data[0];`,
    page: ["numpy-ts"],
  },
};

function timeFirstResult(name) {
  const { first, env } = LIBRARIES[name];
  const body = `const start = performance.now(); return [await (async () => { ${first} })(), performance.now() - start];`;
  const [value, ms] = probe(`${name}'s start-up`, body, { env });
  if (value !== 2) throw new Error(`${name} gave ${value} for 1 + 1`);
  return ms;
}

/** The whole library bundled and minified, and its wasm. */
function downloadBytes({ page, wasm }) {
  const contents = page.map((entry, at) => `export * as part${at} from "${entry}";`).join("\n");
  const options = {
    bundle: true,
    minify: true,
    format: "esm",
    write: false,
    external: ["node:*", "*/webgpu.js"],
    logLevel: "error",
  };
  const [bundle] = buildSync({ stdin: { contents, resolveDir: here }, ...options }).outputFiles;
  const files = [bundle.contents, ...(wasm ? [readFileSync(`${here}node_modules/${wasm}`)] : [])];
  return files.reduce((bytes, file) => bytes + gzipSync(file, { level: 9 }).length, 0);
}

export function measureStartup(rounds) {
  const names = Object.keys(LIBRARIES);
  // A first round, which is not counted, fills the system's file cache and Node's compile cache.
  const times = Array.from({ length: rounds + 1 }, () => names.map(timeFirstResult)).slice(1);
  const figures = (name, at) => ({
    ms: median(times.map((round) => round[at])),
    bytes: downloadBytes(LIBRARIES[name]),
  });
  return Object.fromEntries(names.map((name, at) => [name, figures(name, at)]));
}
