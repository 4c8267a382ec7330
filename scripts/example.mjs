// `npm run example -- <name> [arguments]`: builds what is needed, then compiles and runs a TypeScript example.
import { existsSync, readdirSync } from "node:fs";
import { build } from "./lib/build.mjs";
import { fail, inRoot, run } from "./lib/steps.mjs";

const [name, ...rest] = process.argv.slice(2);
if (!existsSync(inRoot(`examples/${name}.ts`))) {
  const names = readdirSync(inRoot("examples")).filter((file) => file.endsWith(".ts"));
  fail(`Choose an example: ${names.map((file) => file.slice(0, -3)).join(", ")}`);
}
await build();
const { compileExample } = await import("./lib/compile-example.mjs");
run(process.execPath, [await compileExample(name), ...rest]);
