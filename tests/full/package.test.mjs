// The package as a project elsewhere gets it.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { inRoot } from "../../scripts/lib/steps.mjs";

const scratch = mkdtempSync(join(tmpdir(), "margay-package-"));
after(() => rmSync(scratch, { recursive: true, force: true }));

// npm hands its own settings down to scripts, and they would point a nested npm at this repository.
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(config_local_prefix|package_)/.test(name)),
);
const run = (cwd, command, ...args) => execFileSync(command, args, { cwd, env, encoding: "utf8", stdio: "pipe" });

function installInto(name, source) {
  const project = join(scratch, name);
  mkdirSync(project);
  writeFileSync(join(project, "package.json"), "{}");
  run(project, "npm", "install", source);
  return project;
}

function assertWorks(project) {
  const script = `
    const m = require("margay");
    const w = m.tensor([[1, 2], [3, 4]], { requiresGrad: true });
    w.matmul(w).sum().backward();
    const core = new (require("margay/core").Tensor)(Float32Array.of(1, 2));
    const catniff = new (require("margay/catniff").Tensor)([1, 2]);
    import("margay").then((imported) => {
      console.log(JSON.stringify([w.grad.val(), [...core.mul(2).data()], catniff instanceof m.Tensor, imported.Tensor === m.Tensor]));
    });`;
  writeFileSync(join(project, "use.cjs"), script);
  const expected = [
    [
      [7, 11],
      [9, 13],
    ],
    [2, 4],
    true,
    true,
  ];
  assert.deepEqual(JSON.parse(run(project, process.execPath, "use.cjs")), expected);
}

test("the packed tarball works under require and import, has types, and needs no other package", () => {
  const tarball = run(inRoot(), "npm", "pack", "--pack-destination", scratch).trim().split("\n").at(-1);
  const project = installInto("from-tarball", join(scratch, tarball));
  assertWorks(project);
  assert.deepEqual(Object.keys(JSON.parse(readFileSync(join(project, "package-lock.json"))).packages), [
    "",
    "node_modules/margay",
  ]);

  const typed = `
    import { nn, Tensor, tensor } from "margay";
    import { Tensor as Core } from "margay/core";
    const x: Tensor = nn.functional.relu(tensor([1, 2]).sum(0, { keepdim: true }));
    export const sizes: number[] = [x.max(0).indices.item(), ...new Core(new Float32Array(4), [2, 2]).exp().shape];
    // @ts-expect-error: there is no such dtype.
    x.cast("float31");`;
  for (const file of ["typed.mts", "typed.cts"]) writeFileSync(join(project, file), typed);
  const tsc = [inRoot("node_modules/typescript/bin/tsc"), "--strict", "--noEmit", "--target", "es2022"];
  run(project, process.execPath, ...tsc, "--module", "node16", "typed.mts", "typed.cts");
  run(project, process.execPath, ...tsc, "--module", "esnext", "--moduleResolution", "bundler", "typed.mts");
});

test("a git URL installs, building from source", () => {
  const repository = join(scratch, "repository");
  const files = run(inRoot(), "git", "ls-files", "--cached", "--others", "--exclude-standard").trim().split("\n");
  for (const file of files.filter((path) => existsSync(inRoot(path)))) cpSync(inRoot(file), join(repository, file));
  run(repository, "git", "init", "--quiet");
  run(repository, "git", "add", "--all");
  run(
    repository,
    "git",
    "-c",
    "user.name=test",
    "-c",
    "user.email=test@example.invalid",
    "commit",
    "--quiet",
    "--message=Snapshot",
  );
  assertWorks(installInto("from-git", `git+${pathToFileURL(repository)}`));
});
