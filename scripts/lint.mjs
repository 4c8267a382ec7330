// `npm run lint [-- --fix]`: rustfmt, clippy for both targets, Biome, and `tsc` on the examples and the demo page.
// The build has already run `tsc` on the package. `--fix` also rewrites the API's reference and report, which
// must not be stale.
import { build } from "./lib/build.mjs";
import { installPackages, requireRust, WASM_TARGET } from "./lib/prerequisites.mjs";
import { inRoot, run } from "./lib/steps.mjs";

const fix = process.argv.includes("--fix");
await build();
requireRust();
run("cargo", ["fmt", "--all", ...(fix ? [] : ["--check"])]);
const clippy = ["clippy", "--locked", "--quiet", "--all-targets"];
run("cargo", [...clippy, "--workspace", "--", "--deny=warnings"]);
run("cargo", [
  ...clippy,
  `--target=${WASM_TARGET}`,
  "--package=margay",
  "--package=margay-formats",
  "--package=margay-linalg",
  "--package=margay-webgpu",
  "--",
  "--deny=warnings",
]);
const tool = (path, ...args) => run(process.execPath, [inRoot("node_modules", path), ...args]);
tool("@biomejs/biome/bin/biome", "check", "--error-on-warnings", ...(fix ? ["--write"] : []));
tool("typescript/bin/tsc", "--project", "examples");
installPackages("www", "The demo's packages");
tool("typescript/bin/tsc", "--project", "www");
for (const script of ["reference", "surface", "onnx-operators"])
  run(process.execPath, [`scripts/generate/${script}.mjs`, ...(fix ? [] : ["--check"])]);
