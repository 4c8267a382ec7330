//! The headers of tensor files: safetensors, GGUF, `.npy` and the zip archive around `.npz`. They are a wasm module
//! of their own, so that a page which opens no file does not download them.
//!
//! Nothing here reads a file. A parser gets the bytes that have been read so far, and answers with what they say or
//! with how many it needs. Positions are 64-bit, and every one is checked against the file's size.

#[cfg(target_arch = "wasm32")]
mod bindings;
mod cursor;
pub mod gguf;
pub mod npy;
pub mod safetensors;
mod scanner;
pub mod zip;

use std::collections::BinaryHeap;

use margay::error::{Result, ensure, error};
use margay::tensor::Buffer;

/// Stands for the size of a stream whose end has not been seen. JavaScript's numbers are exact up to it.
pub const UNKNOWN_SIZE: u64 = 1 << 53;
const MAX_HEADER_BYTES: u64 = 100_000_000;
const MAX_TENSORS: u64 = 500_000;
const MAX_METADATA_KEYS: u64 = 500_000;
/// Of a tensor or a metadata key. V8 hashes much longer strings by their length alone, which makes a set of them slow.
const MAX_NAME_BYTES: u64 = 4096;
/// The most that a record takes in a list that doubles, and then in [`arrange`].
const RECORD_BYTES: u64 = 320;
const MAX_RANK: usize = 64;

/// A parser's answer.
pub enum Parsed<T> {
    Done(T),
    /// Ask again with this many bytes, or with the file's true size if it has fewer.
    Needs(u64),
}

/// Where a tensor lies in a file, and how it is stored.
#[derive(Default)]
pub struct Entry {
    pub name: String,
    /// margay's name where it has one, and else the file's own.
    pub dtype: String,
    /// Outermost first.
    pub shape: Vec<u64>,
    pub offset: u64,
    pub bytes: u64,
    /// The width of the numbers whose bytes must be reversed, or 0.
    pub swap: u32,
    pub column_major: bool,
}

/// A value of a file's metadata.
pub enum Value<'a> {
    Bool(bool),
    Float(f64),
    Signed(i64),
    Unsigned(u64),
    Text(std::borrow::Cow<'a, str>),
    List(gguf::List<'a>),
}

pub struct Header<'a> {
    pub metadata: Vec<(String, Value<'a>)>,
    /// In the order of their offsets.
    pub entries: Vec<Entry>,
}

/// The name of the format whose file starts with these bytes: the first 512, or all of a shorter file. An `"index"` is
/// JSON, which may list the shards of a model, and `"npz"` stands for any zip archive.
pub fn detect(head: &[u8]) -> Result<&'static str> {
    ensure!(!head.is_empty(), Value, "the file is empty");
    let magics: [(&[u8], _); 4] =
        [(b"GGUF", "gguf"), (b"\x93NUMPY", "npy"), (b"PK\x03\x04", "npz"), (b"PK\x05\x06", "npz")];
    if let Some((_, name)) = magics.iter().find(|(magic, _)| head.starts_with(magic)) {
        return Ok(name);
    }
    // safetensors has no magic: a length, whose high bytes are zeros that no text has, and then a JSON object.
    let (length, header) = head.split_at(head.len().min(8));
    let has_length = length.get(4..) == Some(&[0; 4]);
    let text = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).trim_ascii_start();
    let cause = match text {
        _ if has_length && matches!(header.trim_ascii_start(), [] | [b'{', ..]) => return Ok("safetensors"),
        [b'{', ..] if !has_length => return Ok("index"),
        // Its parser says what is wrong with the length.
        _ if header.starts_with(b"{") && length.iter().any(|byte| !(b'\t'..=b'~').contains(byte)) => {
            return Ok("safetensors");
        }
        _ if text.starts_with(b"version https://git-lfs") => {
            "a Git LFS pointer, not the weights that it stands for; fetch them with `git lfs pull`"
        }
        [b'<', b'!' | b'?' | b'a'..=b'z' | b'A'..=b'Z', ..] if !has_length => {
            "an HTML or XML page, not weights; the server may have sent an error or a login page"
        }
        // A pickle. From protocol 4 on, it starts with the length of a frame.
        [0x80, 2..=5, next, ..] if !has_length || *next == 0x95 => return Ok("pytorch"),
        _ if head.get(257..262) == Some(b"ustar") => {
            "a tar archive; if it is from PyTorch 0.1, load it there and save it again"
        }
        [0x1f, 0x8b, 8, ..] => "compressed with gzip; unpack it first",
        _ if head.len() < 8 => "truncated: it has fewer than 8 bytes",
        _ => "not safetensors, GGUF, npy or npz, nor from torch.save, or its start is corrupt",
    };
    Err(error!(Value, "the file is {cause}"))
}

/// The start of a name, for a message.
fn short(name: &str) -> &str {
    &name[..name.floor_char_boundary(200)]
}

/// Refuses a header that cannot end at `end`.
fn check_header_end(end: u64, size: u64) -> Result<()> {
    ensure!(end <= MAX_HEADER_BYTES, Value, "a header of {end} bytes is past the limit of {MAX_HEADER_BYTES}");
    ensure!(end <= size, Value, "the file is truncated: its header needs {end} bytes, but it has {size}");
    Ok(())
}

fn check_count(what: &str, count: u64, limit: u64) -> Result<()> {
    ensure!(count <= limit, Value, "the header has {count} {what}, past the limit of {limit}");
    Ok(())
}

/// Rust's collections trap where memory is full. So before each record, or a string's growth, a parser makes sure of
/// `bytes` for the lists that may grow, and of room for the record itself.
#[inline(never)]
pub fn check_room(bytes: u64) -> Result<()> {
    Buffer::new(bytes + (1 << 17)).map(|buffer| drop(std::hint::black_box(buffer)))
}

fn check_name(bytes: u64) -> Result<()> {
    check_count("bytes in a name", bytes, MAX_NAME_BYTES)
}

impl Entry {
    fn push_dim(&mut self, size: u64) -> Result<()> {
        ensure!(self.shape.len() < MAX_RANK, Value, "tensor \"{}\" has over {MAX_RANK} dims", short(&self.name));
        self.shape.push(size);
        Ok(())
    }

    /// The number of elements, which is small enough to be multiplied by their bits.
    fn numel(&self) -> Result<u64> {
        let span = self.shape.iter().try_fold(1u64, |span, &size| span.checked_mul(size.max(1)));
        let span = span.filter(|&span| span < UNKNOWN_SIZE);
        let span = span.ok_or_else(|| error!(Value, "the shape of tensor \"{}\" overflows", short(&self.name)))?;
        Ok(if self.shape.contains(&0) { 0 } else { span })
    }

    /// Where the tensor's bytes end, which is inside the file.
    fn end(&self, size: u64) -> Result<u64> {
        let (name, end) = (short(&self.name), self.offset.saturating_add(self.bytes));
        ensure!(end < UNKNOWN_SIZE, Value, "the offset of tensor \"{name}\" is out of range");
        ensure!(
            end <= size,
            Value,
            "the file is truncated, or an offset is out of range: tensor \"{name}\" ends at byte {end} of {size}"
        );
        Ok(end)
    }
}

/// Puts tensors in the order of their offsets, and refuses any that overlap or lie outside the file.
fn arrange(mut entries: Vec<Entry>, size: u64) -> Result<Vec<Entry>> {
    // A heap sorts in a fraction of the code that the slice sorts take.
    let mut order = BinaryHeap::new();
    for (at, entry) in entries.iter().enumerate() {
        order.push((entry.offset, entry.bytes, at));
    }
    let mut sorted: Vec<Entry> = Vec::new();
    let mut end = 0;
    for (.., at) in order.into_sorted_vec() {
        let entry = std::mem::take(&mut entries[at]);
        if let Some(last) = sorted.last() {
            let (first, second) = (short(&last.name), short(&entry.name));
            ensure!(end <= entry.offset, Value, "tensors \"{first}\" and \"{second}\" overlap");
        }
        end = entry.end(size)?;
        sorted.push(entry);
    }
    Ok(sorted)
}
