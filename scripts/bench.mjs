// `npm run bench [-- options]`: builds margay, installs the peers under `bench/`, and runs them side by side.
import { build } from "./lib/build.mjs";
import { installPackages } from "./lib/prerequisites.mjs";
import { run } from "./lib/steps.mjs";

await build();
installPackages("bench", "The peers");
run(process.execPath, ["bench/run.mjs", ...process.argv.slice(2)]);
