//! Reads matrices of any float dtype and strides in blocks of 4 × 4, for products and attention.

use crate::kernel::{Kernel, access, wgsl};
use crate::value::Type;
use crate::{Location, View};
use margay::dtype::DType;

/// A stack of matrices has lines in its last dim but one, and their elements, its depth, in the last.
impl View {
    #[inline(never)]
    pub(super) fn lines(&self) -> usize {
        self.size(self.rank() - 2)
    }

    #[inline(never)]
    pub(super) fn depth(&self) -> usize {
        self.size(self.rank() - 1)
    }

    /// Whether the elements along a dim are neighbours that start on a multiple of `unit`, a power of two.
    #[inline(never)]
    pub(super) fn runs_along(&self, dim: usize, unit: usize) -> bool {
        let others = (0..self.rank()).filter(|&other| other != dim && self.size(other) > 1);
        let starts = others.fold(self.layout.offset, |bits, other| bits | self.stride(other) as usize);
        self.stride(dim) == 1 && starts.is_multiple_of(unit) && !matches!(self.location, Location::Immediate(_))
    }

    /// Whether lines lie side by side in memory, and not one after another.
    #[inline(never)]
    pub(super) fn is_interleaved(&self) -> bool {
        self.lines() > 1 && self.stride(self.rank() - 2) == 1 && self.stride(self.rank() - 1) != 1
    }
}

impl Kernel<'_> {
    /// Declares `{name}_block(at, i, k)`, whose column `c` has elements `k` to `k + 3` of line `i + c` of the matrix at
    /// `at`. `i` and `k` are multiples of 4. What lies past the matrix's edges is arbitrary.
    pub(super) fn blocks(&mut self, name: &str, view: &View) -> &mut Self {
        let (last, interleaved) = (view.rank() - 1, view.is_interleaved());
        self.field(format_args!("{name}_line"), "u32", view.stride(last - 1) as u32);
        self.field(format_args!("{name}_step"), "u32", view.stride(last) as u32);
        let (near, far) = if interleaved { ("line", "step") } else { ("step", "line") };
        let is_packed = matches!(view.dtype, DType::F32 | DType::F16 | DType::BF16) || view.dtype.is_quantized();
        self.read(name, view, Type::F32);
        wgsl!(self, "fn {name}_four(at: u32, by: u32) -> vec4f {{");
        let is_run = is_packed && view.runs_along(last - usize::from(interleaved), 4);
        if is_run {
            let n = self.bind(view.location, if view.dtype == DType::F32 { access::QUAD } else { access::WORD });
            match view.dtype {
                DType::F32 => wgsl!(self, "  return bitcast<vec4f>(quad{n}(at >> 2));"),
                dtype if dtype.is_quantized() => wgsl!(self, "  return expand_four(at);"),
                dtype => wgsl!(self, "  return four_{dtype}(word{n}(at >> 1), word{n}((at >> 1) + 1));"),
            };
        } else {
            wgsl!(self, "  return vec4f({name}(at), {name}(at + by), {name}(at + 2 * by), {name}(at + 3 * by));");
        }
        let start = if is_run { format!("p.{name}_at + ") } else { String::new() };
        wgsl!(
            self,
            "}}\nfn {name}_block(at: u32, i: u32, k: u32) -> mat4x4f {{
  let line = p.{name}_line; let step = p.{name}_step; let first = {start}at + i * line + k * step;
  return {}(mat4x4f(",
            if interleaved { "transpose" } else { "" }
        );
        for column in 0..4 {
            if interleaved || column < view.lines() {
                wgsl!(self, "    {name}_four(first + {column} * {far}, {near}),");
            } else {
                wgsl!(self, "    vec4f(),");
            }
        }
        wgsl!(self, "  ));\n}}")
    }
}
