//! Splits off the code that only some exports reach, so that a page which does not use them does not download it.
//!
//! The main part keeps every export. Those that were split off call through new entries of the function table, which
//! the second part fills in when it is instantiated. That part imports all else that it needs from the main one.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use walrus::ir::{Value, Visitor, dfs_in_order};
use walrus::{
    ConstExpr, ElementItems, ElementKind, ExportItem, FunctionBuilder, FunctionId, FunctionKind, GlobalKind,
    ImportedFunction, Module, TableId,
};

/// The name under which the second part imports the main one's exports.
const MAIN: &str = "main";

struct Callees(Vec<FunctionId>);

impl Visitor<'_> for Callees {
    fn visit_function_id(&mut self, function: &FunctionId) {
        self.0.push(*function);
    }
}

/// The functions that some roots lead to, without going on from those in `ends`.
fn reachable(module: &Module, roots: Vec<FunctionId>, ends: &BTreeSet<FunctionId>) -> BTreeSet<FunctionId> {
    let (mut found, mut waiting) = (BTreeSet::new(), Callees(roots));
    while let Some(id) = waiting.0.pop() {
        if found.insert(id)
            && !ends.contains(&id)
            && let FunctionKind::Local(function) = &module.funcs.get(id).kind
        {
            dfs_in_order(&mut waiting, function, function.entry_block());
        }
    }
    found
}

/// Where a module is cut. Both parts work it out from their own copy of the module, and get the same answer.
struct Cut {
    /// The exported functions that go to the second part.
    moved: Vec<FunctionId>,
    /// The main part's functions that the second one calls.
    shared: Vec<FunctionId>,
    table: TableId,
    /// The first of the table's new entries.
    first_entry: u64,
}

impl Cut {
    fn new(module: &Module, prefixes: &[&str]) -> Result<Self> {
        let (mut moved, mut roots) = (Vec::new(), Vec::from_iter(module.start));
        for export in module.exports.iter() {
            let ExportItem::Function(function) = export.item else { continue };
            let name = export.name.trim_start_matches("__wbg_");
            if prefixes.iter().any(|prefix| name.starts_with(prefix)) { &mut moved } else { &mut roots }.push(function);
        }
        for element in module.elements.iter() {
            if let ElementItems::Functions(functions) = &element.items {
                roots.extend(functions);
            }
        }
        let mut kept = reachable(module, roots, &BTreeSet::new());
        kept.extend(module.funcs.iter().filter(|f| matches!(f.kind, FunctionKind::Import(_))).map(|f| f.id()));
        moved.retain(|function| !kept.contains(function));
        let shared = reachable(module, moved.clone(), &kept).intersection(&kept).copied().collect();
        let table = module.tables.main_function_table()?.context("the module has no function table")?;
        Ok(Self { moved, shared, table, first_entry: module.tables.get(table).initial })
    }
}

pub fn main_part(mut module: Module, prefixes: &[&str]) -> Result<Module> {
    let Cut { moved, shared, table, first_entry } = Cut::new(&module, prefixes)?;
    module.tables.get_mut(table).initial += moved.len() as u64;
    for (entry, function) in (first_entry..).zip(moved) {
        let of = module.funcs.get(function).ty();
        let (parameters, results) = module.types.params_results(of);
        let (parameters, results) = (parameters.to_vec(), results.to_vec());
        let arguments: Vec<_> = parameters.iter().map(|&parameter| module.locals.add(parameter)).collect();
        let mut stub = FunctionBuilder::new(&mut module.types, &parameters, &results);
        let mut body = stub.func_body();
        arguments.iter().for_each(|&argument| _ = body.local_get(argument));
        body.i32_const(entry as i32).call_indirect(of, table);
        let stub = ExportItem::Function(stub.finish(arguments, &mut module.funcs));
        let is_its = |item| matches!(item, ExportItem::Function(exported) if exported == function);
        module.exports.iter_mut().filter(|export| is_its(export.item)).for_each(|export| export.item = stub);
    }
    shared.into_iter().for_each(|id| _ = module.exports.add(&format!("f{}", id.index()), id));
    module
        .globals
        .iter()
        .map(|global| global.id())
        .for_each(|id| _ = module.exports.add(&format!("g{}", id.index()), id));
    module.tables.iter().map(|table| table.id()).for_each(|id| _ = module.exports.add(&format!("t{}", id.index()), id));
    walrus::passes::gc::run(&mut module);
    Ok(module)
}

pub fn second_part(mut module: Module, prefixes: &[&str]) -> Result<Module> {
    let Cut { moved, shared, table, first_entry } = Cut::new(&module, prefixes)?;
    (module.start, module.exports, module.imports) = Default::default();
    (module.data, module.elements) = Default::default();
    for id in shared {
        let (import, ty) = (module.imports.add(MAIN, &format!("f{}", id.index()), id), module.funcs.get(id).ty());
        module.funcs.get_mut(id).kind = FunctionKind::Import(ImportedFunction { import, ty });
    }
    for id in Vec::from_iter(module.globals.iter().map(|global| global.id())) {
        module.globals.get_mut(id).kind = GlobalKind::Import(module.imports.add(MAIN, &format!("g{}", id.index()), id));
    }
    for table in module.tables.iter_mut() {
        table.import = Some(module.imports.add(MAIN, &format!("t{}", table.id().index()), table.id()));
        table.elem_segments.clear();
    }
    for memory in module.memories.iter_mut() {
        memory.import = Some(module.imports.add(MAIN, "memory", memory.id()));
        memory.data_segments.clear();
    }
    let offset = ConstExpr::Value(Value::I32(first_entry as i32));
    let entries = module.elements.add(ElementKind::Active { table, offset }, ElementItems::Functions(moved));
    module.tables.get_mut(table).elem_segments.insert(entries);
    walrus::passes::gc::run(&mut module);
    Ok(module)
}
