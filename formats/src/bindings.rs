//! The parsers of tensor files, for `pkg-template/io/headers.ts`, which gives the types of these arrays.

use js_sys::{Array, Uint8Array};
use margay::pieces::{PIECE, in_pieces};
use margay::tensor::Buffer;
use wasm_bindgen::prelude::*;

use crate::{Entry, Parsed, UNKNOWN_SIZE, Value, check_room, detect, gguf, npy, safetensors, zip};

type Thrown<T> = Result<T, JsValue>;

/// A copy in wasm memory. wasm-bindgen's own would trap where a large header finds no room.
fn copy_in(bytes: &Uint8Array) -> Thrown<Buffer> {
    let mut buffer = Buffer::new(bytes.length() as u64)?;
    check_room(0)?;
    bytes.copy_to(buffer.as_mut_slice());
    Ok(buffer)
}

#[inline(never)]
fn array_of(items: &mut dyn Iterator<Item = JsValue>) -> JsValue {
    let array = Array::new();
    for item in items {
        array.push(&item);
    }
    array.into()
}

#[inline(never)]
fn tuple(items: &[JsValue]) -> JsValue {
    array_of(&mut items.iter().cloned())
}

#[inline(never)]
fn number(value: u64) -> JsValue {
    if value <= UNKNOWN_SIZE { (value as f64).into() } else { value.into() }
}

fn value_to_js(value: Value) -> JsValue {
    match value {
        Value::Bool(flag) => flag.into(),
        Value::Float(float) => float.into(),
        Value::Signed(whole) if whole.unsigned_abs() <= UNKNOWN_SIZE => (whole as f64).into(),
        Value::Signed(whole) => whole.into(),
        Value::Unsigned(whole) => number(whole),
        Value::Text(text) => JsValue::from_str(&text),
        Value::List(list) => array_of(&mut list.map(value_to_js)),
    }
}

fn entry_to_js(entry: &Entry) -> JsValue {
    tuple(&[
        JsValue::from_str(&entry.name),
        JsValue::from_str(&entry.dtype),
        array_of(&mut entry.shape.iter().copied().map(number)),
        number(entry.offset),
        number(entry.bytes),
        entry.swap.into(),
        entry.column_major.into(),
    ])
}

fn member_to_js(member: &zip::Member) -> JsValue {
    tuple(&[
        JsValue::from_str(&member.name),
        number(member.offset),
        number(member.stored_bytes),
        number(member.bytes),
        member.deflated.into(),
        member.crc.into(),
    ])
}

#[wasm_bindgen(js_name = detectFormat)]
pub fn detect_format(head: &[u8]) -> Thrown<JsValue> {
    Ok(detect(head)?.into())
}

/// The metadata and the entries of a file of `size` bytes, which may be infinite; or how many first bytes they take.
#[wasm_bindgen(js_name = parseHeader)]
pub fn parse_header(format: &str, head: &Uint8Array, size: f64) -> Thrown<JsValue> {
    let parse = match format {
        "gguf" => gguf::parse,
        "npy" => npy::parse,
        _ => safetensors::parse,
    };
    let mut head = copy_in(head)?;
    Ok(match parse(head.as_mut_slice(), (size as u64).min(UNKNOWN_SIZE))? {
        Parsed::Needs(bytes) => number(bytes),
        Parsed::Done(header) => {
            let pair = |(key, value): (String, Value)| tuple(&[JsValue::from_str(&key), value_to_js(value)]);
            let metadata = array_of(&mut header.metadata.into_iter().map(pair));
            tuple(&[metadata, array_of(&mut header.entries.iter().map(entry_to_js))])
        }
    })
}

/// The members of a zip archive of `size` bytes, or how many last bytes they take.
#[wasm_bindgen(js_name = parseArchive)]
pub fn parse_archive(tail: &Uint8Array, size: f64) -> Thrown<JsValue> {
    Ok(match zip::parse(copy_in(tail)?.as_mut_slice(), size as u64)? {
        Parsed::Needs(bytes) => number(bytes),
        Parsed::Done(members) => array_of(&mut members.iter().map(member_to_js)),
    })
}

#[wasm_bindgen(js_name = localHeaderBytes)]
pub fn local_header_bytes(start: &[u8]) -> Thrown<u32> {
    Ok(zip::local_header_bytes(start)?)
}

#[wasm_bindgen(js_name = swapBytes)]
pub fn swap_bytes(bytes: &Uint8Array, width: usize) {
    in_pieces(bytes, &mut |copy, piece| {
        npy::swap_bytes(copy, width);
        piece.copy_from(copy);
    });
}

/// Unpacks the 6-bit elements in the first three quarters of `bytes`. The last piece goes first, so that none is
/// overwritten before it is read.
#[wasm_bindgen(js_name = unpackSixBits)]
pub fn unpack_six_bits(bytes: &Uint8Array) {
    let mut copy = [0; PIECE as usize];
    for start in (0..bytes.length().div_ceil(PIECE)).rev().map(|at| at * PIECE) {
        let end = bytes.length().min(start + PIECE);
        let (packed, copy) = (bytes.subarray(start / 4 * 3, end / 4 * 3), &mut copy[..(end - start) as usize]);
        packed.copy_to(&mut copy[..packed.length() as usize]);
        safetensors::unpack_six_bits(copy);
        bytes.subarray(start, end).copy_from(copy);
    }
}

/// Continues a CRC-32 over more bytes; that of none is 0.
#[wasm_bindgen]
pub fn crc32(crc: u32, bytes: &Uint8Array) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(crc);
    in_pieces(bytes, &mut |copy, _| hasher.update(copy));
    hasher.finalize()
}

#[wasm_bindgen]
pub struct Inflater(zip::Inflater);

#[wasm_bindgen]
impl Inflater {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Thrown<Self> {
        check_room(0)?;
        Ok(Self(zip::Inflater::default()))
    }

    /// Takes up to 32 KB, for which `new` has made sure of room.
    pub fn feed(&mut self, input: Vec<u8>) {
        self.0.feed(input);
    }

    /// Writes the start of `output`, and returns how many bytes that was; 0 when it needs to be fed.
    pub fn pull(&mut self, output: &Uint8Array) -> Thrown<usize> {
        let mut piece = [0; PIECE as usize];
        let count = self.0.pull(&mut piece[..output.length().min(PIECE) as usize])?;
        output.subarray(0, count as u32).copy_from(&piece[..count]);
        Ok(count)
    }
}
