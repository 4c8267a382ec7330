//! NumPy's `.npy`, versions 1 to 3: a Python dictionary, and then one array.

use super::cursor::Cursor;
use super::scanner::Scanner;
use super::{Entry, Header, Parsed, check_header_end, short};
use margay::error::{Result, ensure};

/// Lower than the other formats' limit, as an archive may hold many headers, each compressed a thousandfold.
const MAX_NPY_HEADER: u64 = 1_000_000;

/// NumPy's kind and width, its one-letter code, margay's name, and the bytes of an element.
const DTYPES: &[(&str, &str, &str, u8)] = &[
    ("b1", "?", "bool", 1),
    ("u1", "B", "uint8", 1),
    ("u2", "H", "uint16", 2),
    ("u4", "I", "uint32", 4),
    ("u8", "Q", "uint64", 8),
    ("i1", "b", "int8", 1),
    ("i2", "h", "int16", 2),
    ("i4", "i", "int32", 4),
    ("i8", "q", "int64", 8),
    ("f2", "e", "float16", 2),
    ("f4", "f", "float32", 4),
    ("f8", "d", "float64", 8),
    ("c8", "F", "complex64", 8),
    ("c16", "D", "complex128", 16),
];

/// NumPy's kind and width for one of margay's dtypes.
pub fn code_of(dtype: &str) -> Option<&'static str> {
    DTYPES.iter().find(|row| row.2 == dtype).map(|row| row.0)
}

/// Sets all that follows from the `descr` field, which `entry.dtype` holds.
fn describe(entry: &mut Entry) -> Result<()> {
    let numel = entry.numel()?;
    let descr = entry.dtype.as_str();
    let code = if matches!(descr.as_bytes(), [b'<' | b'>' | b'|' | b'=', ..]) { &descr[1..] } else { descr };
    if let Some(&(kind, _, dtype, width)) = DTYPES.iter().find(|row| [row.0, row.1, row.2].contains(&code)) {
        if descr.starts_with('>') && width > 1 {
            entry.swap = width as u32 / if kind.starts_with('c') { 2 } else { 1 };
        }
        entry.bytes = numel * width as u64;
        entry.dtype = dtype.into();
        return Ok(());
    }
    // Brackets keep the result apart from margay's own names, whatever the file says.
    let kind = match code.as_bytes() {
        [b'O', ..] => "object",
        [b'U' | b'S', ..] => "string",
        [b'V', ..] => "record",
        [b'M' | b'm', ..] => "time",
        _ => "other",
    };
    entry.dtype = format!("{kind} ({})", short(descr));
    Ok(())
}

/// The array is named `arr_0`, as NumPy names the first of an archive.
pub fn parse(head: &[u8], size: u64) -> Result<Parsed<Header<'_>>> {
    let mut cursor = Cursor::new(head, 0);
    ensure!(cursor.take(6)? == b"\x93NUMPY", Value, "it does not start as a .npy file does");
    let (major, minor) = (cursor.number(1)?, cursor.number(1)?);
    ensure!(matches!((major, minor), (1..=3, 0)), Value, ".npy version {major}.{minor} is not among 1.0, 2.0 and 3.0");
    let length = cursor.number(if major == 1 { 2 } else { 4 })?;
    let offset = cursor.at as u64 + length;
    ensure!(length <= MAX_NPY_HEADER, Value, "a header of {length} bytes is past the limit of {MAX_NPY_HEADER}");
    check_header_end(offset, size)?;
    let Ok(text) = cursor.take(length) else { return Ok(Parsed::Needs(offset)) };

    let mut entry = Entry { name: "arr_0".into(), offset, ..Entry::default() };
    let mut counts = [0; 3];
    let mut scanner = Scanner::new(text, true);
    scanner.object(&mut |scanner, key| match key.as_str() {
        "descr" => {
            counts[0] += 1;
            if matches!(scanner.peek(), b'[' | b'(') {
                entry.dtype = "V".into();
                return scanner.skip(1);
            }
            scanner.string().map(|descr| entry.dtype = descr)
        }
        "fortran_order" => {
            counts[1] += 1;
            entry.column_major = scanner.eat("True");
            if entry.column_major || scanner.eat("False") { Ok(()) } else { Err(scanner.refuse("True or False")) }
        }
        "shape" => {
            counts[2] += 1;
            scanner.list("()", &mut |scanner| {
                entry.push_dim(scanner.integer()?)?;
                // Python 2 marked its long integers.
                scanner.eat("L");
                Ok(())
            })
        }
        _ => Err(scanner.refuse("no other key than descr, fortran_order and shape")),
    })?;
    scanner.finish()?;
    ensure!(counts == [1; 3], Value, "the header must have one descr, one fortran_order and one shape");
    describe(&mut entry)?;
    entry.end(size)?;
    Ok(Parsed::Done(Header { metadata: Vec::new(), entries: vec![entry] }))
}

/// Reverses the bytes of each number of a width.
pub fn swap_bytes(bytes: &mut [u8], width: usize) {
    bytes.chunks_exact_mut(width.max(1)).for_each(<[u8]>::reverse);
}
