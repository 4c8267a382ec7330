//! Puts relaxed SIMD instructions in; and after wasm-opt, rewrites them as plain ones and lists the places for
//! `pkg-template/runtime/simd.ts`.
//!
//! The list is a custom section at the module's end. An entry is the distance from the last place (4 bytes), the length
//! of the plain code (1) and the middle byte of the relaxed opcode (1). The count of entries (4) comes last.

use anyhow::{Result, bail};
use walrus::ir::{BinaryOp, Binop, Instr, InstrLocId, TernOp, TernaryOp, VisitorMut, dfs_pre_order_mut};
use walrus::{FunctionId, Module};
use wasm_encoder::{CustomSection, Encode, InstructionSink, Section, SectionId};
use wasmparser::{BinaryReader, CompositeInnerType, FunctionBody, Operator, Parser, Payload};

/// The vector locals that plain code may use.
const SPARE_LOCALS: u32 = 3;
const V128: u8 = 0x7b;

/// Functions, and the instructions that their calls become.
struct Calls(Vec<(FunctionId, Instr)>);

impl VisitorMut for Calls {
    fn visit_instr_mut(&mut self, instruction: &mut Instr, _: &mut InstrLocId) {
        if let Instr::Call(call) = instruction
            && let Some((_, replacement)) = self.0.iter().find(|(function, _)| *function == call.func)
        {
            *instruction = replacement.clone();
        }
    }
}

/// Replaces each call to a function of `src/cpu/simd/relaxed.rs` with its instruction.
pub fn insert_instructions(module: &mut Module) -> Result<()> {
    let mut calls = Calls(Vec::new());
    for (name, instruction) in [
        ("mul_add_f32", TernOp { op: TernaryOp::F32x4RelaxedMadd }.into()),
        ("mul_add_f64", TernOp { op: TernaryOp::F64x2RelaxedMadd }.into()),
        ("dot_i8_i7", Binop { op: BinaryOp::I16x8RelaxedDotI8x16I7x16S }.into()),
        ("dot_add_i8_i7", TernOp { op: TernaryOp::I32x4RelaxedDotI8x16I7x16AddS }.into()),
    ] {
        let name = format!("relaxed:{name}");
        calls.0.push((module.exports.get_func(&name)?, instruction));
        module.exports.remove(&name)?;
    }
    for (_, function) in module.funcs.iter_local_mut() {
        let entry = function.entry_block();
        dfs_pre_order_mut(&mut calls, function, entry);
    }
    Ok(())
}

struct Place {
    offset: usize,
    length: u8,
    opcode: u8,
}

/// From two vectors of bytes, the sums of the products of the even ones and of the odd ones, as 16-bit lanes.
fn byte_products(code: &mut InstructionSink, [a, b]: [u32; 2]) {
    code.local_set(b).local_tee(a).i32_const(8).i16x8_shl().i32_const(8).i16x8_shr_s();
    code.local_get(b).i32_const(8).i16x8_shl().i32_const(8).i16x8_shr_s().i16x8_mul();
    code.local_get(a).i32_const(8).i16x8_shr_s().local_get(b).i32_const(8).i16x8_shr_s().i16x8_mul().i16x8_add();
}

/// Plain code for an instruction, with spare locals from `spare` on; none if it is plain already.
fn plain_code(operator: &Operator, bytes: &[u8], spare: u32) -> Result<Vec<u8>> {
    let mut plain = Vec::new();
    let code = &mut InstructionSink::new(&mut plain);
    match operator {
        Operator::F32x4RelaxedMadd => _ = code.local_set(spare).f32x4_mul().local_get(spare).f32x4_add(),
        Operator::F64x2RelaxedMadd => _ = code.local_set(spare).f64x2_mul().local_get(spare).f64x2_add(),
        Operator::F32x4RelaxedNmadd => _ = code.local_set(spare).f32x4_mul().f32x4_neg().local_get(spare).f32x4_add(),
        Operator::F64x2RelaxedNmadd => _ = code.local_set(spare).f64x2_mul().f64x2_neg().local_get(spare).f64x2_add(),
        Operator::I16x8RelaxedDotI8x16I7x16S => byte_products(code, [spare, spare + 1]),
        Operator::I32x4RelaxedDotI8x16I7x16AddS => {
            byte_products(code.local_set(spare + 2), [spare, spare + 1]);
            code.i32x4_extadd_pairwise_i16x8_s().local_get(spare + 2).i32x4_add();
        }
        _ if matches!(bytes, [0xfd, 0x80..=0xff, 0x02]) => bail!("{operator:?} has no plain form here"),
        _ => {}
    }
    Ok(plain)
}

/// Appends a function's entry to the code section, and its places, as offsets in that section.
fn rewrite(body: &FunctionBody, parameters: u32, wasm: &[u8], section: &mut Vec<u8>) -> Result<Vec<Place>> {
    let mut locals = body.get_locals_reader()?;
    let (groups, first_group, mut spare) = (locals.get_count(), locals.original_position(), parameters);
    for _ in 0..groups {
        spare += locals.read()?.0;
    }
    let (mut entry, mut places) = (Vec::new(), Vec::new());
    (groups + 1).encode(&mut entry);
    entry.extend(&wasm[first_group..locals.original_position()]);
    SPARE_LOCALS.encode(&mut entry);
    entry.push(V128);
    let mut operators = body.get_operators_reader()?;
    while !operators.eof() {
        let (operator, start) = operators.read_with_offset()?;
        let bytes = &wasm[start..operators.original_position()];
        let plain = plain_code(&operator, bytes, spare)?;
        if !plain.is_empty() {
            places.push(Place { offset: entry.len(), length: plain.len().try_into()?, opcode: bytes[1] });
        }
        entry.extend(if plain.is_empty() { bytes } else { &plain });
    }
    let entry = if places.is_empty() { body.as_bytes() } else { &entry };
    entry.encode(section);
    places.iter_mut().for_each(|place| place.offset += section.len() - entry.len());
    Ok(places)
}

/// The number of parameters of each function that the module defines.
fn parameter_counts(wasm: &[u8]) -> Result<Vec<u32>> {
    let mut types = Vec::new();
    for payload in Parser::new(0).parse_all(wasm) {
        match payload? {
            Payload::TypeSection(groups) => {
                for group in groups {
                    types.extend(group?.types().map(|member| match &member.composite_type.inner {
                        CompositeInnerType::Func(function) => function.params().len() as u32,
                        _ => 0,
                    }));
                }
            }
            Payload::FunctionSection(functions) => {
                return functions.into_iter().map(|index| Ok(types[index? as usize])).collect();
            }
            _ => {}
        }
    }
    bail!("the module has no functions")
}

pub fn make_plain(wasm: &[u8]) -> Result<Vec<u8>> {
    let (mut module, mut places) = (wasm[..8].to_vec(), Vec::new());
    for payload in Parser::new(0).parse_all(wasm) {
        let Some((id, range)) = payload?.as_section() else { continue };
        module.push(id);
        if id != SectionId::Code as u8 {
            wasm[range].encode(&mut module);
            continue;
        }
        let bodies = wasmparser::CodeSectionReader::new(BinaryReader::new(&wasm[range.clone()], range.start))?;
        let mut section = Vec::new();
        bodies.count().encode(&mut section);
        for (body, parameters) in bodies.into_iter().zip(parameter_counts(wasm)?) {
            places.extend(rewrite(&body?, parameters, wasm, &mut section)?);
        }
        section[..].encode(&mut module);
        places.iter_mut().for_each(|place| place.offset += module.len() - section.len());
    }
    let (mut list, mut last) = (Vec::new(), 0);
    for place in &places {
        list.extend(u32::try_from(place.offset - last)?.to_le_bytes());
        list.extend([place.length, place.opcode]);
        last = place.offset;
    }
    list.extend(u32::try_from(places.len())?.to_le_bytes());
    CustomSection { name: "relaxed".into(), data: list.into() }.append_to(&mut module);
    Ok(module)
}
