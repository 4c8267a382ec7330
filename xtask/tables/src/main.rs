//! Prints the op table and the dtype table, each in the order of its ids, for `scripts/generate/primitives.mjs`.

use margay::dtype::{DType, Encoding};
use margay::ops::{Exposure, FAMILIES};
use margay_formats::{npy, safetensors};
use serde_json::{Value, json};

fn ops() -> Value {
    let entries = FAMILIES.into_iter().flat_map(|(family, specs)| {
        specs.iter().map(move |spec| {
            let exposure = match spec.exposure {
                Exposure::Internal => "internal",
                Exposure::Core => "core",
                Exposure::Root => "root",
                Exposure::Functional => "nn.functional",
                Exposure::RootAndFunctional => "root nn.functional",
            };
            json!({
                "name": spec.name,
                "doc": spec.doc,
                "family": family,
                "exposure": exposure,
                "inputs": spec.inputs,
                "attributes": spec.attributes,
                "results": spec.results,
            })
        })
    });
    entries.collect()
}

fn dtypes() -> Value {
    let entries = DType::ALL.iter().map(|dtype| {
        let kind = match dtype.encoding() {
            Encoding::Bool => "bool",
            Encoding::Signed => "int",
            Encoding::Unsigned => "uint",
            Encoding::Float | Encoding::Mini(_) | Encoding::Blocks(_) => "float",
        };
        let bits = dtype.bytes_for(256) as f64 / 32.0;
        json!({ "name": dtype.name(), "bits": bits, "block": dtype.block_size(), "kind": kind })
    });
    entries.collect()
}

/// What a file format calls each dtype that it has. Saving then needs no second wasm memory, which may be refused.
fn codes(code_of: fn(&str) -> Option<&'static str>) -> Value {
    let names = DType::ALL.iter().map(|dtype| dtype.name()).chain(["complex64", "complex128"]);
    names.filter_map(|name| Some((name, code_of(name)?))).collect()
}

fn main() {
    let codes = json!({ "npy": codes(npy::code_of), "safetensors": codes(safetensors::code_of) });
    println!("{}", json!({ "ops": ops(), "dtypes": dtypes(), "codes": codes }));
}
