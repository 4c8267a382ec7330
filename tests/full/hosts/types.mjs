// The published declarations, and the two linters of packages.
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { inRoot } from "../../../scripts/lib/steps.mjs";
import { inHosts, run, sharedProject, tarball } from "./project.mjs";

const RESOLUTIONS = {
  node16: "--module node16 typed.mts typed.cts",
  bundler: "--module esnext --moduleResolution bundler typed.mts",
};

const SURROUNDINGS = {
  "the DOM": ["--lib", "es2022,dom"],
  "Node's types": ["--lib", "es2022", "--typeRoots", inRoot("node_modules/@types"), "--types", "node"],
  "the DOM and skipLibCheck": ["--lib", "es2022,dom", "--skipLibCheck"],
  "skipLibCheck alone": ["--lib", "es2022", "--skipLibCheck"],
};

for (const [resolution, flags] of Object.entries(RESOLUTIONS)) {
  for (const [name, surroundings] of Object.entries(SURROUNDINGS)) {
    test(`types resolve under ${resolution}, with ${name}`, async () => {
      const project = await sharedProject(false);
      for (const copy of ["typed.mts", "typed.cts"]) copyFileSync(join(project, "typed.ts"), join(project, copy));
      const options = `--strict --noEmit --skipDefaultLibCheck --target es2022 ${flags}`.split(" ");
      await run(project, process.execPath, [inRoot("node_modules/typescript/bin/tsc"), ...surroundings, ...options]);
    });
  }
}

test("publint finds nothing", async () => {
  await run(inHosts(), inHosts("node_modules/.bin/publint"), ["run", tarball(), "--strict"]);
});

test("@arethetypeswrong/cli finds nothing", async () => {
  await run(inHosts(), inHosts("node_modules/.bin/attw"), [tarball(), "--no-definitely-typed"]);
});
