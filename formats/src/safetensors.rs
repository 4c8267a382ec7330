//! safetensors: the length of a JSON header, the header, and then the tensors with no gap between them.

use super::cursor::Cursor;
use super::scanner::Scanner;
use super::{
    Entry, Header, MAX_METADATA_KEYS, MAX_TENSORS, Parsed, RECORD_BYTES, UNKNOWN_SIZE, Value, arrange, check_count,
    check_header_end, check_room, short,
};
use margay::error::{Result, ensure};

/// The format's name for a dtype, margay's, and the bits of an element.
const DTYPES: &[(&str, &str, u8)] = &[
    ("BOOL", "bool", 8),
    ("U8", "uint8", 8),
    ("U16", "uint16", 16),
    ("U32", "uint32", 32),
    ("U64", "uint64", 64),
    ("I8", "int8", 8),
    ("I16", "int16", 16),
    ("I32", "int32", 32),
    ("I64", "int64", 64),
    ("F16", "float16", 16),
    ("BF16", "bfloat16", 16),
    ("F32", "float32", 32),
    ("F64", "float64", 64),
    ("C64", "complex64", 64),
    ("F8_E4M3", "float8_e4m3fn", 8),
    ("F8_E4M3FNUZ", "float8_e4m3fnuz", 8),
    ("F8_E5M2", "float8_e5m2", 8),
    ("F8_E5M2FNUZ", "float8_e5m2fnuz", 8),
    ("F8_E8M0", "float8_e8m0fnu", 8),
    ("F6_E2M3", "float6_e2m3fn", 6),
    ("F6_E3M2", "float6_e3m2fn", 6),
    ("F4", "float4_e2m1fn", 4),
];

/// The format's name for one of margay's dtypes.
pub fn code_of(dtype: &str) -> Option<&'static str> {
    DTYPES.iter().find(|row| row.1 == dtype).map(|row| row.0)
}

/// Gives each 6-bit element a byte of its own, in place. They start in the first three quarters of `bytes`, as one
/// stream that fills each byte from its low bits up.
pub fn unpack_six_bits(bytes: &mut [u8]) {
    for group in (0..bytes.len() / 4).rev() {
        let word = u32::from_le_bytes([bytes[3 * group], bytes[3 * group + 1], bytes[3 * group + 2], 0]);
        bytes[4 * group..][..4].copy_from_slice(&[0, 6, 12, 18].map(|shift| (word >> shift) as u8 & 63));
    }
}

fn read_entry(scanner: &mut Scanner, name: String, data_start: u64) -> Result<Entry> {
    let mut entry = Entry { name, ..Entry::default() };
    let (mut offsets, mut counts) = ([0; 2], [0; 4]);
    scanner.object(&mut |scanner, key| match key.as_str() {
        "dtype" => {
            counts[0] += 1;
            scanner.string().map(|dtype| entry.dtype = dtype)
        }
        "shape" => {
            counts[1] += 1;
            scanner.list("[]", &mut |scanner| entry.push_dim(scanner.integer()?))
        }
        "data_offsets" => {
            counts[2] += 1;
            scanner.list("[]", &mut |scanner| {
                counts[3] += 1;
                scanner.integer().map(|offset| offsets = [offsets[1], offset])
            })
        }
        _ => scanner.skip(2),
    })?;
    let (name, [start, end]) = (short(&entry.name), offsets);
    ensure!(counts == [1, 1, 1, 2], Value, "tensor \"{name}\" must have one dtype, one shape and two data_offsets");
    ensure!(start <= end, Value, "the offsets of tensor \"{name}\" run backwards, from {start} to {end}");
    let (numel, bytes) = (entry.numel()?, end - start);
    if let Some(&(_, dtype, bits)) = DTYPES.iter().find(|row| row.0 == entry.dtype) {
        ensure!(
            numel * bits as u64 == bytes.saturating_mul(8),
            Value,
            "the shape of tensor \"{name}\" has {numel} elements of {dtype}, but its offsets span {bytes} bytes"
        );
        entry.dtype = dtype.into();
    } else if entry.dtype.as_bytes().first().is_some_and(u8::is_ascii_lowercase) {
        // It must not pass for one of margay's own names.
        entry.dtype = format!("other ({})", entry.dtype);
    }
    Ok(Entry { offset: start.saturating_add(data_start), bytes, ..entry })
}

pub fn parse(head: &[u8], size: u64) -> Result<Parsed<Header<'_>>> {
    let mut cursor = Cursor::new(head, 0);
    let length = cursor.number(8)?;
    let data_start = length.saturating_add(8);
    check_header_end(data_start, size)?;
    let Ok(text) = cursor.take(length) else { return Ok(Parsed::Needs(data_start)) };

    let (mut metadata, mut entries, mut has_metadata) = (Vec::new(), Vec::new(), false);
    let mut scanner = Scanner::new(text, false);
    scanner.object(&mut |scanner, name| {
        if name != "__metadata__" {
            entries.push(read_entry(scanner, name, data_start)?);
            check_room(RECORD_BYTES * entries.len() as u64)?;
            return check_count("tensors", entries.len() as u64, MAX_TENSORS);
        }
        if std::mem::replace(&mut has_metadata, true) {
            return Err(scanner.refuse("one __metadata__"));
        }
        if scanner.eat("null") {
            return Ok(());
        }
        scanner.object(&mut |scanner, key| {
            metadata.push((key, Value::Text(scanner.string()?.into())));
            check_room(RECORD_BYTES * metadata.len() as u64)?;
            check_count("metadata keys", metadata.len() as u64, MAX_METADATA_KEYS)
        })
    })?;
    scanner.finish()?;

    // The format forbids bytes that no tensor owns, so that a file cannot also be one of another kind.
    let entries = arrange(entries, size)?;
    let mut end = data_start;
    for entry in &entries {
        let name = short(&entry.name);
        ensure!(entry.offset == end, Value, "the offsets leave a gap before tensor \"{name}\"");
        end += entry.bytes;
    }
    ensure!(size == end || size == UNKNOWN_SIZE, Value, "{} bytes follow the last tensor", size - end);
    Ok(Parsed::Done(Header { metadata, entries }))
}
