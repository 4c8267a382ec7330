import { buildLinalg, LINALG_FILE } from "./build-linalg.mjs";
import {
  buildFormats,
  buildTables,
  buildWasm,
  buildWebgpu,
  FORMATS_FILE,
  TABLES_FILE,
  WASM_FILE,
  WEBGPU_FILE,
} from "./build-wasm.mjs";
import { installPackages, requireNode } from "./prerequisites.mjs";
import { filesUnder, step } from "./steps.mjs";

/** Does whatever is still needed to get from a fresh clone to `dist`. */
export async function build({ quick = false } = {}) {
  requireNode();
  installPackages(".", "npm packages");
  await buildWasm({ quick });
  await buildWebgpu({ quick });
  await buildFormats({ quick });
  await buildTables();
  await buildLinalg({ quick });
  const sources = filesUnder("pkg-template").filter((file) => !file.includes("/generated/"));
  const inputs = [
    ...sources,
    WASM_FILE,
    WEBGPU_FILE,
    FORMATS_FILE,
    TABLES_FILE,
    LINALG_FILE,
    "scripts/generate",
    "scripts/lib",
    "package.json",
    "tsconfig.json",
  ];
  await step(
    "The package",
    { inputs, outputs: ["dist/browser/index.js", "pkg-template/generated/ops.ts"], variant: String(quick) },
    async () => {
      // Imported late, as it needs the npm packages.
      const { buildPackage } = await import("./build-package.mjs");
      await buildPackage({ quick });
    },
  );
}
