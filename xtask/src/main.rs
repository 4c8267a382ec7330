//! `xtask <module.wasm> <out-dir>`: runs wasm-bindgen on the compiled core.
//!
//! Linking the generator as a library keeps its version equal to the `wasm-bindgen` crate's, through one lock file.

use anyhow::{Context, Result, bail};
use walrus::{ConstExpr, ExportItem, GlobalKind, Module, ir::Value};
use wasm_bindgen_cli_support::Bindgen;

/// Stable Rust links a shared memory with `__tls_align` at 0, on which wasm-bindgen's start-up code traps.
fn repair_tls_align(module: &mut Module) -> Result<()> {
    let export = module.exports.iter().find(|export| export.name == "__tls_align");
    let Some(ExportItem::Global(id)) = export.map(|export| export.item) else {
        bail!("the module does not export __tls_align; build it with `npm run build`");
    };
    let global = module.globals.get_mut(id);
    if matches!(global.kind, GlobalKind::Local(ConstExpr::Value(Value::I32(0)))) {
        global.kind = GlobalKind::Local(ConstExpr::Value(Value::I32(1)));
    }
    Ok(())
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [input, out_dir] = arguments.as_slice() else {
        bail!("usage: xtask <module.wasm> <out-dir>");
    };
    let mut module = Module::from_file(input).with_context(|| format!("cannot read {input}"))?;
    repair_tls_align(&mut module)?;
    Bindgen::new()
        .input_module("margay", module)
        .web(true)?
        .typescript(true)
        .omit_default_module_path(true)
        .generate(out_dir)
}
