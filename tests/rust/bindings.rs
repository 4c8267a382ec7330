//! The exported class, and the kernels on real wasm SIMD instructions, under wasm-bindgen-test.

#![cfg(target_arch = "wasm32")]

use js_sys::{Float32Array, Int32Array};
use margay::bindings::{Call, Tensor};
use wasm_bindgen::{JsCast, JsValue};
use wasm_bindgen_test::wasm_bindgen_test;

fn tensor(values: &[f32], shape: &[f64]) -> Tensor {
    Tensor::new(Float32Array::from(values).unchecked_ref(), Some(shape.to_vec()), None).unwrap()
}

fn run(name: &str, inputs: &[Option<&Tensor>], attributes: &[f64]) -> Result<Tensor, JsValue> {
    let mut call = Call::new();
    for input in inputs {
        match input {
            Some(tensor) => call.tensor(tensor),
            None => call.absent(),
        }
    }
    let id = margay::ops::specs().position(|spec| spec.name == name).unwrap();
    Ok(call.run(id, attributes)?.remove(0))
}

fn elements(tensor: &Tensor) -> Vec<f32> {
    tensor.data().unwrap().unchecked_into::<Float32Array>().to_vec()
}

#[wasm_bindgen_test]
fn an_array_brings_its_dtype_and_its_own_offset() {
    let part = Int32Array::from(&[1, 2, 3, 4][..]).subarray(1, 3);
    let tensor = Tensor::new(part.unchecked_ref(), None, None).unwrap();
    assert_eq!(tensor.dtype(), "int32");
    assert_eq!(tensor.data().unwrap().unchecked_into::<Int32Array>().to_vec(), [2, 3]);
}

#[wasm_bindgen_test]
fn a_write_through_value_is_seen_by_a_view_that_outlives_its_base() {
    let base = tensor(&[1.0, 2.0, 3.0, 4.0], &[2.0, 2.0]);
    let transposed = run("transpose", &[Some(&base)], &[0.0, 1.0]).unwrap();
    base.value().unwrap().unchecked_into::<Float32Array>().set_index(1, 9.0);
    drop(base);
    assert_eq!(elements(&transposed), [1.0, 3.0, 9.0, 4.0]);
    assert!(transposed.value().is_err());
}

#[wasm_bindgen_test]
fn simd_kernels_give_the_plain_answers() {
    let values: Vec<f32> = (0..13 * 13).map(|at| (at % 7) as f32 - 3.0).collect();
    let x = tensor(&values, &[13.0, 13.0]);
    let product: Vec<f32> =
        (0..13 * 13).map(|at| (0..13).map(|k| values[at / 13 * 13 + k] * values[k * 13 + at % 13]).sum()).collect();
    assert_eq!(elements(&run("matmul", &[Some(&x), Some(&x), None], &[]).unwrap()), product);
    for (got, x) in elements(&run("exp", &[Some(&x)], &[]).unwrap()).into_iter().zip(values) {
        assert!((got / x.exp() - 1.0).abs() < 3e-7);
    }
}

#[wasm_bindgen_test]
fn an_error_carries_its_kind_and_the_shapes() {
    let (a, b) = (tensor(&[0.0; 2], &[2.0]), tensor(&[0.0; 3], &[3.0]));
    let error: js_sys::Error = run("add", &[Some(&a), Some(&b)], &[]).err().unwrap().unchecked_into();
    assert_eq!(error.name(), "ShapeError");
    assert!(String::from(error.message()).contains("[2] with [3]"));
    assert!(run("add", &[Some(&a)], &[]).is_err());
}
