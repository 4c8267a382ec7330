// How the Node bundle and its wasm are found, in a copy of `dist/node`.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { transformSync } from "esbuild";
import { inRoot } from "../../../scripts/lib/steps.mjs";

function copyOfBuild(t) {
  const folder = mkdtempSync(join(tmpdir(), "margay-loader-"));
  t.after(() => rmSync(folder, { recursive: true }));
  cpSync(inRoot("dist/node"), folder, { recursive: true });
  const assertWorks = () => {
    const script = 'require("./index.cjs").tensor([1, 2]).sum().item()';
    const options = { cwd: folder, encoding: "utf8", env: { PATH: process.env.PATH } };
    assert.equal(execFileSync(process.execPath, ["--print", script], options), "3\n");
  };
  return { folder, assertWorks };
}

test("an import leaves no file beside the bundle", (t) => {
  const { folder, assertWorks } = copyOfBuild(t);
  const before = readdirSync(folder);
  assertWorks();
  assert.deepEqual(readdirSync(folder), before);
});

test("without the wasm file, or with an HTML page in its place, the packed copy serves", (t) => {
  const { folder, assertWorks } = copyOfBuild(t);
  writeFileSync(join(folder, "margay.wasm"), "<!doctype html><title>Not found</title>");
  assertWorks();
  rmSync(join(folder, "margay.wasm"));
  assertWorks();
});

test("the packed modules unpack to their files", async () => {
  const { code } = transformSync(readFileSync(inRoot("pkg-template/runtime/unpack.ts"), "utf8"), { loader: "ts" });
  const { unpack } = await import(`data:text/javascript,${encodeURIComponent(code)}`);
  for (const [packed, file] of Object.entries({
    "margay_bg.wasm.cjs": "margay.wasm",
    "formats_bg.wasm.cjs": "formats.wasm",
    "linalg.wasm.cjs": "linalg.wasm",
  })) {
    const [, text] = readFileSync(inRoot("dist/node", packed), "utf8").split('"');
    assert.ok(readFileSync(inRoot("dist/node", file)).equals(unpack(text)), file);
  }
});
