//! The `Tensor` class of `margay/core`: storage that Rust owns, freed by hand, with no autograd.

use js_sys::{Function, Object, Reflect, Uint8Array, WebAssembly};
use wasm_bindgen::prelude::*;

use crate::cpu;
use crate::dtype::{Category, DType, Encoding};
use crate::error::{Result, ensure, error};
use crate::layout::{checked_numel, shape_from};
use crate::ops::quantized::{has_whole_blocks, require_copyable, require_whole_rows};
use crate::ops::{self, Attribute, Attributes, Exposure, Ints, Op};
use crate::tensor::{self, Operand};

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(typescript_type = "ArrayBufferView", extends = Object)]
    pub type TypedArray;

    #[wasm_bindgen(method, getter)]
    fn buffer(this: &TypedArray) -> JsValue;
    #[wasm_bindgen(method, getter, js_name = byteOffset)]
    fn byte_offset(this: &TypedArray) -> u32;
    #[wasm_bindgen(method, getter, js_name = byteLength)]
    fn byte_length(this: &TypedArray) -> f64;
    #[wasm_bindgen(method)]
    fn slice(this: &TypedArray) -> TypedArray;
}

/// The class of the arrays that hold a dtype's elements, or their raw bits.
fn array_class(dtype: DType) -> &'static str {
    match (dtype, dtype.encoding(), dtype.bits()) {
        (DType::F32, ..) => "Float32Array",
        (DType::F64, ..) => "Float64Array",
        (_, Encoding::Signed, 8) => "Int8Array",
        (_, Encoding::Signed, 16) => "Int16Array",
        (_, Encoding::Signed, 32) => "Int32Array",
        (_, Encoding::Signed, 64) => "BigInt64Array",
        (.., 16) => "Uint16Array",
        (.., 32) => "Uint32Array",
        (.., 64) => "BigUint64Array",
        _ => "Uint8Array",
    }
}

fn parse_dtype(name: &str) -> Result<DType> {
    DType::from_name(name).ok_or_else(|| error!(DType, "there is no dtype \"{name}\""))
}

fn parse_shape(sizes: &[f64]) -> Result<crate::layout::Shape> {
    let numbers: Vec<f64> = std::iter::once(sizes.len() as f64).chain(sizes.iter().copied()).collect();
    shape_from(&Ints::read(&mut Attributes::new(&numbers))?)
}

fn memory_buffer() -> JsValue {
    wasm_bindgen::memory().unchecked_into::<WebAssembly::Memory>().buffer()
}

/// A tensor in wasm memory. Views share their base's storage, which lasts until the last of them is freed.
#[wasm_bindgen]
pub struct Tensor(tensor::Tensor);

#[wasm_bindgen]
impl Tensor {
    /// Copies a TypedArray. Without `shape` the tensor is 1-D. Without `dtype` it has the array's; with one, the array
    /// holds that dtype's elements, or their raw bits.
    #[wasm_bindgen(constructor)]
    pub fn new(
        data: &TypedArray,
        #[wasm_bindgen(unchecked_optional_param_type = "readonly number[]")] shape: Option<Vec<f64>>,
        #[wasm_bindgen(unchecked_optional_param_type = "string")] dtype: Option<String>,
    ) -> std::result::Result<Tensor, JsValue> {
        let class = Reflect::get(data, &js_sys::Symbol::to_string_tag())
            .ok()
            .and_then(|tag| tag.as_string())
            .unwrap_or_default();
        let is_natural = |dtype: &DType| dtype.bits() >= 8 && *dtype != DType::Bool && array_class(*dtype) == class;
        let natural = DType::ALL
            .iter()
            .copied()
            .find(is_natural)
            .ok_or_else(|| error!(DType, "the data must be a TypedArray"))?;
        let dtype = dtype.as_deref().map_or(Ok(natural), parse_dtype)?;
        let bytes = data.byte_length();
        let shape = parse_shape(&shape.unwrap_or_else(|| vec![bytes * 256.0 / dtype.bytes_for(256) as f64]))?;
        let check = || {
            ensure!(array_class(dtype) == class, DType, "{dtype} takes a {}, not a {class}", array_class(dtype));
            require_whole_rows(&shape, dtype)?;
            let fills = dtype.bytes_for(checked_numel(&shape)?) == bytes as u64;
            ensure!(fills, Shape, "{} bytes of {dtype} do not fill shape {shape:?}", bytes as u64);
            Ok(())
        };
        check().map_err(<JsValue as From<crate::error::Error>>::from)?;
        let tensor = tensor::Tensor::empty(&shape, dtype)?;
        let source = Uint8Array::new_with_byte_offset_and_length(&data.buffer(), data.byte_offset(), bytes as u32);
        Uint8Array::new(&memory_buffer()).set(&source, tensor.operand().base() as u32);
        Ok(Self(tensor))
    }

    #[wasm_bindgen(getter, unchecked_return_type = "number[]")]
    pub fn shape(&self) -> Vec<JsValue> {
        self.0.layout().shape.iter().map(|&size| size.into()).collect()
    }

    /// In elements.
    #[wasm_bindgen(getter, unchecked_return_type = "number[]")]
    pub fn strides(&self) -> Vec<JsValue> {
        self.0.layout().strides.iter().map(|&stride| stride.into()).collect()
    }

    /// Where the first element lies in the storage.
    #[wasm_bindgen(getter)]
    pub fn offset(&self) -> usize {
        self.0.layout().offset
    }

    #[wasm_bindgen(getter)]
    pub fn numel(&self) -> usize {
        self.0.operand().numel()
    }

    #[wasm_bindgen(getter)]
    pub fn dtype(&self) -> String {
        self.0.dtype().name().into()
    }

    /// A contiguous tensor's elements, without a copy. The array is valid until the storage is freed.
    #[wasm_bindgen(getter, unchecked_return_type = "import(\"../types.js\").TypedArray")]
    pub fn value(&self) -> std::result::Result<TypedArray, JsValue> {
        let (operand, dtype) = (self.0.operand(), self.0.dtype());
        let splits_byte = !(operand.offset() % 8 * dtype.bits()).is_multiple_of(8);
        if !operand.is_contiguous() || splits_byte || (dtype.is_quantized() && !has_whole_blocks(&operand)) {
            return Err(error!(Value, "the tensor is not contiguous; call data() for a copy").into());
        }
        let bytes = dtype.bytes_for(operand.numel());
        let start = operand.base() as usize as u64 + if bytes == 0 { 0 } else { dtype.bytes_for(operand.offset()) };
        let class: Function = Reflect::get(&js_sys::global(), &array_class(dtype).into())?.unchecked_into();
        let length = (bytes / dtype.width() as u64) as f64;
        let arguments = js_sys::Array::of3(&memory_buffer(), &(start as f64).into(), &length.into());
        Ok(Reflect::construct(&class, &arguments)?.unchecked_into())
    }

    /// The elements in row-major order, in an array that the caller owns.
    #[wasm_bindgen(unchecked_return_type = "import(\"../types.js\").TypedArray")]
    pub fn data(&self) -> std::result::Result<TypedArray, JsValue> {
        Ok(Self(copy_of(&self.0.operand())?).value()?.slice())
    }
}

fn copy_of(operand: &Operand) -> Result<tensor::Tensor> {
    require_copyable(operand, operand.dtype())?;
    cpu::copy_as(operand, operand.dtype())
}

enum Input {
    Tensor(tensor::Tensor),
    Number(tensor::Tensor, Category),
    Absent,
}

/// Gathers the inputs of one op, as wasm-bindgen cannot borrow a list of tensors.
#[wasm_bindgen]
#[derive(Default)]
pub struct Call(Vec<Input>);

#[wasm_bindgen]
impl Call {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    pub fn tensor(&mut self, input: &Tensor) {
        self.0.push(Input::Tensor(input.0.clone()));
    }

    pub fn number(&mut self, value: f64) -> std::result::Result<(), JsValue> {
        let whole = value.trunc() == value && value.abs() < i64::MAX as f64;
        let category = if whole { Category::Integer } else { Category::Float };
        self.0.push(Input::Number(tensor::Tensor::from_slice(&[value], &[])?, category));
        Ok(())
    }

    pub fn absent(&mut self) {
        self.0.push(Input::Absent);
    }

    /// Runs the op with an id, and gives its results.
    pub fn run(&self, id: usize, attributes: &[f64]) -> std::result::Result<Vec<Tensor>, JsValue> {
        Ok(self.results(id, attributes)?.into_iter().map(Tensor).collect())
    }
}

impl Call {
    fn results(&self, id: usize, attributes: &[f64]) -> Result<Vec<tensor::Tensor>> {
        let spec = ops::specs().nth(id).filter(|spec| spec.exposure != Exposure::Internal);
        let optional: Vec<bool> = spec.ok_or_else(|| error!(Value, "no such op"))?.optional_inputs().collect();
        let complete = optional.len() == self.0.len()
            && self.0.iter().zip(optional).all(|(input, optional)| optional || !matches!(input, Input::Absent));
        ensure!(complete, Value, "an input is missing");
        let operands: Vec<Operand> = (self.0.iter())
            .map(|input| match input {
                Input::Tensor(tensor) => tensor.operand(),
                Input::Number(tensor, category) => tensor.operand().into_number(*category),
                Input::Absent => Operand::ABSENT,
            })
            .collect();
        match (Op::parse(id, attributes)?, &self.0[0]) {
            (Op::View(view), Input::Tensor(base)) => match view.apply(&operands[0])? {
                Some(layout) => Ok(vec![base.view(layout)?]),
                None => Self(vec![Input::Tensor(copy_of(&operands[0])?)]).results(id, attributes),
            },
            (Op::View(_), _) => Err(error!(Value, "a number has no views")),
            (op, _) => cpu::evaluate(&op, &operands),
        }
    }
}
