// Rust to optimised wasm modules with their bindings, in `pkg-template/generated`.
import { requireRust, WASM_TARGET } from "./prerequisites.mjs";
import { capture, inRoot, runSetUp, step, writeFile } from "./steps.mjs";

const GENERATED = "pkg-template/generated";
export const WASM_FILE = `${GENERATED}/margay_bg.wasm`;
/** For browsers the core comes in two parts. The second has the graph compiler and the classes of `margay/core`. */
export const PARTS = [`${GENERATED}/margay_main.wasm`, `${GENERATED}/margay_optional.wasm`];
const OPTIONAL_EXPORTS = ["graphprogram_", "tensor_", "call_"];
export const WEBGPU_FILE = `${GENERATED}/webgpu_bg.wasm`;
export const FORMATS_FILE = `${GENERATED}/formats_bg.wasm`;
export const TABLES_FILE = `${GENERATED}/tables.json`;

// Stable Rust can link a shared memory, whose views survive growth, if the linker is told not to look for atomics.
const LINKER_ARGUMENTS = [
  "--shared-memory",
  "--import-memory",
  "--initial-memory=4194304",
  "--max-memory=4294967296",
  "--no-check-features",
  ...["__wasm_init_tls", "__tls_size", "__tls_align", "__tls_base", "__heap_base", "__stack_pointer"].map(
    (symbol) => `--export=${symbol}`,
  ),
];

// Engines unroll small loops themselves. Done here as well, it adds to the download and slows loops of few rounds.
const NO_UNROLLING = "-Cllvm-args=-unroll-runtime=false";
// Level 3 copies loops for each value of their conditions, which adds a twentieth to the module and no speed. Its limit on
// writing out loops of a fixed count is kept, as a kernel's sums stay in registers only then.
const LEVEL = ["-Copt-level=2", "-Cllvm-args=-unroll-threshold-default=300"];

const WASM_FEATURES = [
  "threads",
  "simd",
  "relaxed-simd",
  "bulk-memory",
  "bulk-memory-opt",
  "nontrapping-float-to-int",
  "sign-ext",
  "reference-types",
  "multivalue",
  "mutable-globals",
];

const CORE_INPUTS = ["Cargo.toml", "Cargo.lock", ".cargo", "src", "xtask", "scripts/lib/build-wasm.mjs"];

/** Compiles a crate to a wasm module, and gives the file. `options` go to Cargo, and `flags` to rustc for that crate. */
function compile(crate, profile, options, flags) {
  requireRust();
  const { target_directory: target } = JSON.parse(capture("cargo", ["metadata", "--no-deps", "--format-version=1"]));
  // The flags are set here in full, so that a RUSTFLAGS in the environment cannot turn SIMD off. Paths in panic
  // messages are made relative, so that the package does not tell where it was built.
  const home = process.env.CARGO_HOME ?? `${process.env.HOME ?? process.env.USERPROFILE}/.cargo`;
  const forAll = ["-Ctarget-feature=+simd128", "--cfg=web_sys_unstable_apis", `--remap-path-prefix=${home}=cargo`];
  runSetUp(
    "cargo",
    [
      ...["rustc", "--locked", `--package=${crate}`, "--lib", "--crate-type=cdylib", `--profile=${profile}`],
      ...[`--target=${WASM_TARGET}`, `--target-dir=${target}/package`, ...options, "--", ...flags],
    ],
    { env: { ...process.env, CARGO_ENCODED_RUSTFLAGS: forAll.join("\x1f") } },
  );
  return `${target}/package/${WASM_TARGET}/${profile}/${crate.replace("-", "_")}.wasm`;
}

/** The core. `quick` leaves out link-time optimisation and wasm-opt. */
export function buildWasm({ quick }) {
  const profile = quick ? "quick" : "release";
  const outputs = [WASM_FILE, ...PARTS, `${GENERATED}/margay.js`];
  return step("The Rust core", { inputs: CORE_INPUTS, outputs, variant: profile }, () => {
    const flags = [NO_UNROLLING, ...LEVEL, ...LINKER_ARGUMENTS.map((argument) => `-Clink-arg=${argument}`)];
    xtask("bind", compile("margay", profile, [], flags), GENERATED);
    // Inlining is left to the compiler: V8 cannot optimise a function while it runs, so hot loops stay in small ones.
    if (!quick) optimise(WASM_FILE, ["-O2", "--one-caller-inline-max-function-size=0"]);
    xtask("split", WASM_FILE, ...PARTS, ...OPTIONAL_EXPORTS);
    for (const file of [WASM_FILE, ...PARTS]) xtask("plain", file);
  });
}

/** A crate whose kernels are not the core's. It is compiled for size, and so is its copy of the core. */
function buildSideModule(title, name, file, quick) {
  const profile = quick ? "quick" : "release";
  const outputs = [file, `${GENERATED}/${name}.js`];
  return step(title, { inputs: [...CORE_INPUTS, name], outputs, variant: profile }, () => {
    const forSize = '--config=profile.release.package.margay.opt-level="s"';
    xtask("bind-as", name, compile(`margay-${name}`, profile, [forSize], []), GENERATED);
    if (!quick) optimise(file, ["-O1"]);
  });
}

export const buildWebgpu = ({ quick }) => buildSideModule("The WebGPU module", "webgpu", WEBGPU_FILE, quick);
export const buildFormats = ({ quick }) => buildSideModule("The formats module", "formats", FORMATS_FILE, quick);

/** The op table and the dtype table as JSON, from which the TypeScript bindings are generated. */
export function buildTables() {
  return step("The tables", { inputs: [...CORE_INPUTS, "formats"], outputs: [TABLES_FILE] }, () => {
    requireRust();
    writeFile(TABLES_FILE, capture("cargo", ["run", "--quiet", "--locked", "--package=tables"]));
  });
}

function xtask(...args) {
  runSetUp("cargo", ["run", "--locked", "--package=xtask", "--", ...args]);
}

function optimise(file, passes) {
  const features = WASM_FEATURES.map((feature) => `--enable-${feature}`);
  const wasmOpt = inRoot("node_modules/binaryen/bin/wasm-opt");
  runSetUp(process.execPath, [wasmOpt, ...passes, ...features, file, "-o", file]);
}
