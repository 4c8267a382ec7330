//! The zip archive of a `.npz` file, with or without zip64: its directory, its checksums and its compression.

use miniz_oxide::inflate::stream::{InflateState, inflate};
use miniz_oxide::{DataFormat, MZError, MZFlush};

use super::cursor::Cursor;
use super::{
    MAX_HEADER_BYTES, MAX_TENSORS, Parsed, RECORD_BYTES, UNKNOWN_SIZE, check_count, check_name, check_room, short,
};
use margay::error::{Result, ensure, error};

const END_BYTES: usize = 22;
const LOCATOR_BYTES: usize = 20;
/// The end record with the longest comment, and zip64's two records before it.
const TAIL_BYTES: u64 = 22 + 65535 + 20 + 56;
/// A 32-bit field with this value is given again in 64 bits.
const WIDE: u64 = u32::MAX as u64;
/// Deflate cannot expand by more.
const MAX_RATIO: u64 = 1032;

pub struct Member {
    pub name: String,
    /// Of its local header.
    pub offset: u64,
    /// What it takes in the archive, and what it holds.
    pub stored_bytes: u64,
    pub bytes: u64,
    pub deflated: bool,
    pub crc: u32,
}

fn expect(cursor: &mut Cursor, signature: &[u8; 4]) -> Result<()> {
    ensure!(cursor.take(4)? == signature, Value, "the zip archive is corrupt: a record is not where it should be");
    Ok(())
}

fn read_member(cursor: &mut Cursor, directory: u64) -> Result<Member> {
    expect(cursor, b"PK\x01\x02")?;
    let mut fields = [0; 13];
    for (field, width) in fields.iter_mut().zip([4, 2, 2, 4, 4, 4, 4, 2, 2, 2, 4, 4, 4]) {
        *field = cursor.number(width)?;
    }
    let [_, flags, method, _, crc, stored_bytes, bytes, name, extra, comment, _, _, offset] = fields;
    check_name(name.saturating_sub(".npy".len() as u64))?;
    let name = String::from_utf8_lossy(cursor.take(name)?).into_owned();
    let mut extra = Cursor::new(cursor.take(extra)?, 0);
    cursor.take(comment)?;

    let mut sizes = [bytes, stored_bytes, offset];
    while sizes.contains(&WIDE) {
        let (id, length) = (extra.number(2)?, extra.number(2)?);
        if id == 1 {
            for size in sizes.iter_mut().filter(|size| **size == WIDE) {
                *size = extra.number(8)?;
            }
            break;
        }
        extra.take(length)?;
    }
    let ([bytes, stored_bytes, offset], shown) = (sizes, short(&name));
    ensure!(flags & 1 == 0, Value, "\"{shown}\" is encrypted");
    ensure!(matches!(method, 0 | 8), Value, "\"{shown}\" is compressed by zip's method {method}, not by deflate");
    ensure!(offset.saturating_add(stored_bytes) <= directory, Value, "the offset of \"{shown}\" is out of range");
    let fits = if method == 0 { bytes == stored_bytes } else { bytes <= (stored_bytes * MAX_RATIO).min(UNKNOWN_SIZE) };
    ensure!(fits, Value, "\"{shown}\" cannot hold {bytes} bytes in {stored_bytes}");
    Ok(Member { name, offset, stored_bytes, bytes, deflated: method == 8, crc: crc as u32 })
}

/// The members of an archive of `size` bytes, from its last bytes.
pub fn parse(tail: &[u8], size: u64) -> Result<Parsed<Vec<Member>>> {
    if (tail.len() as u64) < size.min(TAIL_BYTES) {
        return Ok(Parsed::Needs(size.min(TAIL_BYTES)));
    }
    let is_end = |&at: &usize| tail[at..].starts_with(b"PK\x05\x06");
    let end = (0..(tail.len() + 1).saturating_sub(END_BYTES)).rev().find(is_end);
    let end = end.ok_or_else(|| error!(Value, "the file is truncated: the zip archive has no directory at its end"))?;
    // A cursor at a position of the file, or the length of the tail that would hold it.
    let seek = |offset: u64| -> Result<Parsed<Cursor>> {
        let length = size.checked_sub(offset).filter(|&length| length <= MAX_HEADER_BYTES);
        let length =
            length.ok_or_else(|| error!(Value, "the offset of the zip archive's directory is out of range"))?;
        Ok(tail
            .len()
            .checked_sub(length as usize)
            .map_or(Parsed::Needs(length), |at| Parsed::Done(Cursor::new(tail, at))))
    };

    let mut cursor = Cursor::new(tail, end + 10);
    let (mut count, _, mut directory) = (cursor.number(2)?, cursor.take(4)?, cursor.number(4)?);
    if let Some(locator) = end.checked_sub(LOCATOR_BYTES).filter(|&at| tail[at..].starts_with(b"PK\x06\x07")) {
        cursor = match seek(Cursor::new(tail, locator + 8).number(8)?)? {
            Parsed::Done(cursor) => cursor,
            Parsed::Needs(length) => return Ok(Parsed::Needs(length)),
        };
        expect(&mut cursor, b"PK\x06\x06")?;
        cursor.take(28)?;
        (count, _, directory) = (cursor.number(8)?, cursor.take(8)?, cursor.number(8)?);
    }
    check_count("tensors", count, MAX_TENSORS)?;
    cursor = match seek(directory)? {
        Parsed::Done(cursor) => cursor,
        Parsed::Needs(length) => return Ok(Parsed::Needs(length)),
    };
    let mut members = Vec::new();
    for at in 0..count {
        check_room(RECORD_BYTES * at)?;
        members.push(read_member(&mut cursor, directory)?);
    }
    ensure!(expect(&mut cursor, b"PK\x01\x02").is_err(), Value, "the zip archive has more members than it counts");
    Ok(Parsed::Done(members))
}

/// The length of a member's local header, from its first 30 bytes.
pub fn local_header_bytes(start: &[u8]) -> Result<u32> {
    let mut cursor = Cursor::new(start, 0);
    expect(&mut cursor, b"PK\x03\x04")?;
    cursor.take(22)?;
    Ok(30 + cursor.number(2)? as u32 + cursor.number(2)? as u32)
}

/// Decompresses a member piece by piece.
pub struct Inflater {
    state: Box<InflateState>,
    input: Vec<u8>,
    used: usize,
}

impl Default for Inflater {
    fn default() -> Self {
        Self { state: Box::new(InflateState::new(DataFormat::Raw)), input: Vec::new(), used: 0 }
    }
}

impl Inflater {
    /// Gives it the next compressed bytes, once [`Inflater::pull`] has come back empty.
    pub fn feed(&mut self, input: Vec<u8>) {
        (self.input, self.used) = (input, 0);
    }

    /// Writes what the input so far allows, and returns how many bytes that was.
    pub fn pull(&mut self, output: &mut [u8]) -> Result<usize> {
        let result = inflate(&mut self.state, &self.input[self.used..], output, MZFlush::None);
        ensure!(matches!(result.status, Ok(_) | Err(MZError::Buf)), Value, "the compressed data is corrupt");
        self.used += result.bytes_consumed;
        Ok(result.bytes_written)
    }
}
