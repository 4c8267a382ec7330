import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";
import { inRoot } from "../../scripts/lib/steps.mjs";

test("typical code compiles against the published types, and mistakes do not", () => {
  const options = "--strict --noEmit --target es2022 --lib es2023,esnext.disposable,dom --module nodenext --types node";
  const command = [
    inRoot("node_modules/typescript/bin/tsc"),
    ...options.split(" "),
    "tests/full/types/usage.ts",
    "tests/full/types/catniff.ts",
    "tests/full/types/training.ts",
    "tests/full/types/transforms.ts",
    "tests/full/types/media.ts",
    "tests/full/types/distributed.ts",
    "tests/full/types/distributions.ts",
    "tests/full/types/onnx.ts",
  ];
  const { stdout, status } = spawnSync(process.execPath, command, { cwd: inRoot(), encoding: "utf8" });
  assert.deepEqual({ stdout, status }, { stdout: "", status: 0 });
});
