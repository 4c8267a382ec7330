// The `linalg` crate to the second wasm module, in `pkg-template/generated`. It needs no bindings.
import { copyFileSync, mkdirSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { requireRust, WASM_TARGET } from "./prerequisites.mjs";
import { capture, inRoot, runSetUp, step } from "./steps.mjs";

export const LINALG_FILE = "pkg-template/generated/linalg.wasm";

/** The versions of the crate's own dependencies, so that a change to the core's does not rebuild it. */
function lockedVersions() {
  const entries = readFileSync(inRoot("Cargo.lock"), "utf8").split("[[package]]");
  return entries.flatMap(
    (entry) => entry.match(/name = "(faer|gemm|libm|pulp|realfft|rustfft)"\s+version = .*/)?.[0] ?? [],
  );
}

/** faer takes minutes to compile, so `quick` keeps a full build that is up to date, and otherwise optimises less. */
export function buildLinalg({ quick }) {
  const inputs = ["linalg", "scripts/lib/build-linalg.mjs"];
  const [full, rough] = ["release", "quick"].map((profile) => [profile, ...lockedVersions()].join());
  const variants = quick ? { variant: rough, orVariant: full } : { variant: full };
  return step("The linalg module", { inputs, outputs: [LINALG_FILE], ...variants }, () => {
    requireRust();
    const { target_directory: target } = JSON.parse(capture("cargo", ["metadata", "--no-deps", "--format-version=1"]));
    const home = process.env.CARGO_HOME ?? `${process.env.HOME ?? process.env.USERPROFILE}/.cargo`;
    const flags = ["-Ctarget-feature=+simd128", `--remap-path-prefix=${home}=cargo`];
    const settings = ["lto=false", "codegen-units=4", "strip=true", `package.margay-linalg.opt-level=${quick ? 1 : 3}`];
    runSetUp(
      "cargo",
      [
        ...["build", "--locked", "--release", "--package=margay-linalg", `--target=${WASM_TARGET}`],
        `--target-dir=${target}/linalg`,
        ...settings.map((setting) => `--config=profile.release.${setting}`),
      ],
      { env: { ...process.env, CARGO_ENCODED_RUSTFLAGS: flags.join("\x1f") } },
    );
    mkdirSync(dirname(inRoot(LINALG_FILE)), { recursive: true });
    copyFileSync(`${target}/linalg/${WASM_TARGET}/release/margay_linalg.wasm`, inRoot(LINALG_FILE));
  });
}
