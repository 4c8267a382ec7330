//! Compresses a module for `pkg-template/runtime/unpack.ts`: its length as four bytes, then a bare LZMA stream.

use std::io::Write;

use anyhow::Result;
use lzma_rust2::{LzmaOptions, LzmaWriter};

/// `effort` is an LZMA preset, from 0 to 9.
pub fn pack(bytes: &[u8], effort: u32) -> Result<Vec<u8>> {
    let mut options = LzmaOptions::with_preset(effort);
    // Code has no alignment, so no probability depends on the position. The decoder counts on these three.
    (options.lc, options.lp, options.pb) = (3, 0, 0);
    options.dict_size = 1 << 22;
    if effort == 9 {
        options.nice_len = 273;
    }
    let mut writer = LzmaWriter::new_no_header(u32::try_from(bytes.len())?.to_le_bytes().to_vec(), &options, false)?;
    writer.write_all(bytes)?;
    Ok(writer.finish()?)
}
