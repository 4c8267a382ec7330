//! GGUF, versions 2 and 3: typed metadata, a list of tensors, and then their data at aligned offsets.

use std::borrow::Cow;

use super::cursor::Cursor;
use super::{
    Entry, Header, MAX_HEADER_BYTES, MAX_METADATA_KEYS, MAX_NAME_BYTES, MAX_TENSORS, Parsed, RECORD_BYTES, Value,
    arrange, check_count, check_header_end, check_name, check_room, short,
};
use margay::error::{Result, ensure, error};

/// The items of all arrays together. Each becomes a JavaScript value, which is larger than the byte that it may take.
const MAX_ITEMS: u64 = 8_000_000;
/// Each level reads those inside it once more. llama.cpp takes one.
const MAX_NESTING: u32 = 8;
const DEFAULT_ALIGNMENT: u64 = 32;
const BOOL: u64 = 7;
const STRING: u64 = 8;
const ARRAY: u64 = 9;
/// The bytes of a value of each metadata type.
const WIDTHS: [u8; 13] = [1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8];

/// GGML's number for a type, its name, and the elements and bytes of a block. margay has dtypes of some of these names.
const TYPES: &[(u8, &str, u16, u16)] = &[
    (0, "float32", 1, 4),
    (1, "float16", 1, 2),
    (2, "q4_0", 32, 18),
    (3, "q4_1", 32, 20),
    (6, "q5_0", 32, 22),
    (7, "q5_1", 32, 24),
    (8, "q8_0", 32, 34),
    (10, "q2_k", 256, 84),
    (11, "q3_k", 256, 110),
    (12, "q4_k", 256, 144),
    (13, "q5_k", 256, 176),
    (14, "q6_k", 256, 210),
    (15, "q8_k", 256, 292),
    (16, "iq2_xxs", 256, 66),
    (17, "iq2_xs", 256, 74),
    (18, "iq3_xxs", 256, 98),
    (19, "iq1_s", 256, 50),
    (20, "iq4_nl", 32, 18),
    (21, "iq3_s", 256, 110),
    (22, "iq2_s", 256, 82),
    (23, "iq4_xs", 256, 136),
    (24, "int8", 1, 1),
    (25, "int16", 1, 2),
    (26, "int32", 1, 4),
    (27, "int64", 1, 8),
    (28, "float64", 1, 8),
    (29, "iq1_m", 256, 56),
    (30, "bfloat16", 1, 2),
    (34, "tq1_0", 256, 54),
    (35, "tq2_0", 256, 66),
    (39, "mxfp4", 32, 17),
    (40, "nvfp4", 64, 36),
    (41, "q1_0", 128, 18),
];

/// An array of the metadata, which has been checked, and is decoded as it is iterated.
pub struct List<'a> {
    cursor: Cursor<'a>,
    kind: u64,
    left: u64,
}

impl<'a> Iterator for List<'a> {
    type Item = Value<'a>;

    fn next(&mut self) -> Option<Value<'a>> {
        self.left = self.left.checked_sub(1)?;
        read_value(&mut self.cursor, self.kind, 0, &mut 0).ok()
    }
}

/// Vocabularies hold tokens that are not UTF-8 by themselves, so such bytes become U+FFFD.
fn read_text<'a>(cursor: &mut Cursor<'a>) -> Result<Cow<'a, str>> {
    let length = cursor.number(8)?;
    let bytes = cursor.take(length)?;
    // Mending a string copies it.
    ensure!(length <= MAX_NAME_BYTES || str::from_utf8(bytes).is_ok(), Value, "a long string is not UTF-8");
    Ok(String::from_utf8_lossy(bytes))
}

fn read_name(cursor: &mut Cursor) -> Result<String> {
    check_name(cursor.clone().number(8).unwrap_or(0))?;
    read_text(cursor).map(Cow::into_owned)
}

fn read_kind(cursor: &mut Cursor) -> Result<u64> {
    let kind = cursor.number(4)?;
    ensure!(kind < WIDTHS.len() as u64, Value, "there is no metadata type {kind}");
    Ok(kind)
}

/// `items` counts the items of arrays.
fn read_value<'a>(cursor: &mut Cursor<'a>, kind: u64, depth: u32, items: &mut u64) -> Result<Value<'a>> {
    if kind == STRING {
        return read_text(cursor).map(Value::Text);
    }
    if kind == ARRAY {
        ensure!(depth < MAX_NESTING, Value, "the header is nested past the limit of {MAX_NESTING} levels");
        let (kind, left) = (read_kind(cursor)?, cursor.number(8)?);
        *items = items.saturating_add(left);
        check_count("array items", *items, MAX_ITEMS)?;
        let list = List { cursor: cursor.clone(), kind, left };
        for _ in 0..left {
            read_value(cursor, kind, depth + 1, items)?;
        }
        return Ok(Value::List(list));
    }
    let width = WIDTHS[kind as usize];
    let (bits, spare) = (cursor.number(width as u64)?, 64 - 8 * width);
    ensure!(kind != BOOL || bits <= 1, Value, "a bool is {bits}");
    Ok(match kind {
        1 | 3 | 5 | 11 => Value::Signed((bits << spare) as i64 >> spare),
        6 => Value::Float(f32::from_bits(bits as u32) as f64),
        BOOL => Value::Bool(bits != 0),
        12 => Value::Float(f64::from_bits(bits)),
        _ => Value::Unsigned(bits),
    })
}

/// The entry's offset counts from the start of the data.
fn read_entry(cursor: &mut Cursor, alignment: u64) -> Result<Entry> {
    let mut entry = Entry { name: read_name(cursor)?, ..Entry::default() };
    for _ in 0..cursor.number(4)? {
        entry.push_dim(cursor.number(8)?)?;
    }
    let row = entry.shape.first().copied().unwrap_or(1);
    entry.shape.reverse();
    let (kind, offset) = (cursor.number(4)?, cursor.number(8)?);
    let (name, numel) = (short(&entry.name), entry.numel()?);
    ensure!(offset % alignment == 0, Value, "the offset of tensor \"{name}\" is not aligned to {alignment} bytes");
    let Some(&(_, dtype, block, bytes)) = TYPES.iter().find(|row| row.0 as u64 == kind) else {
        return Ok(Entry { dtype: format!("GGML type {kind}"), offset, ..entry });
    };
    let block = block as u64;
    ensure!(row % block == 0, Value, "tensor \"{name}\" has rows of {row}, but {dtype} has blocks of {block}");
    Ok(Entry { dtype: dtype.into(), offset, bytes: numel / block * bytes as u64, ..entry })
}

fn read_header<'a>(cursor: &mut Cursor<'a>, size: u64) -> Result<Header<'a>> {
    cursor.take(4)?;
    let version = cursor.number(4)?;
    ensure!(!matches!(version, 0x0200_0000 | 0x0300_0000), Value, "big-endian GGUF is not supported");
    ensure!(matches!(version, 2 | 3), Value, "GGUF version {version} is not supported; 2 and 3 are");
    let (tensors, keys) = (cursor.number(8)?, cursor.number(8)?);
    check_count("tensors", tensors, MAX_TENSORS)?;
    check_count("metadata keys", keys, MAX_METADATA_KEYS)?;

    let (mut metadata, mut items, mut alignment) = (Vec::new(), 0, DEFAULT_ALIGNMENT);
    for count in 0..keys {
        check_room(RECORD_BYTES * count)?;
        let key = read_name(cursor)?;
        let value = read_kind(cursor)
            .and_then(|kind| read_value(cursor, kind, 0, &mut items))
            .map_err(|cause| error!(Value, "metadata \"{}\": {}", short(&key), cause.message()))?;
        if key == "general.alignment" {
            alignment = if let Value::Unsigned(bytes) = value { bytes } else { 0 };
            // The specification asks for a multiple of 8, and llama.cpp for a power of two.
            let is_valid = alignment.is_power_of_two() || alignment.is_multiple_of(8);
            ensure!(
                is_valid && (1..1 << 32).contains(&alignment),
                Value,
                "general.alignment must be an unsigned 32-bit power of two or multiple of 8"
            );
        }
        metadata.push((key, value));
    }

    let mut entries = Vec::new();
    for count in 0..tensors {
        check_room(RECORD_BYTES * count)?;
        entries.push(read_entry(cursor, alignment)?);
    }
    let data_start = (cursor.at as u64).next_multiple_of(alignment);
    for entry in &mut entries {
        entry.offset = entry.offset.saturating_add(data_start);
    }
    Ok(Header { metadata, entries: arrange(entries, size)? })
}

pub fn parse(head: &[u8], size: u64) -> Result<Parsed<Header<'_>>> {
    let mut cursor = Cursor::new(head, 0);
    let header = read_header(&mut cursor, size);
    if cursor.needed == 0 {
        return header.map(Parsed::Done);
    }
    check_header_end(cursor.needed, size)?;
    // The header does not state its length, so each try reads well past the last.
    Ok(Parsed::Needs((4 * cursor.needed).max(1 << 16).min(size).min(MAX_HEADER_BYTES)))
}
