//! Reads little-endian fields.

use margay::error::{Result, error};

#[derive(Clone)]
pub struct Cursor<'a> {
    bytes: &'a [u8],
    pub at: usize,
    /// How many bytes a read that failed would have needed, or 0.
    pub needed: u64,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8], at: usize) -> Self {
        Self { bytes, at, needed: 0 }
    }

    #[inline(never)]
    pub fn take(&mut self, count: u64) -> Result<&'a [u8]> {
        let end = count.saturating_add(self.at as u64);
        let Some(taken) = usize::try_from(end).ok().and_then(|end| self.bytes.get(self.at..end)) else {
            self.needed = end;
            return Err(error!(Value, "the file is truncated or corrupt: a record of its header is cut short"));
        };
        self.at += taken.len();
        Ok(taken)
    }

    /// An unsigned number of up to 8 bytes.
    #[inline(never)]
    pub fn number(&mut self, width: u64) -> Result<u64> {
        Ok(self.take(width)?.iter().rfold(0, |number, &byte| number << 8 | byte as u64))
    }
}
