//! Moves vector constants into globals, which each loop nest reads once.
//!
//! V8 12 and later build a vector constant anew wherever it is used, in up to four instructions, which halves the speed
//! of a loop over a polynomial. A mutable global is a value that it has to keep.

use std::collections::HashMap;

use walrus::ir::{Const, GlobalGet, Instr, InstrSeqId, LocalGet, LocalSet, Value};
use walrus::{ConstExpr, GlobalId, LocalFunction, LocalId, Module, ModuleGlobals, ModuleLocals, ValType};

struct Pass<'a> {
    globals: &'a mut ModuleGlobals,
    locals: &'a mut ModuleLocals,
    known: HashMap<u128, GlobalId>,
    /// Inside a loop nest, the constants that are to be read before it.
    hoisted: Option<Vec<(GlobalId, LocalId)>>,
}

impl Pass<'_> {
    fn read(&mut self, bits: u128) -> Instr {
        let add = || self.globals.add_local(ValType::V128, true, false, ConstExpr::Value(Value::V128(bits)));
        let global = *self.known.entry(bits).or_insert_with(add);
        let Some(hoisted) = &mut self.hoisted else { return GlobalGet { global }.into() };
        let local = hoisted.iter().find(|pair| pair.0 == global).map(|pair| pair.1).unwrap_or_else(|| {
            hoisted.push((global, self.locals.add(ValType::V128)));
            hoisted[hoisted.len() - 1].1
        });
        LocalGet { local }.into()
    }

    fn rewrite(&mut self, function: &mut LocalFunction, sequence: InstrSeqId) {
        let mut old = std::mem::take(&mut function.block_mut(sequence).instrs).into_iter().peekable();
        let mut new = Vec::new();
        while let Some((mut instruction, place)) = old.next() {
            // Engines make zeros and ones in one instruction, and have a shorter swizzle for indices that they know.
            let feeds_swizzle = matches!(old.peek(), Some((Instr::I8x16Swizzle(_), _)));
            match &instruction {
                &Instr::Const(Const { value: Value::V128(bits) }) if bits != 0 && !bits != 0 && !feeds_swizzle => {
                    instruction = self.read(bits);
                }
                Instr::Block(block) => self.rewrite(function, block.seq),
                Instr::IfElse(branches) => {
                    self.rewrite(function, branches.consequent);
                    self.rewrite(function, branches.alternative);
                }
                Instr::Loop(inner) if self.hoisted.is_some() => self.rewrite(function, inner.seq),
                Instr::Loop(outermost) => {
                    self.hoisted = Some(Vec::new());
                    self.rewrite(function, outermost.seq);
                    for (global, local) in self.hoisted.take().into_iter().flatten() {
                        new.extend([(GlobalGet { global }.into(), place), (LocalSet { local }.into(), place)]);
                    }
                }
                _ => {}
            }
            new.push((instruction, place));
        }
        function.block_mut(sequence).instrs = new;
    }
}

pub fn hoist(module: &mut Module) {
    let mut pass =
        Pass { globals: &mut module.globals, locals: &mut module.locals, known: HashMap::new(), hoisted: None };
    for (_, function) in module.funcs.iter_local_mut() {
        let entry = function.entry_block();
        pass.rewrite(function, entry);
    }
}
