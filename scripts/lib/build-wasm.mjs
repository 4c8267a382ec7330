// Rust to an optimised wasm module with its bindings, in `pkg-template/generated`.
import { requireRust, WASM_TARGET } from "./prerequisites.mjs";
import { capture, inRoot, runSetUp, step } from "./steps.mjs";

const GENERATED = "pkg-template/generated";
export const WASM_FILE = `${GENERATED}/margay_bg.wasm`;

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

/** `quick` leaves out link-time optimisation and wasm-opt. */
export function buildWasm({ quick }) {
  const inputs = ["Cargo.toml", "Cargo.lock", ".cargo", "src", "xtask", "scripts/lib/build-wasm.mjs"];
  const profile = quick ? "quick" : "release";
  return step("The Rust core", { inputs, outputs: [WASM_FILE, `${GENERATED}/margay.js`], variant: profile }, () => {
    requireRust();
    const { target_directory: target } = JSON.parse(capture("cargo", ["metadata", "--no-deps", "--format-version=1"]));
    // The flags are set here in full, so that a RUSTFLAGS in the environment cannot turn SIMD off. Paths in panic
    // messages are made relative, so that the package does not tell where it was built.
    const home = process.env.CARGO_HOME ?? `${process.env.HOME ?? process.env.USERPROFILE}/.cargo`;
    const flags = ["-Ctarget-feature=+simd128", "--cfg=web_sys_unstable_apis", `--remap-path-prefix=${home}=cargo`];
    const compile = [
      "rustc",
      "--locked",
      "--lib",
      "--crate-type=cdylib",
      `--profile=${profile}`,
      `--target=${WASM_TARGET}`,
    ];
    runSetUp(
      "cargo",
      [
        ...compile,
        `--target-dir=${target}/package`,
        "--",
        NO_UNROLLING,
        ...LEVEL,
        ...LINKER_ARGUMENTS.map((argument) => `-Clink-arg=${argument}`),
      ],
      {
        env: { ...process.env, CARGO_ENCODED_RUSTFLAGS: flags.join("\x1f") },
      },
    );
    xtask("bind", `${target}/package/${WASM_TARGET}/${profile}/margay.wasm`, GENERATED);
    if (!quick) optimise();
    xtask("plain", WASM_FILE);
  });
}

function xtask(...args) {
  runSetUp("cargo", ["run", "--locked", "--package=xtask", "--", ...args]);
}

function optimise() {
  // Inlining is left to the compiler: V8 cannot optimise a function while it runs, so hot loops stay in small ones.
  const passes = ["-O2", "--one-caller-inline-max-function-size=0"];
  const features = WASM_FEATURES.map((feature) => `--enable-${feature}`);
  const wasmOpt = inRoot("node_modules/binaryen/bin/wasm-opt");
  runSetUp(process.execPath, [wasmOpt, ...passes, ...features, WASM_FILE, "-o", WASM_FILE]);
}
