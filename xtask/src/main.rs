//! The steps between the compiler and the package.
//!
//! - `xtask bind <module.wasm> <out-dir>` readies the compiled core for threads and relaxed SIMD, and runs wasm-bindgen on it. Linking the
//!   generator as a library keeps its version equal to the `wasm-bindgen` crate's, through one lock file.
//! - `xtask bind-as <name> <module.wasm> <out-dir>` only runs wasm-bindgen, for a module that has no threads.
//! - `xtask split <module.wasm> <main.wasm> <second.wasm> <prefix>...` moves the exports whose names start so, and the
//!   code that only they reach, to a second module.
//! - `xtask plain <module.wasm>` hoists its vector constants, orders its functions for packing, and rewrites its
//!   relaxed SIMD as plain SIMD that the loader can patch back. It comes last, since wasm-opt would undo or move these.
//! - `xtask pack <module.wasm> <out> <effort>` compresses a module, for the scripts that carry it inline.

mod constants;
mod order;
mod pack;
mod relaxed;
mod split;
mod threads;

use anyhow::{Context, Result, bail};
use walrus::{Module, RawCustomSection};
use wasm_bindgen_cli_support::Bindgen;

/// Has wasm-bindgen return several values through memory. Node 20 compiles a wrapper at start-up for each signature
/// with several results, which takes 2 ms in all.
fn withdraw_multivalue(module: &mut Module) -> Result<()> {
    const ENTRY: &[u8] = b"+\x0amultivalue";
    let mut features: RawCustomSection = module.customs.remove_raw("target_features").context("no target features")?;
    if let Some(at) = features.data.windows(ENTRY.len()).position(|entry| entry == ENTRY) {
        features.data[at] = b'-';
    }
    module.customs.add(features);
    Ok(())
}

fn bind(input: &str, out_dir: &str) -> Result<()> {
    let mut module = Module::from_file(input).with_context(|| format!("cannot read {input}"))?;
    threads::repair_tls_align(&mut module)?;
    threads::insert_atomics(&mut module)?;
    threads::export_table(&mut module)?;
    relaxed::insert_instructions(&mut module)?;
    withdraw_multivalue(&mut module)?;
    generate_bindings("margay", module, out_dir)
}

fn generate_bindings(name: &str, module: Module, out_dir: &str) -> Result<()> {
    Bindgen::new()
        .input_module(name, module)
        .web(true)?
        .typescript(true)
        .omit_default_module_path(true)
        .generate(out_dir)
}

fn finish(file: &str) -> Result<()> {
    let mut module = Module::from_file(file).with_context(|| format!("cannot read {file}"))?;
    constants::hoist(&mut module);
    Ok(std::fs::write(file, relaxed::make_plain(&order::by_likeness(&module.emit_wasm())?)?)?)
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["bind", input, out_dir] => bind(input, out_dir),
        ["bind-as", name, input, out_dir] => generate_bindings(name, Module::from_file(input)?, out_dir),
        ["split", file, main, second, ref prefixes @ ..] => {
            split::main_part(Module::from_file(file)?, prefixes)?.emit_wasm_file(main)?;
            split::second_part(Module::from_file(file)?, prefixes)?.emit_wasm_file(second)
        }
        ["plain", file] => finish(file),
        ["pack", file, out, effort] => Ok(std::fs::write(out, pack::pack(&std::fs::read(file)?, effort.parse()?)?)?),
        _ => {
            bail!(
                "usage: xtask bind <module.wasm> <out-dir> | bind-as <name> <module.wasm> <out-dir> | \
                 split <module.wasm> <main.wasm> <second.wasm> <prefix>... | plain <module.wasm> | pack <module.wasm> <out> <effort>"
            )
        }
    }
}
