import { build } from "esbuild";
import { inRoot } from "./steps.mjs";

/** Compiles `examples/<name>.ts` for Node 20, and returns the file to run. It imports the built package by name. */
export async function compileExample(name) {
  const outfile = inRoot(`target/examples/${name}.mjs`);
  await build({
    entryPoints: [inRoot(`examples/${name}.ts`)],
    outfile,
    bundle: true,
    packages: "external",
    platform: "node",
    format: "esm",
    target: "node20",
  });
  return outfile;
}
