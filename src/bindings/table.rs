//! The op table and the dtype table as plain JavaScript data, for the build's generator.

use serde::Serialize;
use wasm_bindgen::prelude::*;

use crate::dtype::{DType, Encoding};
use crate::ops::{Exposure, FAMILIES};

#[derive(Serialize)]
struct OpEntry {
    name: &'static str,
    doc: &'static str,
    family: &'static str,
    exposure: &'static str,
    inputs: &'static str,
    attributes: &'static [(&'static str, &'static str)],
    results: u32,
}

#[derive(Serialize)]
struct DTypeEntry {
    name: &'static str,
    bits: f64,
    kind: &'static str,
    block: u32,
}

/// Every op, in the order of the ids.
#[wasm_bindgen(js_name = opTable)]
pub fn op_table() -> Result<JsValue, JsValue> {
    let entries = FAMILIES.into_iter().flat_map(|(family, specs)| {
        specs.iter().map(move |spec| OpEntry {
            name: spec.name,
            doc: spec.doc,
            family,
            exposure: match spec.exposure {
                Exposure::Internal => "internal",
                Exposure::Core => "core",
                Exposure::Root => "root",
                Exposure::Functional => "nn.functional",
                Exposure::RootAndFunctional => "root nn.functional",
            },
            inputs: spec.inputs,
            attributes: spec.attributes,
            results: spec.results as u32,
        })
    });
    Ok(serde_wasm_bindgen::to_value(&entries.collect::<Vec<_>>())?)
}

/// Every dtype, in the order of the ids.
#[wasm_bindgen(js_name = dtypeTable)]
pub fn dtype_table() -> Result<JsValue, JsValue> {
    let entries = DType::ALL.iter().map(|dtype| DTypeEntry {
        name: dtype.name(),
        bits: dtype.bytes_for(256) as f64 / 32.0,
        block: dtype.block_size() as u32,
        kind: match dtype.encoding() {
            Encoding::Bool => "bool",
            Encoding::Signed => "int",
            Encoding::Unsigned => "uint",
            Encoding::Float | Encoding::Mini(_) | Encoding::Blocks(_) => "float",
        },
    });
    Ok(serde_wasm_bindgen::to_value(&entries.collect::<Vec<_>>())?)
}

/// The id of the dtype that two others promote to.
#[wasm_bindgen(js_name = promoteTypes)]
pub fn promote_types(a: usize, b: usize) -> usize {
    crate::dtype::promote(DType::ALL[a], DType::ALL[b]) as usize
}
