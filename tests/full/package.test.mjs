// What npm publishes, and what it installs. `hosts.test.mjs` runs the result on every host.
import assert from "node:assert/strict";
import { cpSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { LINALG_FILE } from "../../scripts/lib/build-linalg.mjs";
import { inRoot } from "../../scripts/lib/steps.mjs";
import { assertOutcome, printedBy } from "./hosts/outcome.mjs";
import { env, newProject, run, scratch, tarball } from "./hosts/project.mjs";

const linesOf = async (...command) => (await run(...command)).stdout.trim().split("\n");

test("the tarball holds the build alone, and installs no other package", async () => {
  const files = await linesOf(scratch, "tar", ["-tzf", tarball()]);
  const published = /^package\/(dist\/.*\.([cm]?js|wasm|d\.m?ts|json)|package\.json|README\.md|LICENSE)$/;
  assert.deepEqual(
    files.filter((file) => !published.test(file)),
    [],
  );
  const { packages } = JSON.parse(readFileSync(join(await newProject(), "package-lock.json")));
  assert.deepEqual(Object.keys(packages), ["", "node_modules/margay"]);
  const { peerDependencies, peerDependenciesMeta } = packages["node_modules/margay"];
  assert.ok("webgpu" in peerDependencies && peerDependenciesMeta.webgpu.optional);
});

test("a git URL installs, building from source", async () => {
  const repository = join(scratch, "repository");
  const sources = await linesOf(inRoot(), "git", ["ls-files", "--cached", "--others", "--exclude-standard"]);
  // The core is compiled again, against the dependencies in this build's target folder. The second module would take
  // minutes more, so the snapshot has it ready, with the stamp that says so.
  const files = [...sources, LINALG_FILE, "target/stamps/The-linalg-module"];
  for (const file of files.filter((path) => existsSync(inRoot(path)))) cpSync(inRoot(file), join(repository, file));
  const author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"];
  for (const command of ["init --quiet", "add --all --force", "commit --quiet --message=Snapshot"])
    await run(repository, "git", [...author, ...command.split(" ")]);
  const options = { env: { CARGO_TARGET_DIR: inRoot("target"), ...env }, timeout: 0 };
  const project = await newProject({ source: `git+${pathToFileURL(repository)}`, options });
  assertOutcome(await printedBy([process.execPath], project, "required.cjs"), { peers: false });
});
