//! What a module needs for threads, and stable Rust cannot give it.

use anyhow::{Context, Result, bail};
use walrus::ir::{
    AtomicNotify, AtomicOp, AtomicRmw, AtomicWait, AtomicWidth, Cmpxchg, Instr, Load, LoadKind, MemArg, Store,
    StoreKind, Value,
};
use walrus::{ConstExpr, ExportItem, GlobalKind, MemoryId, Module};

/// Stable Rust links a shared memory with `__tls_align` at 0, on which wasm-bindgen's start-up code traps.
pub fn repair_tls_align(module: &mut Module) -> Result<()> {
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

fn atomic_instructions(memory: MemoryId) -> [(&'static str, Instr); 8] {
    let (word, pair) = (MemArg { align: 4, offset: 0 }, MemArg { align: 8, offset: 0 });
    [
        ("load32", Load { memory, kind: LoadKind::I32 { atomic: true }, arg: word }.into()),
        ("store32", Store { memory, kind: StoreKind::I32 { atomic: true }, arg: word }.into()),
        ("add32", AtomicRmw { memory, op: AtomicOp::Add, width: AtomicWidth::I32, arg: word }.into()),
        ("load64", Load { memory, kind: LoadKind::I64 { atomic: true }, arg: pair }.into()),
        ("store64", Store { memory, kind: StoreKind::I64 { atomic: true }, arg: pair }.into()),
        ("exchange64", Cmpxchg { memory, width: AtomicWidth::I64, arg: pair }.into()),
        ("wait32", AtomicWait { memory, arg: word, sixty_four: false }.into()),
        ("notify", AtomicNotify { memory, arg: word }.into()),
    ]
}

/// Gives each function of `src/cpu/parallel/atomics.rs` its instruction as a body.
pub fn insert_atomics(module: &mut Module) -> Result<()> {
    for (name, instruction) in atomic_instructions(module.get_memory_id()?) {
        let name = format!("atomic:{name}");
        let function = module.funcs.get_mut(module.exports.get_func(&name)?).kind.unwrap_local_mut();
        let arguments = function.args.clone();
        let mut body = function.builder_mut().func_body();
        body.instrs_mut().clear();
        for argument in arguments {
            body.local_get(argument);
        }
        body.instr(instruction);
        module.exports.remove(&name)?;
    }
    Ok(())
}

/// Lets JavaScript add generated kernels to the function table.
pub fn export_table(module: &mut Module) -> Result<()> {
    let table = module.tables.main_function_table()?.context("the module has no function table")?;
    module.tables.get_mut(table).maximum = None;
    module.exports.add("functionTable", table);
    Ok(())
}
