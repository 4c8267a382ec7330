//! Reads and writes floats four at a time. Where they are aligned neighbours, that is one load or store of a vector.

use crate::kernel::{Kernel, access, wgsl};
use crate::value::{self, Type};
use crate::{Location, View};
use margay::dtype::DType;

impl View {
    /// Whether the elements along a dim are neighbours that start on a multiple of `unit`, a power of two.
    #[inline(never)]
    pub(crate) fn runs_along(&self, dim: usize, unit: usize) -> bool {
        let others = (0..self.rank()).filter(|&other| other != dim && self.size(other) > 1);
        let starts = others.fold(self.layout.offset, |bits, other| bits | self.stride(other) as usize);
        self.stride(dim) == 1 && starts.is_multiple_of(unit) && !matches!(self.location, Location::Immediate(_))
    }

    /// Whether its dtype is one that is loaded as vectors.
    pub(crate) fn has_vectors(&self) -> bool {
        matches!(self.dtype, DType::F32 | DType::F16 | DType::BF16) || self.dtype.is_quantized()
    }
}

impl Kernel<'_> {
    /// Declares `{name}(i)`, and `{name}_four(at, by)` for the elements `at`, `at + by` and so on. With `is_aligned`,
    /// `by` is 1, and the four start on a multiple of 4 in their storage.
    ///
    /// That function is also `{name}_decode({name}_load(at, by))`. A kernel can do other work between those two while
    /// the load is under way.
    pub fn read_fours(&mut self, name: &str, view: &View, is_aligned: bool) -> &mut Self {
        self.read(name, view, Type::F32);
        let at = format!("(p.{name}_at + at)");
        let (raw, load, decode) = match view.dtype {
            _ if !is_aligned || !view.has_vectors() => {
                let load = format!("vec4f({name}(at), {name}(at + by), {name}(at + 2 * by), {name}(at + 3 * by))");
                ("vec4f", load, "raw".into())
            }
            dtype if dtype.is_quantized() => ("vec4f", format!("expand_four{at}"), "raw".into()),
            DType::F32 => {
                let n = self.bind(view.location, access::QUAD);
                ("vec4u", format!("quad{n}({at} >> 2)"), "bitcast<vec4f>(raw)".into())
            }
            dtype => {
                let n = self.bind(view.location, access::PAIR);
                ("vec2u", format!("pair{n}({at} >> 2)"), format!("four_{dtype}(raw.x, raw.y)"))
            }
        };
        wgsl!(
            self,
            "alias {name}_raw = {raw};
fn {name}_load(at: u32, by: u32) -> {raw} {{ return {load}; }}
fn {name}_decode(raw: {raw}) -> vec4f {{ return {decode}; }}
fn {name}_four(at: u32, by: u32) -> vec4f {{ return {name}_decode({name}_load(at, by)); }}"
        )
    }

    /// Declares `put_{name}_four(at, by, v, room)`, which stores the first `room` of four floats. With `is_aligned` they
    /// lie as for [`Self::read_fours`], and there is room for all. Then halves are stored as whole words.
    pub fn write_fours(&mut self, name: &str, view: &View, is_aligned: bool) -> &mut Self {
        let body = if is_aligned && view.has_vectors() {
            self.field(format_args!("{name}_to"), "u32", view.layout.offset as u32);
            if view.dtype == DType::F32 {
                let n = self.bind(view.location, access::PUT_QUAD);
                format!("put_quad{n}((p.{name}_to + at) >> 2, bitcast<vec4u>(v));")
            } else {
                let n = self.bind(view.location, access::PUT_WORD);
                let [a, b, c, d] = ["v.x", "v.y", "v.z", "v.w"].map(|one| value::encode(one, Type::F32, view.dtype));
                let to = format!("let to = (p.{name}_to + at) >> 1;");
                format!("{to} put_word{n}(to, {a} | ({b} << 16)); put_word{n}(to + 1, {c} | ({d} << 16));")
            }
        } else {
            self.write(name, view, Type::F32);
            format!("for (var c = 0u; c < min(room, 4); c++) {{ put_{name}(at + c * by, v[c]); }}")
        };
        wgsl!(self, "fn put_{name}_four(at: u32, by: u32, v: vec4f, room: u32) {{ {body} }}")
    }

    /// Declares `put_four(at, v, room)`, which stores the first `room` of four floats in a row of a row-major result.
    pub(crate) fn fours(&mut self, result: &View, row_length: usize) -> &mut Self {
        self.write_fours("y", result, (row_length | result.layout.offset).is_multiple_of(4))
    }
}
