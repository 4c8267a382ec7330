// The three tiers of tests: `quick` (npm test), `full` (npm run test:full) and `soak` (npm run soak).
import { build } from "./lib/build.mjs";
import { requireRust, WASM_TARGET } from "./lib/prerequisites.mjs";
import { filesUnder, run, say } from "./lib/steps.mjs";

const tier = process.argv[2];
await build();

if (tier !== "soak") {
  requireRust();
  say(tier === "quick" ? "… Rust tests" : "… wasm-bindgen tests");
  const selection = tier === "quick" ? [] : [`--target=${WASM_TARGET}`, "--test=bindings"];
  run("cargo", ["test", "--locked", ...selection]);
}

say("… JavaScript tests");
const files = filesUnder(`tests/${tier}`).filter((file) => file.endsWith(".test.mjs"));
// The longer tiers measure memory and start browsers, so they run one file at a time.
run(process.execPath, ["--test", "--test-reporter=spec", `--test-concurrency=${tier === "quick" ? 2 : 1}`, ...files]);
