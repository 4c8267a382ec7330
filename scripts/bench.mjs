// `npm run bench [-- options]`: builds margay, installs the peers under `bench/`, and runs them side by side.
// With `--sweep` it looks for shapes and dtypes on which margay itself is slow.
import { build } from "./lib/build.mjs";
import { installPackages } from "./lib/prerequisites.mjs";
import { run } from "./lib/steps.mjs";

await build();
const sweeps = process.argv.includes("--sweep");
if (!sweeps) installPackages("bench", "The peers", { complete: false });
run(process.execPath, [sweeps ? "bench/sweep.mjs" : "bench/run.mjs", ...process.argv.slice(2)]);
